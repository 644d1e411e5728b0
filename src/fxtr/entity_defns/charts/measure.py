"""The column of an array that a chart shows, with its interval and its keys."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fxtr.entity_defns.array import Array, ArrayTypeError
from fxtr.entity_defns.array.flat import ESTIMATES, missing_values
from fxtr.entity_defns.schema import BOOL, FLOAT, INT, STR, Schema, Struct, non_null

MAX_LABELS = 30
_PREFERENCE = (FLOAT, BOOL, INT, STR)


@dataclass(frozen=True)
class Measure:
    """The rows whose value is not null."""

    name: str
    schema: Schema
    values: pa.ChunkedArray
    interval: dict[str, pa.ChunkedArray]  # "low" and "high", or nothing
    keys: dict[str, pa.ChunkedArray]
    nulls: int
    missing: int  # values that the estimates had to do without

    @cached_property
    def sizes(self) -> dict[str, int]:
        """How many keys each dimension has."""
        return {name: len(column.unique()) for name, column in self.keys.items()}

    def is_ordered(self, dim: str) -> bool:
        return bool(pa.types.is_integer(self.keys[dim].type))


def measure_of(array: Array[Any], field: str | None) -> Measure:
    schema, values = non_null(array.type.schema), array.table["value"]
    schemas: dict[str, Schema] = {"value": schema}
    columns = {"value": values}
    if isinstance(schema, Struct):
        schemas = {name: non_null(part) for name, part in schema.fields}
        columns = dict(zip(schemas, values.flatten(), strict=True))
    if field is not None and field not in schemas:
        raise ArrayTypeError(f"There is no field {field!r} to plot in {array.type}.")

    drawable = [n for wanted in _PREFERENCE for n, given in schemas.items() if given == wanted]
    candidates = [name for name in ESTIMATES if name in drawable] + drawable
    for name in candidates:
        if field in (None, name) and (schemas[name] != STR or _are_labels(columns[name])):
            break
    else:
        raise ArrayTypeError(
            f"Nothing to plot in {array.type}: a chart needs numbers, bools or at most "
            f"{MAX_LABELS} distinct labels. Compute some with select() or expand()."
        )

    prefix = "" if name in ESTIMATES else f"{name}_"
    bounds = {bound: prefix + bound for bound in ("low", "high")}
    if schemas[name] == STR or any(schemas.get(b) not in (INT, FLOAT) for b in bounds.values()):
        bounds = {}
    if columns[name].null_count == len(array):
        raise ArrayTypeError(f"Nothing to plot: the array has no rows with a {name}.")
    if not array.type.dims and not bounds:
        raise ArrayTypeError(f"Nothing to plot: {array.type} is a single value.")

    def present(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return column.filter(columns[name].is_valid()) if columns[name].null_count else column

    def numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return present(column).cast(pa.float64(), safe=False)

    return Measure(
        "pass@k" if name == "pass_at_k" else name,
        schemas[name],
        present(columns[name]) if schemas[name] == STR else numbers(columns[name]),
        {bound: numbers(columns[source]) for bound, source in bounds.items()},
        dict(zip(array.type.names, map(present, array.table.columns[:-1]), strict=True)),
        columns[name].null_count,
        missing_values(array) if bounds else 0,
    )


def _are_labels(texts: pa.ChunkedArray) -> bool:
    """Whether texts repeat, as categories do."""
    distinct = pc.count_distinct(texts).as_py()
    return bool(distinct <= MAX_LABELS and distinct < len(texts))
