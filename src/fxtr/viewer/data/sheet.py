"""An array as flat columns that are filtered, searched and sorted in bulk."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fxtr.core.entity_data import ID_LENGTH
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import one_chunk
from fxtr.entity_defns.array.flat import shown_order
from fxtr.entity_defns.schema import BOOL, FLOAT, INT, STR, Primitive, Ref, Schema, Struct, non_null
from fxtr.project.columns import Mask, Positions, ranked
from fxtr.project.key_sets import KeySet
from fxtr.viewer.data import conditions
from fxtr.viewer.data.cache import Cache
from fxtr.viewer.data.conditions import any_leaf, as_mask
from fxtr.viewer.data.entities import mentioning
from fxtr.viewer.errors import BadRequest

T = TypeVar("T")
Kind = Literal["number", "bool", "text", "entity", "other"]

_KINDS: dict[Schema, Kind] = {INT: "number", FLOAT: "number", BOOL: "bool", STR: "text"}
_SPREAD_DEPTH = 3


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    schema: Schema  # without its nullability
    data: pa.Array
    path: tuple[str, ...] = ()  # the fields that lead to it
    is_key: bool = False

    @property
    def kind(self) -> Kind:
        return "entity" if isinstance(self.schema, Ref) else _KINDS.get(self.schema, "other")

    @property
    def is_sortable(self) -> bool:
        return self.kind in ("number", "bool", "text")

    @property
    def is_measure(self) -> bool:
        return not self.is_key and self.kind in ("number", "bool")

    @property
    def floats(self) -> pa.Array:
        return self.data.cast(pa.float64(), safe=False)


@dataclass(frozen=True)
class Selection:
    """Which rows a reader wants, and in what order."""

    search: str = ""
    filters: tuple[tuple[str, str], ...] = ()  # a column's name, and what was typed for it
    sort: str | None = None
    descending: bool = False

    @property
    def unsorted(self) -> "Selection":
        return Selection(self.search, self.filters)


Arrange = Callable[[list[Column]], list[Column]]


def estimate_first(columns: list[Column]) -> list[Column]:
    """Fields are stored by name, which would put an interval's top before its estimate."""
    ranks = {name: rank for rank, name in enumerate(shown_order({each.name for each in columns}))}
    return sorted(columns, key=lambda each: ranks[each.name])


