"""Array types and value schemas: writing them, comparing them and checking values against them."""

from fxtr.entity_defns.schema.data import type_from_data, type_to_data
from fxtr.entity_defns.schema.inference import infer_schema
from fxtr.entity_defns.schema.model import (
    BOOL,
    BYTES,
    FLOAT,
    INT,
    STR,
    ArrayType,
    Dim,
    ListOf,
    Nullable,
    Primitive,
    Ref,
    Schema,
    Struct,
    fits,
    non_null,
)
from fxtr.entity_defns.schema.parsing import (
    as_array_type,
    as_schema,
    optional,
    parse_dims,
    struct_of,
)
from fxtr.entity_defns.schema.plain import from_plain, holds_references, to_plain

__all__ = [
    "BOOL",
    "BYTES",
    "FLOAT",
    "INT",
    "STR",
    "ArrayType",
    "Dim",
    "ListOf",
    "Nullable",
    "Primitive",
    "Ref",
    "Schema",
    "Struct",
    "as_array_type",
    "as_schema",
    "fits",
    "from_plain",
    "holds_references",
    "infer_schema",
    "non_null",
    "optional",
    "parse_dims",
    "struct_of",
    "to_plain",
    "type_from_data",
    "type_to_data",
]
