"""Sets of keys over named dimensions, joined and compared in bulk."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import int_column, one_chunk, table_of
from fxtr.entity_defns.query.columns import column_of
from fxtr.entity_defns.schema import Dim, Primitive
from fxtr.experiment.addresses import Key


@dataclass(frozen=True)
class KeySet:
    """Distinct keys. With no dimensions it holds the one empty key, or nothing."""

    columns: dict[Dim, pa.Array]
    size: int

    @classmethod
    def of(cls, array: Array[Any]) -> "KeySet":
        dims = enumerate(array.type.dims)
        return cls({dim: one_chunk(array.table[f"d{at}"]) for at, dim in dims}, len(array))

    @classmethod
    def listed(cls, dims: Sequence[Dim], keys: Sequence[Key]) -> "KeySet":
        columns = {
            dim: column_of([key[at] for key in keys], Primitive(dim.kind))
            for at, dim in enumerate(dims)
        }
        return cls(columns, len(keys))

    @property
    def dims(self) -> list[Dim]:
        return list(self.columns)

    def take(self, rows: Any) -> "KeySet":
        positions = int_column(rows)
        return KeySet({dim: keys.take(positions) for dim, keys in self.columns.items()}, len(rows))

    def over(self, dims: Sequence[Dim]) -> "KeySet":
        """The distinct keys over those of `dims` that it has, sorted."""
        kept = KeySet({dim: self.columns[dim] for dim in dims if dim in self.columns}, self.size)
        [codes] = _codes(kept.dims, [kept])
        return kept.take(np.unique(codes, return_index=True)[1])

    def union(self, other: "KeySet") -> "KeySet":
        """Of two sets with the same dimensions. It is sorted if this one is."""
        if not other.size or self._is_same(other):
            return self
        columns = {
            d: pa.concat_arrays([keys, other.columns[d]]) for d, keys in self.columns.items()
        }
        return KeySet(columns, self.size + other.size).over(self.dims)

    def positions_in(self, other: "KeySet") -> Any:
        """For each key, the row of `other`, which has no more dimensions, or -1."""
        if self._is_same(other):
            return np.arange(self.size)
        mine, theirs = _codes(other.dims, [self, other])
        rows = np.full(max(mine.max(initial=0), theirs.max(initial=0)) + 1, -1)
        rows[theirs] = np.arange(other.size)
        return rows[mine]

    def join(self, other: "KeySet") -> "KeySet":
        """Every pair of keys that agree on the dimensions that both have."""
        mine, theirs = _codes([dim for dim in self.dims if dim in other.columns], [self, other])
        order = np.argsort(theirs, kind="stable")
        starts = np.searchsorted(theirs[order], mine)
        counts = np.searchsorted(theirs[order], mine, "right") - starts
        left = np.repeat(np.arange(self.size), counts)
        right = order[np.arange(len(left)) + np.repeat(starts + counts - counts.cumsum(), counts)]
        return KeySet(other.take(right).columns | self.take(left).columns, len(left))

    def with_values(self, values: pa.Array) -> pa.Table:
        """An array's table."""
        keys = {f"d{at}": column for at, column in enumerate(self.columns.values())}
        return table_of({**keys, "value": values})

    def _is_same(self, other: "KeySet") -> bool:
        return self.size == other.size and self.columns == other.columns


def take_or_null(values: pa.Array, positions: Any) -> pa.Array:
    """The values at these positions, with null for each -1."""
    validity = pa.py_buffer(np.packbits(positions >= 0, bitorder="little"))
    return values.take(int_column(np.maximum(positions, 0), validity))


def _codes(dims: Sequence[Dim], sets: Sequence[KeySet]) -> list[Any]:
    """A small number for each key of each set, which orders and equates them as `dims` do."""
    sizes = [each.size for each in sets]
    codes = np.zeros(sum(sizes), np.int64)
    for dim in dims if len(codes) else ():
        encoded = pa.concat_arrays([each.columns[dim] for each in sets]).dictionary_encode()
        ranks = np.argsort(np.from_dlpack(pc.sort_indices(encoded.dictionary)))
        codes = codes * len(ranks) + ranks[np.from_dlpack(encoded.indices).astype(np.int64)]
        if codes.max() > 4 * len(codes):
            codes = np.unique(codes, return_inverse=True)[1]
    return np.split(codes, np.cumsum(sizes)[:-1])
