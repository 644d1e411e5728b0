"""Arrays as users' SQL sees them, in the columns `dims` and `value`, and the way back."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import array_table, arrow_type, one_chunk
from fxtr.entity_defns.array.tables import is_list, primitive_of
from fxtr.entity_defns.errors import ArrayTypeError
from fxtr.entity_defns.query.database import select, session, with_field_names
from fxtr.entity_defns.query.errors import QueryError
from fxtr.entity_defns.query.rows import Rows
from fxtr.entity_defns.query.stages import Sql
from fxtr.entity_defns.schema import (
    BYTES,
    FLOAT,
    INT,
    ArrayType,
    ListOf,
    Primitive,
    Ref,
    Schema,
    Struct,
    non_null,
)


def bind_parameters(
    text: str, types: Mapping[str, ArrayType], parameters: dict[str, Any]
) -> dict[str, Any]:
    """Resolve the SQL against empty tables, without running it, and type its parameters.

    Ints are 64-bit, as in arrays, except where DuckDB takes only 32, as for `round`'s digits.
    """
    tables = {}
    for name, type in types.items():
        keys = [pa.nulls(0, arrow_type(Primitive(dim.kind))) for dim in type.dims]
        value = pa.nulls(0, arrow_type(type.schema))
        tables[name] = _sql_table(Rows(type.names, keys, value, None))

    def problem(typed: dict[str, Any]) -> str | None:
        try:
            with session(tables) as cursor:
                cursor.execute(f"DESCRIBE {text}", typed)
        except QueryError as error:
            # The message quotes the SQL above a caret. Our word comes out of both lines.
            return re.sub(r"(LINE 1: )DESCRIBE (.*\n) {9}", r"\1\2", str(error))
        return None

    wide = {name: _widened(parameter) for name, parameter in parameters.items()}
    if not problem(wide):
        return wide
    if message := problem(parameters):
        raise QueryError(message)
    for name in wide:
        if not problem(wider := parameters | {name: wide[name]}):
            parameters = wider
    return parameters


def _widened(plain: Any) -> Any:
    if isinstance(plain, list):
        return list(map(_widened, plain))
    if isinstance(plain, dict):
        return {name: _widened(part) for name, part in plain.items()}
    return duckdb.LongValue(plain) if type(plain) is int else plain


def run_sql(stage: Sql, inputs: Sequence[Rows], type: ArrayType) -> Array[Any]:
    tables = dict(zip(stage.table_names, map(_sql_table, inputs), strict=True))
    result = select(stage.text, tables, stage.parameters)
    try:
        return Array.from_table(type, _as_array_table(result, type))
    except ArrayTypeError as error:
        raise QueryError(f"The result of the SQL does not fit {type}: {error}") from None


def _sql_name(name: str) -> str:
    """SQL has no name that is empty or holds NUL, so it sees symbols for them."""
    return name.replace("\0", "␀") or "∅"


def _sql_table(rows: Rows) -> pa.Table:
    dims = pa.nulls(len(rows))
    if rows.keys:
        dims = pa.StructArray.from_arrays(rows.keys, list(map(_sql_name, rows.names)))
    value = rows.value.view(with_field_names(rows.value.type, lambda _, name: _sql_name(name)))
    return pa.table({"dims": dims, "value": value})


def _as_array_table(result: pa.Table, type: ArrayType) -> pa.Table:
    """The result under the names of `type`. `Array` then checks its values and keys."""
    wanted: dict[str, Schema] = {"value": type.schema}
    if type.dims:
        wanted["dims"] = Struct(tuple((dim.name, Primitive(dim.kind)) for dim in type.dims))
    elif result.column_names.count("dims") == 1 and result["dims"].null_count == len(result):
        result = result.drop_columns("dims")
    given = pa.struct(list(result.schema))
    named = _respelled(given, Struct.of(wanted), "the result")
    columns = {
        field.name: one_chunk(column).view(field.type)
        for field, column in zip(named, result.columns, strict=True)
    }
    keys = {}
    if type.dims:
        dims = columns["dims"]
        keys = dict(zip((field.name for field in dims.type), dims.flatten(), strict=True))
    return array_table([keys[name] for name in type.names], columns["value"])


def _respelled(given: pa.DataType, schema: Schema, path: str) -> pa.DataType:
    """The same Arrow type with the schema's field names, since SQL ignores their case."""
    # SQL results convert less freely than data frames, whose dates become text.
    kind = None if pa.types.is_temporal(given) else primitive_of(given)
    match non_null(schema):
        case Struct() as record if pa.types.is_struct(given):
            wanted = {_sql_name(name).lower(): (name, part) for name, part in record.fields}
            names = [field.name for field in given]
            if sorted(map(str.lower, names)) != sorted(wanted):
                raise ArrayTypeError(f"{path} has {names}, but needs {list(record.names)}.")
            fields = [(*wanted[field.name.lower()], field.type) for field in given]
            return pa.struct([(n, _respelled(inner, part, repr(n))) for n, part, inner in fields])
        case ListOf(item) if is_list(given):
            items = _respelled(given.value_type, item, f"each item of {path}")
            return pa.large_list(items) if pa.types.is_large_list(given) else given
        case Ref() if kind == BYTES:
            return given
        case wanted_primitive if kind == wanted_primitive:
            return given
    widens = (kind, non_null(schema)) == (INT, FLOAT)
    # A bare NULL, or an item of [], has one of these types. Whether it is one shows in the data.
    if widens or given in (pa.null(), pa.int32()):
        return given
    raise ArrayTypeError(
        f"{path} is {kind or given}, not {schema}. Cast it, or change output_type."
    )
