"""An array laid out as one flat table: its dimensions, then `value` or a column per field."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from fxtr.entity_defns.schema import ArrayType, Nullable, Primitive, Schema, Struct, non_null

if TYPE_CHECKING:
    import pyarrow as pa

    from fxtr.entity_defns.array import Array


def spread_fields(schema: Schema) -> dict[str, Schema] | None:
    """The fields that each get a column, or None if the value stays in one.

    A nullable struct is spread only if a row of nulls can mean nothing but a null struct.
    """
    struct = non_null(schema)
    if not isinstance(struct, Struct):
        return None
    if struct is schema:
        return dict(struct.fields)
    if all(isinstance(field, Nullable) for _, field in struct.fields):
        return None
    return {name: Nullable(field) for name, field in struct.fields}


def flat_schemas(array_type: ArrayType) -> dict[str, Schema]:
    """The columns in order. A name that a dimension has taken gets the prefix `value.`."""
    columns: dict[str, Schema] = {dim.name: Primitive(dim.kind) for dim in array_type.dims}
    fields = spread_fields(array_type.schema)
    fields = {"value": array_type.schema} if fields is None else fields
    for name, schema in fields.items():
        columns[_unused(name, columns, fields)] = schema
    return columns


def _unused(name: str, taken: Collection[str], reserved: Collection[str]) -> str:
    if name in taken:
        while name in taken or name in reserved:
            name = f"value.{name}"
    return name


def flat_columns(array: "Array[Any]") -> "dict[str, pa.ChunkedArray]":
    """The flat table as Arrow columns."""
    table = array.table
    keys = [table[f"d{index}"] for index in range(len(array.type.dims))]
    spread = spread_fields(array.type.schema) is not None
    values = table["value"].flatten() if spread else [table["value"]]
    return dict(zip(flat_schemas(array.type), [*keys, *values], strict=True))


def flat_rows(array: "Array[Any]") -> list[tuple[Any, ...]]:
    """The flat table as rows of Python values."""
    fields = spread_fields(array.type.schema)
    if fields is None:
        return [(*key, value) for key, value in array.items()]
    nulls = [None] * len(fields)
    return [(*key, *(nulls if row is None else row.values())) for key, row in array.items()]
