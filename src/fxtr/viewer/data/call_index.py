"""All the calls of one step as columns, so that any one of a million is found at once."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import arrow_type, table_of
from fxtr.experiment.addresses import Key, key_texts, parse_keys
from fxtr.project.job_calls import read_failure
from fxtr.project.job_nodes import Node
from fxtr.runner.cells import decode_all
from fxtr.store.calls import RecordedCalls
from fxtr.store.records import ROW_BITS, ROW_MASK, Record
from fxtr.store.store import Store
from fxtr.viewer.data.columns import Positions, key_order

_BATCHES_AT_ONCE = 32


class CallIndex:
    """For each key in order, the cache entry that the job last made or took."""

    def __init__(self, store: Store, node: Node, records: Sequence[Record]) -> None:
        assert node.type is not None
        self._store, self._node, self._type = store, node, node.type
        kinds = [pa.int64() if dim.kind is int else pa.large_string() for dim in node.type.dims]
        keys = _key_columns(records, kinds[: node.key_length])
        numbers = np.fromiter(chain.from_iterable(each.items for each in records), np.int64)
        order = key_order(keys, len(numbers))
        self._keys = [column.take(order) for column in keys]
        self._numbers = numbers[order]
        self._batches = store.cache.batches(pc.unique(self._numbers >> ROW_BITS).to_pylist())
        failed = [id for id, batch in self._batches.items() if batch.failed]
        self.failed = np.isin(self._numbers >> ROW_BITS, failed)
        self.nbytes = sum(column.nbytes for column in self._keys) + 9 * len(self)

    def __len__(self) -> int:
        return len(self._numbers)

    def key(self, position: int) -> Key:
        return tuple(column[position].as_py() for column in self._keys)

    def find(self, key: Key) -> int | None:
        position = bisect_left(range(len(self)), key, key=self.key)
        return position if position < len(self) and self.key(position) == key else None

    def recorded(self, positions: Positions) -> RecordedCalls:
        """These calls alone, in the form that the project's readers take."""
        columns = [column.take(positions).to_pylist() for column in self._keys]
        keys = key_texts(zip(*columns, strict=True) if columns else [()] * len(positions))
        numbers = self._numbers[positions].tolist()
        return RecordedCalls(self._store, dict(zip(keys, numbers, strict=True)))

    def array(self) -> Array[Any]:
        """What `Job.array` gives for a step that returns one value a call."""
        kept = ~self.failed
        if self._node.progress.nulled:
            failed = np.flatnonzero(self.failed)
            cells = self.recorded(failed).results(failed=True).values()
            kept[failed] = [not read_failure(cell).is_interruption for cell in cells]
        rows = np.flatnonzero(kept)
        columns = {f"d{at}": column.take(rows) for at, column in enumerate(self._keys)}
        table = table_of({**columns, "value": self._values(rows)})
        return Array.from_table(self._type, table, trusted=True).with_entities(self._store.objects)

    def _values(self, rows: Positions) -> pa.Array:
        """The results at these positions, with null for a failure."""
        ids = sorted(id for id, batch in self._batches.items() if not batch.failed)
        kind, parts = arrow_type(self._type.schema), []
        for start in range(0, len(ids), _BATCHES_AT_ONCE):
            entries = self._store.cache.entries(ids[start : start + _BATCHES_AT_ONCE])
            parts += [pa.array(decode_all(entries[id].results), kind) for id in sorted(entries)]
        starts = np.cumsum([0, *map(len, parts)])
        numbers = self._numbers[rows]
        places = starts[np.searchsorted(ids, numbers >> ROW_BITS)] + (numbers & ROW_MASK)
        whole = pa.concat_arrays(parts or [pa.array([], kind)])
        return whole.take(pa.array(places, mask=self.failed[rows]))


def _key_columns(records: Sequence[Record], kinds: Sequence[pa.DataType]) -> list[pa.Array]:
    parts = [[pa.array([], kind)] for kind in kinds]
    for record in records if kinds else ():
        keys = parse_keys(record.keys)
        for at, kind in enumerate(kinds):
            parts[at].append(pa.array([key[at] for key in keys], kind))
    return list(map(pa.concat_arrays, parts))
