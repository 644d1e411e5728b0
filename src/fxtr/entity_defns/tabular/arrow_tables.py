"""Arrays to and from flat Arrow tables."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import int_column, one_chunk, table_of
from fxtr.entity_defns.array.flat import flat_columns, flat_schemas
from fxtr.entity_defns.array.tables import cast, is_list, primitive_of
from fxtr.entity_defns.errors import ArrayTypeError, Misfit
from fxtr.entity_defns.query.columns import only_where
from fxtr.entity_defns.schema import (
    INT,
    STR,
    ListOf,
    Nullable,
    Schema,
    Struct,
    non_null,
    type_from_data,
    type_to_data,
)
from fxtr.entity_defns.schema.parsing import check_depth
from fxtr.entity_defns.tabular import Request, Table, assemble

_TYPE_KEY = b"fxtr.type"


@dataclass
class ArrowColumn:
    cells: pa.Array

    def __post_init__(self) -> None:
        if (kind := _without_views(self.cells.type)) != self.cells.type:
            self.cells = self.cells.cast(kind)

    def infer(self) -> Schema:
        return _infer(self.cells, 0)

    def convert(self, schema: Schema) -> pa.Array:
        cells, given, wanted = self.cells, primitive_of(self.cells.type), non_null(schema)
        if pa.types.is_floating(cells.type) and isinstance(schema, Nullable):
            cells = only_where(pc.invert(pc.is_nan(cells)), cells)
        if pa.types.is_floating(cells.type) and wanted == INT:
            # A missing value makes pandas and xarray turn a column of ints into floats.
            try:
                return cells.cast(pa.int64())
            except pa.ArrowInvalid as error:
                raise Misfit(f"expected int: {error}") from None
        if (given, wanted) == (INT, STR):
            return cast(INT, cells).cast(pa.large_string())
        return cast(schema, cells)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars keeps text as views, which most of Arrow's functions do not take."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if is_list(kind) and (items := _without_views(kind.value_type)) != kind.value_type:
        return pa.large_list(items)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def _infer(cells: pa.Array, depth: int) -> Schema:
    check_depth(depth)
    kind = cells.type
    if cells.null_count:
        return Nullable(_infer(cells.drop_null(), depth))
    if pa.types.is_dictionary(kind):
        return _infer(cells.dictionary, depth)
    if pa.types.is_struct(kind):
        fields = zip(kind, cells.flatten(), strict=True)
        return Struct(tuple((field.name, _infer(part, depth + 1)) for field, part in fields))
    if is_list(kind):
        return ListOf(_infer(pc.list_flatten(cells), depth + 1))
    if pa.types.is_null(kind):
        return STR
    if primitive := primitive_of(kind):
        return primitive
    raise Misfit(f"an array cannot hold {kind}. Convert the column, or declare a type without it.")


def check_distinct(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ArrayTypeError(f"Two columns are named {repeated[0]!r}. Rename one.")


def from_arrow(data: Any, request: Request) -> Array[Any]:
    if not isinstance(data, pa.Table):
        if not hasattr(data, "__arrow_c_stream__"):
            raise TypeError(f"Expected an Arrow table or a data frame, got {type(data).__name__}.")
        data = pa.RecordBatchReader.from_stream(data).read_all()
    owned = pa.Table.from_arrays(list(map(copied, data.columns)), schema=data.schema)
    return assemble(as_table(owned), request)


def copied(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Arrow may be borrowing a NumPy array's memory, which its owner can still change."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return pa.concat_arrays(chunks) if chunks else one_chunk(column)


def as_table(data: pa.Table) -> Table:
    data, index = _with_pandas_index(data)
    check_distinct(data.column_names)
    columns = {name: ArrowColumn(one_chunk(data[name])) for name in data.column_names}
    stored = (data.schema.metadata or {}).get(_TYPE_KEY)
    stored_type = type_from_data(json.loads(stored)) if stored else None
    if stored_type and set(flat_schemas(stored_type)) != set(columns):
        stored_type = None  # Arrow keeps metadata when columns are added or dropped.
    return Table(columns, len(data), stored_type=stored_type, index=index)


def _with_pandas_index(data: pa.Table) -> tuple[pa.Table, tuple[str, ...]]:
    """A table that pandas saved, with its index as `from_pandas` would see it, and those names."""
    saved = data.schema.pandas_metadata or {}
    names = {column.get("field_name"): column["name"] for column in saved.get("columns", [])}
    levels, index = saved.get("index_columns", []), []
    for position, level in enumerate(levels):
        if isinstance(level, dict):  # A range is described, not stored.
            numbers = np.arange(level["start"], level["stop"], level["step"])
            if level["name"] not in (None, *data.column_names) and len(numbers) == len(data):
                index.append(str(level["name"]))
                data = data.append_column(index[-1], int_column(numbers))
        elif level in data.column_names:
            given = names.get(level)
            counts = pa.types.is_integer(data[level].type)
            if name := index_name(given, position, len(levels), counts):
                index.append(name)
            cells, data = data[level], data.drop_columns(level)
            if name and (given is None or name not in data.column_names):
                data = data.append_column(name, cells)
    return data, tuple(index)


def index_name(given: object, position: int, levels: int, is_integer: bool) -> str | None:
    """The column for one level of a pandas index. None if it only numbers the rows."""
    if given is not None:
        return str(given)
    if levels > 1:
        return f"level_{position}"
    return None if is_integer else "index"


def to_arrow(array: Array[Any]) -> pa.Table:
    metadata = {_TYPE_KEY: json.dumps(type_to_data(array.type))}
    return table_of(flat_columns(array)).replace_schema_metadata(metadata)
