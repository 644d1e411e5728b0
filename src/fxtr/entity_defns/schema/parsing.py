"""From the ways people write types to schemas and array types."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, get_args, get_origin

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.entity_defns import annotations
from fxtr.entity_defns.errors import ArrayTypeError, Misfit, reporting
from fxtr.entity_defns.schema.model import (
    ArrayType,
    Dim,
    ListOf,
    Nullable,
    Primitive,
    Ref,
    Schema,
    Struct,
)

MAX_DEPTH = 32
"""How deeply lists and structs may nest in an array's values."""

Value = TypeVar("Value")
TypeOf: TypeAlias = tuple[str, type[Value]] | type[Value]
"""An array type that names a class, from which a type checker learns the type of the values."""

_DIM = re.compile(r'\s*+(?:("(?:[^"\\]|\\.)*+")\s*+|([^",:][^,:]*+)):([^,]*+)(?:,|\Z)')
_KINDS: dict[str, Any] = {"int": int, "str": str}


def parse_dims(text: str) -> tuple[Dim, ...]:
    """Read `"[model: str, sample: int]"`. A name with a comma or colon goes in double quotes."""
    advice = f'Cannot read the dimensions {text[:200]!r}. Write "[model: str, sample: int]".'
    text = text.strip()
    if not (text.startswith("[") and text.endswith("]")):
        raise ArrayTypeError(advice)
    body, position, dims = text[1:-1].rstrip(), 0, []
    while position < len(body):
        found = _DIM.match(body, position)
        if not found:
            raise ArrayTypeError(advice)
        quoted, bare, kind = found.groups()
        try:
            name = json.loads(quoted, strict=False) if quoted else bare.rstrip()
        except ValueError:
            raise ArrayTypeError(advice) from None
        dims.append(Dim(name, _KINDS.get(kind.strip(), repr(kind.strip()[:80]))))
        position = found.end()
    return ArrayType(tuple(dims), Struct(())).dims


def as_array_type(spec: Any) -> ArrayType:
    """Accept an `ArrayType`, a `(dimensions, schema)` pair, or the bare schema of a scalar."""
    if isinstance(spec, ArrayType):
        return spec
    if isinstance(spec, str):
        raise ArrayTypeError(
            f'An array type is a pair such as ("[model: str]", float), not the text {spec[:200]!r}.'
        )
    if not isinstance(spec, tuple | list):
        return ArrayType((), as_schema(spec))
    match spec:
        case (str(text), schema):
            return ArrayType(parse_dims(text), as_schema(schema))
        case (Mapping() as kinds, schema):
            return ArrayType(tuple(Dim(*dim) for dim in kinds.items()), as_schema(schema))
        case ([*dims], schema) if all(isinstance(dim, Dim) for dim in dims):
            return ArrayType(tuple(dims), as_schema(schema))
    raise ArrayTypeError(f'An array type is a pair such as ("[model: str]", float), not {spec!r}.')


@reporting()
def struct_of(**fields: Any) -> Struct:
    """The schema of a struct with these fields, as a TypedDict would give it."""
    return _struct(fields, 0)


def optional(schema: Any) -> Nullable:
    """The schema that also allows None."""
    return Nullable(as_schema(schema))


@reporting()
def as_schema(annotation: Any) -> Schema:
    """The schema that a Python annotation describes."""
    return _schema(annotation, 0)


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Misfit(
            f"values nest more than {MAX_DEPTH} levels deep, or contain themselves. "
            "Put such data in an entity, and a reference to it in the array."
        )


def _schema(annotation: Any, depth: int) -> Schema:
    annotation = annotations.unwrap(annotation)
    if isinstance(annotation, Schema):
        check_depth(depth + _depth(annotation))
        return annotation
    check_depth(depth)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in (int, float, bool, str, bytes):
        return Primitive(annotation)
    if annotation is EntityID:
        return Ref(None)
    if origin is BoundID and (tag := getattr(arguments[0], "fxtr_type", "")):
        return Ref(tag)
    if (origin in (list, Sequence) and arguments) or (origin is tuple and arguments[1:] == (...,)):
        return ListOf(_schema(arguments[0], depth + 1))
    if (present := annotations.optional_of(annotation)) is not None:
        return Nullable(_schema(present, depth))
    if annotations.is_typed_dict(annotation):
        return _struct(_typed_dict_fields(annotation), depth)
    if (aliased := annotations.alias_value(annotation)) is not None:
        return _schema(aliased, depth)
    raise Misfit(f"an array cannot hold {annotations.show(annotation)}. {_advice(annotation)}")


def _struct(fields: Mapping[str, Any], depth: int) -> Struct:
    schemas = []
    for name, annotation in fields.items():
        try:
            schemas.append((name, _schema(annotation, depth + 1)))
        except Misfit as misfit:
            raise misfit.inside(name) from None
    return Struct(tuple(schemas))


def _typed_dict_fields(typed_dict: type) -> dict[str, Any]:
    try:
        hints = annotations.field_types(typed_dict, {})
    except NameError as error:
        raise Misfit(
            f"cannot read the annotations of {typed_dict.__name__}: {error}. "
            "Define that type at the top level of the module."
        ) from None
    if omittable := annotations.omittable_keys(typed_dict, hints):
        raise Misfit(
            f"{typed_dict.__name__} lets {omittable[0]!r} be left out, but every row of an array "
            "has every field. Make it required, with `| None`."
        )
    return hints


def _depth(schema: Schema) -> int:
    match schema:
        case Nullable(inner):
            return _depth(inner)
        case ListOf(item):
            return 1 + _depth(item)
        case Struct(fields):
            return 1 + max((_depth(field) for _, field in fields), default=-1)
    return 0


def _advice(annotation: Any) -> str:
    kind = get_origin(annotation) or annotation
    if kind is BoundID:
        return "Name one tagged entity class, as in BoundID[Answer], or use EntityID."
    if getattr(kind, "fxtr_type", ""):
        return f"Hold a reference to it: BoundID[{kind.__name__}]."
    if dataclasses.is_dataclass(kind) or kind in (dict, Mapping):
        return "Describe its fields with a TypedDict, or store it in an entity."
    if annotations.is_union(annotation):
        return "The only union allowed is `X | None`; others belong in an entity."
    return "Use int, float, bool, str, bytes, list[X], a TypedDict, BoundID[X] or `X | None`."
