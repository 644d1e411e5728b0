"""Sets of keys over named dimensions, joined and compared in bulk."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import array_table, int_column, one_chunk
from fxtr.entity_defns.query.columns import column_of
from fxtr.entity_defns.schema import Dim, Primitive
from fxtr.experiment.addresses import Key
from fxtr.project.columns import Positions, last_rows, numbered, take_or_null


@dataclass(frozen=True)
class KeySet:
    """Keys, as a column for each dimension. With no dimensions, each is the empty key."""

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

    @classmethod
    def chained(cls, dims: Sequence[Dim], sets: Sequence["KeySet"]) -> "KeySet":
        """The keys of one set after another, over dimensions that all have. They may repeat."""
        if not sets:
            return cls.listed(dims, [])
        columns = {dim: pa.concat_arrays([each.columns[dim] for each in sets]) for dim in dims}
        return cls(columns, sum(each.size for each in sets))

    @property
    def dims(self) -> list[Dim]:
        return list(self.columns)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    def key(self, position: int) -> Key:
        return tuple(column[position].as_py() for column in self.columns.values())

    def keys(self) -> list[Key]:
        columns = [column.to_pylist() for column in self.columns.values()]
        return list(zip(*columns, strict=True)) if columns else [()] * self.size

    def find(self, key: Key) -> int | None:
        """Where a key is in a sorted set."""
        position = bisect_left(range(self.size), key, key=self.key)
        return position if position < self.size and self.key(position) == key else None

    def take(self, rows: Any) -> "KeySet":
        positions = int_column(rows)
        return KeySet({dim: keys.take(positions) for dim, keys in self.columns.items()}, len(rows))

    def only(self, names: Iterable[str]) -> "KeySet":
        """Every key, cut down to the dimensions of these names. They may repeat."""
        dims = {dim.name: dim for dim in self.columns}
        return KeySet({dims[name]: self.columns[dims[name]] for name in names}, self.size)

    def numbers(self) -> Positions:
        """Each key's place among the distinct keys, in order."""
        return numbered(self.columns.values(), self.size)

    def over(self, dims: Sequence[Dim]) -> "KeySet":
        """The distinct keys over those of `dims` that it has, sorted."""
        kept = self.only(dim.name for dim in dims if dim in self.columns)
        return kept.take(last_rows(kept.numbers()))

    def union(self, other: "KeySet") -> "KeySet":
        """Of two sets with the same dimensions. It is sorted if this one is."""
        if not other.size or self == other:
            return self
        return KeySet.chained(self.dims, [self, other]).over(self.dims)

    def positions_in(self, other: "KeySet") -> Positions:
        """For each key, the row of `other`, which has no more dimensions, or -1."""
        if self == other:
            return np.arange(self.size)
        mine, theirs = self._numbers_beside(other, other.dims)
        rows = np.full(self.size + other.size, -1)
        rows[theirs] = np.arange(other.size)
        return rows[mine]

    def values_in(self, array: Array[Any]) -> pa.Array:
        """For each key, the value of an array that has no more dimensions, or null."""
        return take_or_null(one_chunk(array.table["value"]), self.positions_in(KeySet.of(array)))

    def join(self, other: "KeySet") -> "KeySet":
        """Every pair of keys that agree on the dimensions that both have."""
        mine, theirs = self._numbers_beside(other, [d for d in self.dims if d in other.columns])
        order = np.argsort(theirs, kind="stable")
        starts = np.searchsorted(theirs[order], mine)
        counts = np.searchsorted(theirs[order], mine, "right") - starts
        left = np.repeat(np.arange(self.size), counts)
        right = order[np.arange(len(left)) + np.repeat(starts + counts - counts.cumsum(), counts)]
        return KeySet(other.take(right).columns | self.take(left).columns, len(left))

    def with_values(self, values: pa.Array) -> pa.Table:
        """An array's table."""
        return array_table(list(self.columns.values()), values)

    def _numbers_beside(self, other: "KeySet", dims: Sequence[Dim]) -> list[Positions]:
        """Numbers for the keys of both sets, which are equal where the keys agree on `dims`."""
        return np.split(KeySet.chained(dims, [self, other]).numbers(), [self.size])
