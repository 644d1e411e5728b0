"""Working out an array's type from its items or records."""

from collections.abc import Mapping, Sequence
from typing import Any

from fxtr.entity_defns.array.rows import as_pair
from fxtr.entity_defns.errors import ArrayTypeError, Misfit, reporting
from fxtr.entity_defns.schema import INT, STR, ArrayType, Dim, Schema, Struct, infer_schema

_EMPTY = "Cannot infer the type of an empty array. Give the type to from_items or from_records."


def as_names(dims: str | Sequence[str]) -> list[str]:
    """A list of dimension names. One name may stand alone."""
    if isinstance(dims, str) and dims.startswith("[") and dims.endswith("]"):
        raise ArrayTypeError(f'`dims` lists names, as in dims=["model"], not {dims!r}.')
    return [dims] if isinstance(dims, str) else list(dims)


def dim_of(name: str, keys: Schema) -> Dim:
    if keys not in (INT, STR):
        raise ArrayTypeError(
            f"Dimension {name!r} needs an int or str key in every row, but its keys are {keys}."
        )
    return Dim(name, int if keys == INT else str)


@reporting()
def infer_items_type(items: Sequence[Any], dims: str | Sequence[str] | None) -> ArrayType:
    if not items:
        raise ArrayTypeError(_EMPTY)
    keys = [as_pair(item)[0] for item in items]
    if dims is None and not isinstance(keys[0], Mapping) and keys[0] != ():
        raise ArrayTypeError('Name the dimensions with dims=["…"], or use dicts as keys.')
    names = as_names(list(keys[0]) if dims is None else dims)
    # Keys of the wrong shape are reported, with their row, when the array is built.
    named = [_by_name(names, key) for key in keys]
    found = [_infer_dim(name, [key[name] for key in named if name in key]) for name in names]
    return ArrayType(tuple(found), infer_schema([value for _, value in items]))


@reporting()
def infer_records_type(records: Sequence[Any], dims: str | Sequence[str]) -> ArrayType:
    if not records:
        raise ArrayTypeError(_EMPTY)
    schema = infer_schema(records)
    if not isinstance(schema, Struct):
        raise ArrayTypeError(f"Each record must be a mapping, not {schema}.")
    fields = dict(schema.fields)
    names = as_names(dims)
    if missing := [name for name in names if name not in fields]:
        raise ArrayTypeError(f"The records have no {missing[0]!r}. They have {list(fields)}.")
    rest = tuple((name, field) for name, field in fields.items() if name not in names)
    return ArrayType(tuple(dim_of(name, fields[name]) for name in names), Struct(rest))


def _by_name(names: list[str], key: Any) -> Mapping[str, Any]:
    if isinstance(key, tuple | list):
        return dict(zip(names, key, strict=False))
    return key if isinstance(key, Mapping) else dict.fromkeys(names[:1], key)


def _infer_dim(name: str, keys: list[Any]) -> Dim:
    try:
        return dim_of(name, infer_schema(keys))
    except Misfit as misfit:
        raise ArrayTypeError(f"dimension {name!r}: {misfit}") from None
