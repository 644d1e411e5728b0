"""Array types as JSON-able data. IDs hash this form, so it never changes."""

from typing import Any

from fxtr.entity_defns.schema.model import (
    PRIMITIVES,
    ArrayType,
    Dim,
    ListOf,
    Nullable,
    Primitive,
    Ref,
    Schema,
    Struct,
)


def type_to_data(array_type: ArrayType) -> dict[str, Any]:
    return {
        "dims": [[dim.name, dim.kind.__name__] for dim in array_type.dims],
        "schema": _schema_to_data(array_type.schema),
    }


def type_from_data(data: Any) -> ArrayType:
    dims = tuple(Dim(name, int if kind == "int" else str) for name, kind in data["dims"])
    return ArrayType(dims, _schema_from_data(data["schema"]))


def _schema_to_data(schema: Schema) -> Any:
    match schema:
        case Primitive():
            return str(schema)
        case Ref(tag):
            return {"id": tag}
        case ListOf(item):
            return {"list": _schema_to_data(item)}
        case Nullable(inner):
            return {"nullable": _schema_to_data(inner)}
        case Struct(fields):
            return {"struct": {name: _schema_to_data(field) for name, field in fields}}


def _schema_from_data(data: Any) -> Schema:
    match data:
        case {"id": tag}:
            return Ref(tag)
        case {"list": item}:
            return ListOf(_schema_from_data(item))
        case {"nullable": inner}:
            return Nullable(_schema_from_data(inner))
        case {"struct": fields}:
            return Struct(tuple((name, _schema_from_data(part)) for name, part in fields.items()))
    return PRIMITIVES[data]
