"""The rows that pass from stage to stage, and the evaluation of expressions over them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from fxtr.core.entity_data import EntitySource
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import array_table, one_chunk, struct_column
from fxtr.entity_defns.query import kernels
from fxtr.entity_defns.query.binding import FALLIBLE, Bound
from fxtr.entity_defns.query.columns import (
    FALSE,
    TRUE,
    Column,
    column_of,
    constant,
    convert,
    only_where,
    spread,
)
from fxtr.entity_defns.query.entity_fields import read_fields
from fxtr.entity_defns.query.errors import QueryError, brief
from fxtr.entity_defns.query.trampoline import Recursion, unwind
from fxtr.entity_defns.schema import ArrayType, Nullable


@dataclass(frozen=True)
class Rows:
    """Columns in key order.

    A filter only marks the rows that stay, in `live`, so that an aggregate need copy nothing.
    """

    names: Sequence[str]
    keys: Sequence[pa.Array]
    value: pa.Array
    entities: EntitySource | None
    live: pa.Array | None = None

    @classmethod
    def of(cls, array: Array[object], entities: EntitySource | None) -> Rows:
        *keys, value = map(one_chunk, array.table.columns)
        return cls(array.type.names, keys, value, entities)

    def __len__(self) -> int:
        return len(self.value)

    def to_array(self, type: ArrayType) -> Array[object]:
        rows = self.compact()
        if not type.dims and len(rows) != 1:
            raise QueryError(
                f"An array with no dimensions has exactly one row, but the query gives {len(rows)}."
                " Check the keys given to sel(), or keep a dimension."
            )
        array: Array[object] = Array.from_table(
            type, array_table(rows.keys, rows.value), trusted=True
        )
        return array if self.entities is None else array.with_entities(self.entities)

    def where(self, condition: pa.Array) -> Rows:
        return replace(self, live=_both(self.live, condition))

    def compact(self) -> Rows:
        """The live rows alone."""
        if self.live is None:
            return self
        keys = [key.filter(self.live) for key in self.keys]
        return Rows(self.names, keys, self.value.filter(self.live), self.entities)

    def take(self, positions: pa.Array) -> Rows:
        keys = [key.take(positions) for key in self.keys]
        return Rows(self.names, keys, self.value.take(positions), self.entities)

    def evaluate(self, node: Bound) -> pa.Array:
        """The expression for each row. Rows that are not live cannot make it fail."""
        return self._spread(unwind(self._evaluate(node, self.live)))

    def _evaluate(self, node: Bound, needed: pa.Array | None) -> Recursion[Column]:
        match node.operation:
            case "value":
                return self.value
            case "dim":
                return self.keys[node.settings[0]]
            case "summary":
                return self.value.field(str(node.settings[0]))
            case "literal":
                return constant(node.settings[0], node.schema)
            case "&" | "|" | "fill_null" | "when":
                return (yield self._evaluate_lazily(node, needed))
        operands = []
        for operand in node.operands:
            operands.append((yield self._evaluate(operand, needed)))
        if node.operation == "struct":
            named = dict(zip(node.settings, map(self._spread, operands), strict=True))
            return struct_column(named, len(self))
        if not any(isinstance(operand, pa.Array) for operand in operands):
            operands[0] = self._spread(operands[0])
        if needed is not None and node.operation in FALLIBLE:
            operands = [only_where(needed, o) if isinstance(o, pa.Array) else o for o in operands]
        if node.operation == "expand":
            ids = operands[0].to_pylist()
            structs = read_fields(ids, node.settings[0], node.schema, self.entities)
            return column_of(structs, Nullable(node.schema))
        try:
            return kernels.apply(node, operands)
        except (QueryError, pa.ArrowInvalid) as error:
            raise self._explain(node, operands, error) from None

    def _evaluate_lazily(self, node: Bound, needed: pa.Array | None) -> Recursion[Column]:
        """Operations whose first operand says which rows need the others."""
        first = self._spread((yield self._evaluate(node.operands[0], needed)))
        second = node.operands[1]

        def narrowed(operand: Bound, condition: pa.Array) -> Recursion[Column]:
            return self._evaluate(operand, _both(needed, condition) if operand.can_fail else None)

        if node.operation == "&":
            return pc.and_kleene(first, (yield narrowed(second, first.fill_null(TRUE))))
        if node.operation == "|":
            return pc.or_kleene(first, (yield narrowed(second, pc.invert(first).fill_null(TRUE))))
        if node.operation == "fill_null":
            condition, chosen = first.is_valid(), first
            other = yield narrowed(second, first.is_null())
        else:
            condition = first.fill_null(FALSE)
            chosen = yield narrowed(second, condition)
            other = constant(None, Nullable(node.schema))
            if len(node.operands) == 3:
                other = yield narrowed(node.operands[2], pc.invert(condition))
        return pc.if_else(condition, convert(chosen, node.schema), convert(other, node.schema))

    def _spread(self, column: Column) -> pa.Array:
        return spread(column, len(self))

    def _explain(self, node: Bound, operands: Sequence[Column], error: Exception) -> QueryError:
        """Name the first row on which an operation fails, found by halving."""
        start, stop = 0, len(self)
        while stop - start > 1:
            middle = (start + stop) // 2
            try:
                kernels.apply(node, [_slice(operand, start, middle) for operand in operands])
                start = middle
            except (QueryError, pa.ArrowInvalid) as narrower:
                stop, error = middle, narrower
        cause = str(error).split("\n")[0].split(" when casting from source column")[0]
        where = ""
        if len(self) and self.keys:
            key = zip(self.names, (key[start].as_py() for key in self.keys), strict=True)
            where = f" at {brief(dict(key))}"
        return QueryError(
            f"{brief(node.written)} failed{where}: {cause}. "
            "Guard such rows with when(), or filter them out first."
        )


def _both(first: pa.Array | None, second: pa.Array) -> pa.Array:
    second = second.fill_null(FALSE) if second.null_count else second
    return second if first is None else pc.and_(first, second)


def _slice(column: Column, start: int, stop: int) -> Column:
    return column[start:stop] if isinstance(column, pa.Array) else column
