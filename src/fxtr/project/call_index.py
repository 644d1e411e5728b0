"""All the calls of one step as columns, so that any one of a million is found at once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import int_column
from fxtr.entity_defns.query.columns import column_of
from fxtr.entity_defns.schema import Dim, Primitive
from fxtr.experiment.addresses import Address, parse_keys
from fxtr.project.columns import Positions, last_rows
from fxtr.project.job_calls import CallRecord, FailureGroup, call_record
from fxtr.project.job_nodes import Node
from fxtr.project.key_sets import KeySet
from fxtr.runner.cells import NULL, decode_all
from fxtr.runner.history import overlapping
from fxtr.store.cache import stream_entries
from fxtr.store.records import ROW_BITS, ROW_MASK, Entries, Record, read_failure
from fxtr.store.store import Store

T = TypeVar("T")

_AT_ONCE = 4096  # keys or values that are Python objects on their way to a column


class CallIndex:
    """For each of a step's `keys` in order, the cache entry that the job last made or took."""

    def __init__(self, store: Store, node: Node, records: Sequence[Record]) -> None:
        self._store, self._node = store, node
        texts = chain.from_iterable(each.keys for each in records)
        keys = KeySet.chained(node.call_dims, [_parsed(node.call_dims, x) for x in _chunks(texts)])
        numbers = np.fromiter(chain.from_iterable(each.items for each in records), np.int64)
        latest = last_rows(keys.numbers())
        self.keys, self.numbers = keys.take(latest), numbers[latest]
        self.batches = store.cache.batches(np.unique(self.numbers >> ROW_BITS).tolist())
        failed = [id for id, batch in self.batches.items() if batch.failed]
        self.failed = np.isin(self.numbers >> ROW_BITS, failed)

    def __len__(self) -> int:
        return self.keys.size

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.numbers.nbytes + self.failed.nbytes

    def array(self) -> Array[Any] | None:
        """The finished rows. None for a single value that is not known."""
        node, objects = self._node, self._store.objects
        assert node.type is not None
        succeeded = self._as_saved(np.flatnonzero(~self.failed))
        nulled = self._given_null()
        positions = np.concatenate([succeeded, nulled])
        cells = chain(self._cells(succeeded), [NULL] * len(nulled))
        if not (len(positions) and node.has_a_call_per_row):
            keys = self.keys.take(positions).keys()
            return node.stack(dict(zip(keys, cells, strict=True)), objects)
        parts = [column_of(decode_all(chunk), node.type.schema) for chunk in _chunks(cells)]
        order = np.argsort(positions, kind="stable")
        values = pa.concat_arrays(parts).take(int_column(order))
        rows = self.keys if len(order) == len(self) else self.keys.take(positions[order])
        table = rows.with_values(values)
        return Array.from_table(node.type, table, trusted=True).with_entities(objects)

    def records(self, positions: Sequence[int] | Positions) -> list[CallRecord]:
        """The calls at these positions, in the order that they were saved."""
        ordered = self._as_saved(np.asarray(positions, np.int64))
        keys = iter(self.keys.take(ordered).keys())
        return [
            call_record(self._store, self._node, next(keys), self.batches[id], entries, row)
            for id, entries, rows in self._batches(ordered)
            for row in rows
        ]

    def failed_calls(self) -> list[CallRecord]:
        return self.records(np.flatnonzero(self.failed))

    def failures(self) -> list[FailureGroup]:
        """Failed calls by cause, the most common first. An interruption is no failure."""
        failed = self._as_saved(np.flatnonzero(self.failed))
        cells = zip(self.keys.take(failed).keys(), self._cells(failed), strict=True)
        groups: dict[tuple[str, str], FailureGroup] = {}
        for key, cell in sorted(cells):
            if not (failure := read_failure(cell)).is_interruption:
                groups.setdefault(failure.cause, FailureGroup(self._node, failure)).keys.append(key)
        return sorted(groups.values(), key=lambda group: -len(group.keys))

    def position_at(self, address: Address) -> int | None:
        """Where the step's call at an address is, if it has one."""
        at_site = [batch for batch in self.batches.values() if batch.site == address.site]
        candidates = [batch.id for batch in overlapping(at_site, [address.key])]
        numbers = [
            id << ROW_BITS | row
            for id, entries in stream_entries(self._store.database, candidates)
            for row, key in enumerate(entries.keys())
            if key == address.key
        ]
        return next(map(int, np.flatnonzero(np.isin(self.numbers, numbers))), None)

    def _given_null(self) -> Positions:
        failed = self._as_saved(np.flatnonzero(self.failed & bool(self._node.progress.nulled)))
        return failed[[not read_failure(cell).is_interruption for cell in self._cells(failed)]]

    def _as_saved(self, positions: Positions) -> Positions:
        """The positions in the order of their entries, in which each batch is read only once."""
        return positions[np.argsort(self.numbers[positions], kind="stable")]

    def _cells(self, as_saved: Positions) -> Iterator[bytes]:
        return chain.from_iterable(
            map(entries.results.__getitem__, rows) for _, entries, rows in self._batches(as_saved)
        )

    def _batches(self, as_saved: Positions) -> Iterator[tuple[int, Entries, list[int]]]:
        """Each batch that holds some of these calls, with their rows in it."""
        numbers = self.numbers[as_saved]
        ids, rows = numbers >> ROW_BITS, numbers & ROW_MASK
        starts = np.flatnonzero(np.diff(ids, prepend=-1))
        batches = stream_entries(self._store.database, ids[starts].tolist())
        spans = pairwise([*starts.tolist(), len(rows)])
        for (id, entries), (start, end) in zip(batches, spans, strict=True):
            yield id, entries, rows[start:end].tolist()


def _parsed(dims: Sequence[Dim], texts: Sequence[bytes]) -> KeySet:
    # Read as one long key, they need no tuple each.
    [parts] = parse_keys([b",".join(texts)]) if dims else [()]
    columns = {d: column_of(parts[at :: len(dims)], Primitive(d.kind)) for at, d in enumerate(dims)}
    return KeySet(columns, len(texts))


def _chunks(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, _AT_ONCE)):
        yield chunk
