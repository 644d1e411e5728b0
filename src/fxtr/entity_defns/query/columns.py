"""Arrow columns from Python values.

`pyarrow.scalar` and `pyarrow.array` import pandas when it is installed, as does passing a Python
value to an Arrow function. That would add half a second to a script's first query.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from fxtr.entity_defns.array.arrow import arrow_type, column_from_buffers
from fxtr.entity_defns.array.packing import pack
from fxtr.entity_defns.schema import BOOL, Schema

# A `pa.Array` with an entry for each row, or a `pa.Scalar` that stands for them all.
Column: TypeAlias = Any


def column_of(plain_values: Sequence[Any], schema: Schema) -> pa.Array:
    return column_from_buffers(schema, len(plain_values), pack(schema, plain_values))


def constant(plain_value: Any, schema: Schema) -> pa.Scalar:
    return column_of([plain_value], schema)[0]


TRUE, FALSE = column_of([True, False], BOOL)


def spread(column: Column, rows: int) -> pa.Array:
    """An array with an entry for each row."""
    if isinstance(column, pa.Array):
        return column
    # Arrow cannot repeat a list zero times.
    return pa.repeat(column, rows) if rows else pa.nulls(0, column.type)


def convert(column: Column, schema: Schema) -> Column:
    """A column as a schema that is at least as wide as its own."""
    target = arrow_type(schema)
    return column if column.type == target else column.cast(target, safe=False)


def only_where(condition: pa.Array, column: Column) -> pa.Array:
    """The column, with null wherever the condition is not true."""
    return pc.if_else(condition, column, pa.nulls(1, column.type)[0])
