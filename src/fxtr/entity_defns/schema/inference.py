"""Working out a schema from values, a column at a time."""

from collections.abc import Mapping, Sequence
from itertools import chain
from types import NoneType
from typing import Any

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.primitives import from_numpy
from fxtr.entity_defns.schema.model import (
    FLOAT,
    STR,
    ListOf,
    Nullable,
    Primitive,
    Ref,
    Schema,
    Struct,
)
from fxtr.entity_defns.schema.parsing import check_depth

MAX_FIELDS = 20_000
"""More names than this in one struct are data, and would make every row that wide."""

MAX_GAPS = 20_000_000
"""How many absent fields are filled with None, however small the input that leaves them out."""

# bool is an int, and a BoundID an EntityID, so the narrower kind comes first.
_KINDS = (bool, int, float, str, bytes, BoundID, EntityID, Mapping, list, tuple)


def infer_schema(values: Sequence[Any], *, loosely: bool = False, depth: int = 0) -> Schema:
    """The one schema that all of `values` have. Raises `ArrayTypeError` if there is none.

    `loosely` suits JSON: ints among floats widen, an absent field is None, and where there is
    no value to go by, the type is str.
    """
    check_depth(depth)
    samples = dict(zip(map(type, values), values, strict=True))
    if NoneType in samples:
        present = [value for value in values if value is not None]
        return Nullable(infer_schema(present, loosely=loosely, depth=depth))
    kinds = {kind_of(sample) for sample in samples.values()}
    if not kinds and loosely:
        return STR
    if not kinds:
        raise Misfit("there is no value to infer a type from. Declare the type.")
    if kinds == {int, float} and loosely:
        return FLOAT
    if len(kinds) > 1:
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise Misfit(f"the values mix {names}. Convert them, or declare the type.")
    kind = kinds.pop()
    if kind is list:
        # Each list counts once, or one that contains itself twice would double at every level.
        items = list(chain.from_iterable(dict(zip(map(id, values), values, strict=True)).values()))
        return ListOf(infer_schema(items, loosely=loosely, depth=depth + 1))
    if kind is dict:
        return _infer_struct(values, loosely, depth + 1)
    if kind is not BoundID:
        return Ref(None) if kind is EntityID else Primitive(kind)
    if len(tags := {value.tag for value in values}) > 1:
        raise Misfit(f"references have different tags: {sorted(tags)}. Declare them as EntityID.")
    return Ref(tags.pop() or None)


def kind_of(value: Any) -> type:
    """The primitive, ID class, `list` or `dict` that a value counts as."""
    value = from_numpy(value)
    for kind in _KINDS:
        if isinstance(value, kind):
            return dict if kind is Mapping else list if kind is tuple else kind
    is_entity = hasattr(value, "fxtr_type")
    advice = "Use fxtr.ref(entity)." if is_entity else "Convert it, or store it in an entity."
    raise Misfit(f"an array cannot hold a {type(value).__name__}. {advice}")


def field_names(records: Sequence[Mapping[str, Any]]) -> list[str]:
    """Every name that the records have, unless they are too many to give to every record."""
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if len(names) > MAX_FIELDS or len(names) * len(records) - sum(map(len, records)) > MAX_GAPS:
        raise Misfit(
            f"{len(records):,} rows have {len(names):,} field names between them. "
            "Declare a type with the fields that you need, or make the names keys of a dimension."
        )
    return names


def _infer_struct(records: Sequence[Any], loosely: bool, depth: int) -> Struct:
    # When strict, a record with other fields is reported, with its row, as the array is built.
    names = field_names(records if loosely else records[:1])
    fields = []
    for name in names:
        column = [record[name] for record in records if name in record]
        if loosely and len(column) < len(records):
            column.append(None)
        try:
            fields.append((name, infer_schema(column, loosely=loosely, depth=depth)))
        except Misfit as misfit:
            raise misfit.inside(name) from None
    return Struct(tuple(fields))
