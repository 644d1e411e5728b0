"""From named columns to an array: match the names, settle the type, convert, key and sort."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any

import msgspec

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.flat import flat_schemas, spread_fields
from fxtr.entity_defns.array.packing import transpose
from fxtr.entity_defns.array.rows import SMALL, in_key_order
from fxtr.entity_defns.errors import ArrayTypeError, Misfit
from fxtr.entity_defns.schema import (
    INT,
    STR,
    ArrayType,
    Dim,
    Nullable,
    Schema,
    Struct,
    non_null,
)
from fxtr.entity_defns.tabular.columns import BadCell, Column, Table
from fxtr.entity_defns.tabular.request import Request, matching_names

DEFAULT_KEY = "row"  # the dimension of rows that are given none


def assemble(table: Table, request: Request) -> Array[Any]:
    request = _with_defaults(table, request)
    sources = _match_columns(table, request)
    array_type = request.type or _infer_type(table, request, sources)
    schemas = flat_schemas(array_type)
    columns = {}
    for name, column in sources.items():
        with _naming(table, name):
            columns[name] = column.convert(schemas[name])
    if request.content_key:
        ordered = [columns[name] for name in sorted(columns)]
        columns[request.content_key] = _content_keys(ordered, table.count)
    in_order = [columns[name] for name in schemas]
    # Only the Arrow path puts a nullable struct back together from its fields.
    small = table.count <= SMALL and not isinstance(array_type.schema, Nullable)
    if small and all(isinstance(column, list) for column in in_order):
        return _from_lists(array_type, in_order, table)
    return _from_arrow(array_type, in_order, table)


def _with_defaults(table: Table, request: Request) -> Request:
    stored = table.stored_type
    if (
        stored
        and request.schema is None
        and request.dims in (None, stored.names)
        and not request.content_key
    ):
        return Request.of(stored, None, None)
    if request.dims is not None:
        return request
    if table.index:
        return replace(request, dims=table.index)
    name = DEFAULT_KEY
    while matching_names(name, table.columns):
        name += "_key"
    return replace(request, dims=(name,), content_key=name)


def _match_columns(table: Table, request: Request) -> dict[str, Column]:
    """The table's columns under the names that the array gives them."""
    wanted, matched = request.wanted, {}
    unclaimed = {name: column for name, column in table.columns.items() if name not in wanted}
    for name in wanted:
        if name in table.columns:
            matched[name] = table.columns[name]
            continue
        found = matching_names(name, unclaimed)
        if len(found) != 1:
            raise ArrayTypeError(_no_single_column(name, found, table, request))
        matched[name] = unclaimed.pop(found[0])
    if request.schema is None:
        for name, column in unclaimed.items():
            if name.strip() in matched or name.strip() == request.content_key:
                raise ArrayTypeError(f"The name {name.strip()!r} is used twice. Rename one.")
            matched[name.strip()] = column
    return matched


def _no_single_column(name: str, found: list[str], table: Table, request: Request) -> str:
    if found:
        return f"The columns {found} could each be {name!r}. Rename all but one."
    advice = "Rename a column, or change the type."
    if name in (request.dims or ()):
        advice = f"If the rows have no ID, content_key={name!r} derives one from each row."
    return f"There is no column {name!r}, only {list(table.columns)[:30]!r:.1000}. {advice}"


def _infer_type(table: Table, request: Request, sources: dict[str, Column]) -> ArrayType:
    names = request.dims or ()
    schemas = {}
    for name in sources if request.schema is None else [n for n in names if n in sources]:
        with _naming(table, name):
            schemas[name] = sources[name].infer()
    # Keys that are not ints are text, whatever they look like. A missing one fails to convert.
    dims = tuple(Dim(n, int if non_null(schemas.pop(n, STR)) == INT else str) for n in names)
    if request.schema is None and list(schemas) == ["value"]:
        return ArrayType(dims, schemas["value"])
    return ArrayType(dims, request.schema or Struct.of(schemas))


@contextmanager
def _naming(table: Table, column: str) -> Iterator[None]:
    try:
        yield
    except Misfit as misfit:
        row = f"{table.label(misfit.position)}, " if isinstance(misfit, BadCell) else ""
        raise ArrayTypeError(f"{row}column {column!r}: {misfit}") from None


def _content_keys(columns: list[Any], count: int) -> list[str]:
    """A digest of each row. Copies of a row are numbered, so that none is lost."""
    lists = [column if isinstance(column, list) else column.to_pylist() for column in columns]
    encode, keys = msgspec.msgpack.Encoder(order="sorted").encode, []
    copies = Counter[str]()
    for row in transpose(lists, count):
        key = hashlib.sha256(encode(row)).hexdigest()[:16]
        copies[key] += 1
        keys.append(key if copies[key] == 1 else f"{key}-{copies[key]}")
    return keys


def _from_lists(array_type: ArrayType, columns: list[list[Any]], table: Table) -> Array[Any]:
    width = len(array_type.dims)
    if (fields := spread_fields(array_type.schema)) is None:
        values = columns[width]
    else:
        by_name, names = dict(zip(fields, columns[width:], strict=True)), sorted(fields)
        rows = transpose([by_name[name] for name in names], table.count)
        values = [dict(zip(names, row, strict=True)) for row in rows]
    keys = transpose(columns[:width], table.count)
    return Array.from_plain(array_type, *in_key_order(array_type, keys, values, table.label))


def _from_arrow(array_type: ArrayType, columns: list[Any], table: Table) -> Array[Any]:
    import pyarrow.compute as pc

    from fxtr.entity_defns.array.arrow import array_table, struct_column
    from fxtr.entity_defns.array.tables import conform
    from fxtr.entity_defns.query.columns import column_of

    def as_arrow(schema: Schema, column: Any) -> Any:
        return column_of(column, schema) if isinstance(column, list) else column

    columns = list(map(as_arrow, flat_schemas(array_type).values(), columns))
    width = len(array_type.dims)
    if (fields := spread_fields(array_type.schema)) is None:
        values = columns[width]
    else:
        parts = dict(zip(fields, columns[width:], strict=True))
        nulls = None
        if isinstance(array_type.schema, Nullable):
            nulls = reduce(pc.and_, [part.is_null() for part in parts.values()])
        values = struct_column(parts, table.count, nulls)
    rows = conform(array_type, array_table(columns[:width], values), table.label)
    return Array.from_table(array_type, rows, trusted=True)
