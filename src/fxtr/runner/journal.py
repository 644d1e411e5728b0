"""The thread that saves a job's work in the order that it ended, many calls to a commit."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from fxtr.runner.cells import encode
from fxtr.runner.tally import Tally
from fxtr.store.commits import Commit, EndedCalls, save
from fxtr.store.owners import Owner
from fxtr.store.records import (
    INTERRUPTED,
    Entries,
    NodeInfo,
    Outcome,
    Record,
    RecordKind,
    add_usage,
)
from fxtr.store.store import Store

if TYPE_CHECKING:
    from fxtr.runner.calls import Call
    from fxtr.runner.tasks import Task

T = TypeVar("T")

COMMIT_SECONDS = 0.01
STATUS_SECONDS = 0.25
_BATCH_ROWS = 4096
_BATCH_BYTES = 1 << 23
_RECORD_ROWS = 65536
_SHOWN_CALLS = 256
# No call starts while this much is unsaved, so a slow disk cannot stretch the time to safety.
_BACKLOG_CALLS = 4096
_BACKLOG_BYTES = 1 << 21
_EDITED = (
    "{file} changed while {step} was reading it, so the calls that ended since are not kept. Put it"
    " back and resume, or launch again with the new content. If the file is meant to change, give"
    " the step a version=."
)


class Journal:
    """Takes work from any thread. By itself it saves nothing, which is what a plan needs."""

    def __init__(self) -> None:
        self.objects: dict[bytes, bytes] = {}  # each stays here until it is saved
        self.calls: deque[Call] = deque()
        self.unsaved_bytes = 0
        self.saved_at_site: Counter[str] = Counter()
        self._recipes: deque[tuple[bytes, bytes]] = deque()
        self._records: deque[tuple[str, RecordKind, Sequence[bytes], Sequence[Any]]] = deque()
        self._nodes: deque[tuple[int, NodeInfo, Tally]] = deque()
        self._touched: set[Tally] = set()

    @property
    def congested(self) -> bool:
        return False

    def add_object(self, raw: bytes, data: bytes) -> None:
        self.objects[raw] = data
        self.unsaved_bytes += len(data)

    def add_recipe(self, row: tuple[bytes, bytes]) -> None:
        self._recipes.append(row)

    def add_node(self, position: int, tally: Tally) -> None:
        self._nodes.append((position, tally.info, tally))

    def add_record(
        self, tally: Tally, kind: RecordKind, keys: Sequence[bytes], items: Sequence[Any]
    ) -> None:
        self._records.append((tally.info.id, kind, keys, items))

    def touch(self, tally: Tally) -> None:
        self._touched.add(tally)


class SavingJournal(Journal):
    def __init__(self, store: Store, owner: Owner, attempt: int) -> None:
        super().__init__()
        self.owner = owner
        self.attempt = attempt
        self._store = store
        self._failed: Commit | None = None
        self._edited_file: Callable[[Task], Path | None] = lambda _: None
        self._spoilt: str | None = None  # why the job cannot go on, if results had to be dropped
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def congested(self) -> bool:
        return len(self.calls) > _BACKLOG_CALLS or self.unsaved_bytes > _BACKLOG_BYTES

    def start(
        self,
        live: Callable[[], list["Call"]],
        on_room: Callable[[], None],
        on_stop: Callable[[str], None],
        on_error: Callable[[Exception], None],
        edited_file: Callable[["Task"], Path | None],
    ) -> None:
        self._edited_file = edited_file

        def keep_saving() -> None:
            try:
                self._keep_saving(live, on_room, on_stop)
            except Exception as error:
                on_error(error)

        self._thread = threading.Thread(target=keep_saving, name="fxtr-journal", daemon=True)
        self._thread.start()

    def finish(self, outcome: Outcome) -> Outcome:
        """Save the rest with the outcome, so a job ends only when its results are safe."""
        self._stopping.set()
        if self._thread is not None:
            self._thread.join()
        if self._failed is not None:
            self._save(self._failed)
        commit = self._gather()
        if self._spoilt:
            outcome = Outcome(outcome.ended, None, self._spoilt, outcome.errors)
        commit.outcome, commit.running = outcome, []
        self._save(commit)
        return outcome

    def _keep_saving(
        self,
        live: Callable[[], list["Call"]],
        on_room: Callable[[], None],
        on_stop: Callable[[str], None],
    ) -> None:
        heartbeat_seconds = self._store.owners.stale_after / 6
        saved_at = status_at = time.monotonic()
        shown: list[Call] = []
        while not self._stopping.wait(max(0.001, saved_at + COMMIT_SECONDS - time.monotonic())):
            now, running = time.monotonic(), None
            due = bool(self.calls or self.objects or self._records or self._nodes)
            if now - status_at >= STATUS_SECONDS:
                status_at = now
                if self._store.jobs.is_cancelled(self.owner.job):
                    on_stop("It was cancelled.")
                if (calls := live()) != shown:
                    shown, running = (
                        calls,
                        [(*c.address, c.task.step.name) for c in calls[:_SHOWN_CALLS]],
                    )
                    self._touched.update(call.task.tally for call in calls)
                due = due or bool(self._touched) or now - saved_at >= heartbeat_seconds
            if due or running is not None:
                commit = self._gather()
                commit.running = running
                if self._spoilt:
                    on_stop(self._spoilt)
                on_room()  # so that calls go on while these are written
                self._save(commit)
                saved_at = now
            else:
                self._stopping.wait(COMMIT_SECONDS)

    def _save(self, commit: Commit) -> None:
        self._failed = commit
        save(self._store.database, self._store.owners, self.owner, self.attempt, commit)
        self._failed = None
        for raw in commit.objects:
            self.objects.pop(raw, None)
        for calls in commit.calls:
            self.saved_at_site[calls.site] += len(calls.keys)

    def _gather(self) -> Commit:
        # What is taken later includes all that the things taken earlier refer to.
        commit = Commit()
        self.unsaved_bytes = 0
        groups: dict[tuple[object, bool], list[Call]] = {}
        for call in _take(self.calls):
            groups.setdefault((call.task, call.failure is None), []).append(call)
        # Failures go first: a retry that succeeds must supersede the attempt before it.
        for _, calls in sorted(groups.items(), key=lambda group: group[0][1]):
            ended = map(_ended, _batches(calls))
            if calls[0].failure is None and (file := self._edited_file(calls[0].task)):
                ended = map(_dropped, ended)
                self._spoilt = _EDITED.format(file=file, step=calls[0].task.step.name)
            commit.calls += ended
            self._touched.add(calls[0].task.tally)
        commit.records = list(self._merged_records())
        commit.recipes = _take(self._recipes)
        commit.objects = self.objects.copy()
        touched = [self._touched.pop() for _ in range(len(self._touched))]
        for position, info, tally in _take(self._nodes):
            commit.new_nodes.append((position, info))
            touched.append(tally)
        commit.progress = {tally.info.id: tally.progress for tally in touched}
        return commit

    def _merged_records(self) -> Iterator[tuple[str, RecordKind, Record]]:
        merged: dict[tuple[str, RecordKind], Record] = {}
        for node, kind, keys, items in _take(self._records):
            record = merged.get((node, kind)) or merged.setdefault((node, kind), Record([], []))
            record.keys += keys
            record.items += items
        for (node, kind), record in merged.items():
            for start in range(0, len(record.keys), _RECORD_ROWS):
                part = slice(start, start + _RECORD_ROWS)
                yield node, kind, Record(record.keys[part], record.items[part])


def _take(queue: deque[T]) -> list[T]:
    return [queue.popleft() for _ in range(len(queue))]


def _batches(calls: list["Call"]) -> Iterator[list["Call"]]:
    size = sum([len(call.result) for call in calls])
    if len(calls) == 1 or (len(calls) <= _BATCH_ROWS and size <= _BATCH_BYTES):
        yield calls
    else:
        yield from _batches(calls[: len(calls) // 2])
        yield from _batches(calls[len(calls) // 2 :])


def _ended(calls: list["Call"]) -> EndedCalls:
    """Put calls of one task in columns, and add them to its totals."""
    task = calls[0].task
    entries = Entries(
        [call.request for call in calls],
        [call.result for call in calls],
        [int(call.seconds * 1e6) for call in calls],
        {row: call.notes for row, call in enumerate(calls) if call.notes is not None},
    )
    progress = task.tally.progress
    progress.executed += len(calls)
    progress.seconds += sum(entries.microseconds) / 1e6
    for notes in entries.notes.values():
        add_usage(progress.usage, notes.usage)
    failed, keys = calls[0].failure is not None, [call.key for call in calls]
    return EndedCalls(task.tally.info.id, task.site.name, task.recipe_id, failed, keys, entries)


def _dropped(calls: EndedCalls) -> EndedCalls:
    """As interrupted, which keeps their logs and spending."""
    results = [encode(INTERRUPTED)] * len(calls.keys)
    entries = msgspec.structs.replace(calls.entries, results=results)
    return calls._replace(failed=True, entries=entries)
