"""Between users' values and their plain form, with one compiled function per schema.

Plain values are None, bool, int, float, str, bytes, lists, and dicts with sorted keys.
A reference is its raw bytes.
"""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache, partial
from typing import Any, TypeAlias

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.primitives import CHECKS, mismatch
from fxtr.entity_defns.schema.model import ListOf, Nullable, Primitive, Ref, Schema, Struct

Convert: TypeAlias = Callable[[Any], Any]


@lru_cache(maxsize=4096)
def to_plain(schema: Schema) -> Convert:
    """A function that checks one value and returns a plain copy, or raises `ArrayTypeError`."""
    match schema:
        case Primitive(python_type):
            return CHECKS[python_type]
        case Ref():
            return partial(_check_reference, schema)
        case Nullable(inner):
            return _skipping_none(to_plain(inner))
        case ListOf(item):
            return partial(check_list, schema, to_plain(item))
        case Struct(fields):
            return partial(check_struct, schema, {name: to_plain(part) for name, part in fields})


@lru_cache(maxsize=4096)
def from_plain(schema: Schema) -> Convert | None:
    """A function that turns a plain value's references into IDs. None if it has none."""
    return reader(schema) if holds_references(schema) else None


@lru_cache(maxsize=4096)
def reader(schema: Schema) -> Convert | None:
    """Like `from_plain`, but lists and structs are always copied, so the result may be mutated."""
    match schema:
        case Primitive():
            return None
        case Ref(tag):
            return EntityID if tag is None else lambda raw: BoundID(raw, tag)
        case Nullable(inner):
            return _skipping_none(read) if (read := reader(inner)) else None
        case ListOf(item):
            read_item = reader(item)
            return list if read_item is None else lambda items: list(map(read_item, items))
        case Struct(fields):
            readers = [(name, read) for name, part in fields if (read := reader(part))]
            return partial(_read_struct, readers) if readers else dict


def holds_references(schema: Schema) -> bool:
    match schema:
        case Nullable(part) | ListOf(part):
            return holds_references(part)
        case Struct(fields):
            return any(holds_references(field) for _, field in fields)
    return isinstance(schema, Ref)


def wrong_names(expected: Collection[str], given: Collection[Any], noun: str = "field") -> Misfit:
    """The error for a record whose names are not exactly the expected ones."""
    missing = [name for name in expected if name not in given]
    extra = [name for name in given if name not in expected]
    problems = [
        f"{label} {noun}{'s' * (len(names) > 1)} {', '.join(map(repr, names[:10]))}"
        for label, names in (("missing", missing), ("unexpected", extra))
        if names
    ]
    return Misfit(f"{'; '.join(problems)}. Expected exactly {list(expected)[:30]}.")


def _skipping_none(convert: Convert) -> Convert:
    return lambda value: None if value is None else convert(value)


def _check_reference(schema: Ref, value: Any) -> bytes:
    if isinstance(value, BoundID) and schema.tag not in (None, value.tag):
        raise Misfit(f"expected {schema}, got id[{value.tag}].")
    if isinstance(value, EntityID if schema.tag is None else BoundID):
        return value.raw
    raise mismatch(
        schema, value, "Make a reference with fxtr.ref(entity) or `await store(entity)`."
    )


def check_list(schema: ListOf, check: Convert, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise mismatch(schema, value, "Call .tolist() on it." if hasattr(value, "tolist") else "")
    items: list[Any] = []
    try:
        for item in value:
            items.append(check(item))
    except Misfit as misfit:
        raise misfit.inside(len(items)) from None
    return items


def check_struct(schema: Struct, checks: dict[str, Convert], value: Any) -> dict[str, Any]:
    if type(value) is not dict and not isinstance(value, Mapping):
        raise mismatch(schema, value)
    if value.keys() != checks.keys():
        raise wrong_names(checks, value)
    plain = {}
    try:
        for name, check in checks.items():
            plain[name] = check(value[name])
    except Misfit as misfit:
        raise misfit.inside(name) from None
    return plain


def _read_struct(readers: list[tuple[str, Convert]], plain: dict[str, Any]) -> dict[str, Any]:
    value = dict(plain)
    for name, read in readers:
        value[name] = read(value[name])
    return value
