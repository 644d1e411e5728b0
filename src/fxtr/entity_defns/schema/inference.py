"""Working out a schema from values, a column at a time."""

from collections.abc import Mapping, Sequence
from itertools import chain
from types import NoneType
from typing import Any

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.primitives import from_numpy
from fxtr.entity_defns.schema.model import FLOAT, ListOf, Nullable, Primitive, Ref, Schema, Struct
from fxtr.entity_defns.schema.parsing import check_depth

# bool is an int, and a BoundID an EntityID, so the narrower kind comes first.
_KINDS = (bool, int, float, str, bytes, BoundID, EntityID, Mapping, list, tuple)


def infer_schema(values: Sequence[Any], depth: int = 0) -> Schema:
    """The one schema that all of `values` have. Raises `ArrayTypeError` if there is none."""
    check_depth(depth)
    samples = dict(zip(map(type, values), values, strict=True))
    if NoneType in samples:
        return Nullable(infer_schema([value for value in values if value is not None], depth))
    if not samples:
        raise Misfit("there is no value to infer a type from. Declare the type.")
    kinds = {kind_of(sample) for sample in samples.values()}
    if kinds == {BoundID} and len(tags := {value.tag for value in values}) == 1:
        return Ref(tags.pop() or None)
    if kinds == {BoundID}:
        raise Misfit(f"references have different tags: {sorted(tags)}. Declare them as EntityID.")
    if len(kinds) > 1:
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        advice = f"Declare {FLOAT} to widen the ints." if kinds == {int, float} else "Use one type."
        raise Misfit(f"the values mix {names}. {advice}")
    kind = kinds.pop()
    if kind is list:
        return ListOf(infer_schema(list(chain.from_iterable(values)), depth + 1))
    if kind is dict:
        return Struct(tuple((name, _infer_field(values, name, depth + 1)) for name in values[0]))
    return Ref(None) if kind is EntityID else Primitive(kind)


def kind_of(value: Any) -> type:
    """The primitive, ID class, `list` or `dict` that a value counts as."""
    value = from_numpy(value)
    for kind in _KINDS:
        if isinstance(value, kind):
            return dict if kind is Mapping else list if kind is tuple else kind
    is_entity = hasattr(value, "fxtr_type")
    advice = "Use fxtr.ref(entity)." if is_entity else "Convert it, or store it in an entity."
    raise Misfit(f"an array cannot hold a {type(value).__name__}. {advice}")


def _infer_field(records: Sequence[Any], name: str, depth: int) -> Schema:
    # Records that lack the field are reported, with their row, when the array is built.
    try:
        return infer_schema([record[name] for record in records if name in record], depth)
    except Misfit as misfit:
        raise misfit.inside(name) from None
