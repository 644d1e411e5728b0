"""Tagged dataclasses, to and from the wire form, by their annotations."""

from typing import Any, TypeVar

from fxtr.entity_defns.annotations import show
from fxtr.entity_defns.conversion.compiler import any_subclass, record_of
from fxtr.entity_defns.conversion.wire import wire_to_data
from fxtr.entity_defns.dataclass_bases import TaggedDataclass
from fxtr.entity_defns.errors import ConversionError, Misfit

__all__ = ["from_wire", "to_wire", "wire_to_data"]

T = TypeVar("T")

_ANY_TAGGED = any_subclass(TaggedDataclass)


def to_wire(value: TaggedDataclass) -> Any:
    try:
        return _ANY_TAGGED.encode(value, 0)
    except Misfit as misfit:
        raise ConversionError(f"Cannot store this {type(value).__name__}: {misfit}") from None


def from_wire(cls: type[T], data: Any) -> T:
    if not (isinstance(cls, type) and issubclass(cls, TaggedDataclass)):
        raise ConversionError(f"Cannot load a {show(cls)}: it is not a tagged dataclass.")
    try:
        converter = record_of(cls) if cls.fxtr_type else any_subclass(cls)
        value: T = converter.decode(data, 0)
    except Misfit as misfit:
        raise ConversionError(f"Cannot load a {cls.__name__}: {misfit}") from None
    return value