class Sheet:
    def __init__(self, array: Array[Any], cache: Cache, name: Hashable, arrange: Arrange) -> None:
        self.array, self.table = array, array.table
        self._cache, self._name, self._version = cache, name, object()
        self.keys = KeySet.of(array)
        self.dims = [
            Column(dim.name, Primitive(dim.kind), keys, is_key=True)
            for dim, keys in self.keys.columns.items()
        ]
        self.columns = {column.name: column for column in self.dims}
        values = _spread(array.type.schema, one_chunk(self.table["value"]), ())
        for column in arrange(list(values)):
            while column.name in self.columns:
                column = replace(column, name=f"value.{column.name}")
            self.columns[column.name] = column

    @classmethod
    def of(
        cls, array: Array[Any], cache: Cache, name: Hashable, arrange: Arrange = estimate_first
    ) -> "Sheet":
        """The sheet kept under this name, if it was made from this very array."""
        return cache.get(("sheet", name), lambda: cls(array, cache, name, arrange), id(array))

    def __len__(self) -> int:
        return len(self.table)

    def remember(self, what: Hashable, compute: Callable[[], T]) -> T:
        return self._cache.get((self._name, what), compute, self._version)

    def column(self, name: str) -> Column:
        if name not in self.columns:
            raise BadRequest(f"There is no column {name!r}. Try: {', '.join(self.columns)}.")
        return self.columns[name]

    def measures(self) -> list[Column]:
        return [column for column in self.columns.values() if column.is_measure]

    def ranks(self, column: Column) -> tuple[pa.Array, Positions]:
        """A dimension's keys in order, and each row's place among them."""
        return self.remember(("ranks", column.name), partial(ranked, column.data))

    def select(self, selection: Selection) -> Positions:
        """The positions of the selected rows, in the order to show them."""
        column = self.column(selection.sort) if selection.sort else None
        order = self.order(column, selection.descending)
        if not (selection.search or selection.filters):
            return order

        def narrow() -> Positions:
            mask = self._mask(selection)
            return np.flatnonzero(mask) if column is None else order[mask[order]]

        return self.remember(selection, narrow)

    def subset(self, selection: Selection) -> Array[Any]:
        """The selected rows, in key order."""
        if not (selection.search or selection.filters):
            return self.array
        rows = self.table.take(self.select(selection.unsorted))
        return Array.from_table(self.array.type, rows, trusted=True)

    def order(self, column: Column | None, descending: bool = False) -> Positions:
        """Ties stay in key order, and nulls come last."""
        if column is None:
            return self.remember("order", lambda: np.arange(len(self), dtype=np.int32))
        if not column.is_sortable:
            raise BadRequest(f"Only numbers, bools and text sort, and {column.name!r} is none.")

        def sort() -> Positions:
            values = self.ranks(column)[1] if column.is_key else column.data
            direction = "descending" if descending else "ascending"
            return np.asarray(pc.array_sort_indices(values, order=direction), np.int32)

        return self.remember(("order", column.name, descending), sort)

    def _mask(self, selection: Selection) -> Mask:
        mask = np.ones(len(self), np.bool_)
        for name, text in selection.filters:
            mask &= self._filter(self.column(name), text)
        if selection.search:
            mask &= self.remember(("search", selection.search), lambda: self._search(selection))
        return mask

    def lowered(self, column: Column) -> pa.Array:
        """A text column in lower case or, for a dimension, its distinct keys."""
        texts = self.ranks(column)[0] if column.is_key else column.data
        return self.remember(("lowered", column.name), partial(pc.utf8_lower, texts))

    def _search(self, selection: Selection) -> Mask:
        found = np.zeros(len(self), np.bool_)
        for column in self.columns.values():
            if column.kind not in ("number", "bool"):
                found |= self._holds(column, selection.search)
        return found

    def _filter(self, column: Column, text: str) -> Mask:
        if (present := conditions.presence(column.data, text)) is not None:
            return present
        if column.kind == "number":
            return conditions.comparison(column.data, text)
        if column.kind == "bool":
            return conditions.truth(column.data, text)
        if column.is_key:
            keys, ranks = self.ranks(column)
            return np.asarray(ranks == pc.index(keys, conditions.read_key(text)).as_py())
        if column.kind == "text" and text.startswith("="):
            return as_mask(pc.equal(column.data, text[1:]))
        return self._holds(column, text)

    def _holds(self, column: Column, text: str) -> Mask:
        """The rows whose text, at any depth and in any case, holds `text`."""
        lowered = pc.utf8_lower(text).as_py()
        if column.kind != "text":
            return any_leaf(column.data, partial(self._leaf_holds, lowered))
        found = as_mask(pc.match_substring(self.lowered(column), lowered))
        return found[self.ranks(column)[1]] if column.is_key else found

    def _leaf_holds(self, lowered: str, leaves: pa.Array) -> Mask:
        if pa.types.is_large_string(leaves.type):
            return as_mask(pc.match_substring(pc.utf8_lower(leaves), lowered))
        if not pa.types.is_large_binary(leaves.type) or self.array.entities is None:
            return np.zeros(len(leaves), np.bool_)
        ids = leaves.filter(pc.equal(pc.binary_length(leaves), ID_LENGTH)).unique().to_pylist()
        found = mentioning(self.array.entities, ids, lowered)
        return as_mask(pc.is_in(leaves, pa.array(found, leaves.type)))


def _spread(schema: Schema, data: pa.Array, path: tuple[str, ...]) -> Iterator[Column]:
    schema = non_null(schema)
    if isinstance(schema, Struct) and schema.fields and len(path) < _SPREAD_DEPTH:
        for (name, field), part in zip(schema.fields, data.flatten(), strict=True):
            yield from _spread(field, part, (*path, name))
    else:
        yield Column(".".join(path) or "value", schema, data, path)
