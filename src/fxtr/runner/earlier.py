"""What a resumed job carries over from its earlier attempts."""

from fxtr.runner.sites import Wanted
from fxtr.runner.tally import Tally
from fxtr.store.records import ROW_BITS, ROW_MASK, Batch, Entries, Progress
from fxtr.store.store import Store


class _RecordedCalls:
    """For each of a node's keys, the cache entry that the job last made or took."""

    def __init__(self, store: Store, job: str, node: str) -> None:
        self.numbers: dict[bytes, int] = {}
        for record in store.jobs.records(job, node, "calls"):
            self.numbers.update(zip(record.keys, record.items, strict=True))
        self._batches = store.cache.batches({n >> ROW_BITS for n in self.numbers.values()})
        self._entries = store.cache.entries(self._batches)

    def locate(self, number: int) -> tuple[Batch, Entries, int]:
        id = number >> ROW_BITS
        return self._batches[id], self._entries[id], number & ROW_MASK


class EarlierAttempts:
    def __init__(self, store: Store, job: str) -> None:
        self._store = store
        self._job = job
        self._progress = {info.id: progress for info, progress, _ in store.jobs.nodes(job)}
        self._calls: dict[Tally, _RecordedCalls] = {}
        self._graphs: dict[Tally, dict[bytes, dict[str, str]]] = {}
        self.cost = sum(progress.cost for progress in self._progress.values())
        # A null that is retried may become a value, and a workflow may rightly react to that.
        self._graph_is_fixed = not any(progress.nulled for progress in self._progress.values())

    def spending(self, node: str) -> Progress:
        before = self._progress.get(node, Progress())
        return Progress(executed=before.executed, seconds=before.seconds, usage=before.usage)

    def take_kept(self, wanted: Wanted, taken: dict[bytes, tuple[int, bytes]]) -> Wanted:
        """Answer calls with the job's own results, whatever code made them; return the rest.

        The number and cell of each are added to `taken`, by request.
        """
        node = wanted.node
        recorded = self._calls.get(node.tally)
        if recorded is None:
            recorded = _RecordedCalls(self._store, self._job, node.tally.info.id)
            self._calls[node.tally] = recorded
        rest, calls, numbers, cells, own = [], [], [], [], 0
        for position, call in enumerate(wanted.calls):
            if number := recorded.numbers.get(node.keys[call]):
                batch, entries, row = recorded.locate(number)
                if not batch.failed and entries.requests[row] == wanted.requests[position]:
                    calls.append(call)
                    numbers.append(number)
                    cells.append(entries.results[row])
                    taken[entries.requests[row]] = number, cells[-1]
                    own += batch.job == self._job
                    continue
            rest.append(position)
        node.reuse(calls, numbers, cells, own)
        return wanted.only(rest)

    def graph(self, tally: Tally, key: bytes) -> dict[str, str]:
        """The digests of the nodes that one invocation is known to have had."""
        if tally not in self._graphs:
            graphs = self._graphs[tally] = {}
            if self._graph_is_fixed:
                for record in self._store.jobs.records(self._job, tally.info.id, "graph"):
                    for each, digests in zip(record.keys, record.items, strict=True):
                        graphs.setdefault(each, {}).update(digests)
        return self._graphs[tally].pop(key, {})
