"""Arrow columns, to and from the canonical buffers that `packing.py` describes.

Columns are built from buffers because `pyarrow.array` imports pandas when it is installed.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from fxtr.core.entity_data import ID_LENGTH
from fxtr.entity_defns.schema import (
    BOOL,
    FLOAT,
    INT,
    ArrayType,
    ListOf,
    Nullable,
    Primitive,
    Ref,
    Schema,
    Struct,
)

_PRIMITIVES = {
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    str: pa.large_string(),
    bytes: pa.large_binary(),
}


@lru_cache(maxsize=4096)
def arrow_type(schema: Schema) -> pa.DataType:
    """The Arrow type that holds a schema's values. Nullability is not part of it."""
    match schema:
        case Primitive(kind):
            return _PRIMITIVES[kind]
        case Ref():
            return pa.large_binary()
        case Nullable(inner):
            return arrow_type(inner)
        case ListOf(item):
            return pa.large_list(arrow_type(item))
        case Struct(fields):
            return pa.struct([(name, arrow_type(field)) for name, field in fields])


def column_schemas(array_type: ArrayType) -> dict[str, Schema]:
    """The columns of an array's table."""
    keys = {f"d{index}": Primitive(dim.kind) for index, dim in enumerate(array_type.dims)}
    return {**keys, "value": array_type.schema}


def table_from_buffers(array_type: ArrayType, count: int, buffers: Iterable[bytes]) -> pa.Table:
    remaining = iter(buffers)
    schemas = column_schemas(array_type)
    return table_of({name: column_from_buffers(s, count, remaining) for name, s in schemas.items()})


def table_of(columns: dict[str, Any]) -> pa.Table:
    return pa.Table.from_arrays(list(columns.values()), names=list(columns))


def array_table(keys: Sequence[pa.Array], value: pa.Array) -> pa.Table:
    """Columns under the names that `Array.table` gives them."""
    return table_of({f"d{index}": key for index, key in enumerate(keys)} | {"value": value})


def table_to_buffers(array_type: ArrayType, table: pa.Table) -> Iterator[Any]:
    for name, schema in column_schemas(array_type).items():
        yield from _column_to_buffers(schema, one_chunk(table[name]))


def one_chunk(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def int_column(numbers: Any, validity: pa.Buffer | None = None) -> pa.Array:
    numbers = np.ascontiguousarray(numbers, np.int64)
    return pa.Array.from_buffers(pa.int64(), len(numbers), [validity, pa.py_buffer(numbers)])


def struct_column(fields: dict[str, pa.Array], count: int, nulls: pa.Array = None) -> pa.Array:
    """A struct column with sorted fields, or none. `nulls` is true where the struct is null."""
    if names := sorted(fields):
        return pa.StructArray.from_arrays([fields[name] for name in names], names, mask=nulls)
    validity = None if nulls is None else _bitmap(1 - _flags(nulls))
    return pa.Array.from_buffers(pa.struct([]), count, [validity], children=[])


def column_from_buffers(schema: Schema, count: int, buffers: Iterator[bytes]) -> pa.Array:
    children = None
    match schema:
        case Nullable(inner):
            presence = np.frombuffer(next(buffers), np.bool_)
            present = column_from_buffers(inner, int(np.count_nonzero(presence)), buffers)
            if len(present) == count:
                return present
            return present.take(int_column(np.cumsum(presence) - presence, _bitmap(presence)))
        case Struct(fields):
            columns = {name: column_from_buffers(part, count, buffers) for name, part in fields}
            return struct_column(columns, count)
        case ListOf(item):
            parts = [_offsets(next(buffers))]
            children = [column_from_buffers(item, int(parts[0][-1]), buffers)]
        case Ref():
            parts = [np.arange(count + 1, dtype=np.int64) * ID_LENGTH, next(buffers)]
        case _ if schema == BOOL:
            parts = [_bitmap(np.frombuffer(next(buffers), np.bool_))]
        case _ if schema in (INT, FLOAT):
            parts = [next(buffers)]
        case _:
            parts = [_offsets(next(buffers)), next(buffers)]
    layout = [None, *map(pa.py_buffer, parts)]
    return pa.Array.from_buffers(arrow_type(schema), count, layout, children=children)


def _column_to_buffers(schema: Schema, column: pa.Array) -> Iterator[Any]:
    match schema:
        case Nullable(inner):
            yield _flags(column.is_valid()).data if column.null_count else b"\1" * len(column)
            yield from _column_to_buffers(
                inner, column.drop_null() if column.null_count else column
            )
        case Struct(fields):
            for index, (_, field) in enumerate(fields):
                yield from _column_to_buffers(field, column.field(index))
        case _ if schema == BOOL:
            yield _flags(column).data
        case _ if schema in (INT, FLOAT):
            yield _words(column, len(column)).data if len(column) else b""
        case _:
            offsets = _words(column, len(column) + 1) if len(column) else np.zeros(1, np.int64)
            start, end = int(offsets[0]), int(offsets[-1])
            if not isinstance(schema, Ref):
                yield np.diff(offsets).data
            if isinstance(schema, ListOf):
                yield from _column_to_buffers(schema.item, column.values[start:end])
            else:
                yield column.buffers()[2][start:end] if end > start else b""


def _words(column: pa.Array, count: int) -> Any:
    """A column's 64-bit values or offsets, without a copy."""
    return np.frombuffer(column.buffers()[1], np.int64, count, column.offset * 8)


def _flags(column: pa.Array) -> Any:
    """A bool column as one byte a value."""
    first_byte, skipped = divmod(column.offset, 8)
    bits = np.frombuffer(column.buffers()[1] or b"", np.uint8)[first_byte:]
    return np.unpackbits(bits, count=skipped + len(column), bitorder="little")[skipped:]


def _bitmap(flags: Any) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _offsets(packed_lengths: bytes) -> Any:
    lengths = np.frombuffer(packed_lengths, np.int64)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
