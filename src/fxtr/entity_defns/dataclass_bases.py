"""The base of dataclasses that carry a type tag when serialized."""

from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from fxtr.core.entities import TAGGED_CLASSES
from fxtr.entity_defns.annotations import local_types
from fxtr.entity_defns.errors import ConversionError

__all__ = ["ConversionError", "TaggedDataclass", "defining_scope"]

_LOCAL_TYPES: WeakKeyDictionary[type, dict[str, Any]] = WeakKeyDictionary()


class TaggedDataclass:
    """A dataclass that is serialized as its fields plus `"$type"`, its tag.

    Declare it as `class Verdict(TaggedDataclass, fxtr_type="study.Verdict.v1")`. Tags are not
    inherited: a class that gives none has the empty tag, and can only serve as a base.
    """

    __slots__ = ()
    fxtr_type: ClassVar[str] = ""

    def __init_subclass__(cls, *, fxtr_type: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if fxtr_type is not None and not (isinstance(fxtr_type, str) and fxtr_type):
            raise TypeError(f'fxtr_type is a name such as "study.Verdict.v1", not {fxtr_type!r}.')
        # `dataclass(slots=True)` makes the class again, from its attributes and without keywords.
        cls.fxtr_type = fxtr_type or vars(cls).get("fxtr_type", "")
        if cls.fxtr_type:
            TAGGED_CLASSES[cls.fxtr_type] = cls
        _LOCAL_TYPES[cls] = local_types(cls)


def defining_scope(cls: type) -> dict[str, Any]:
    """The types that a class defined in a function may name, though the function has returned."""
    scope: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if "<locals>" in base.__qualname__:
            # Tagged classes defined later in the same function serve forward references.
            siblings = [c for c in list(TAGGED_CLASSES.values()) if _home(c) == _home(base)]
            scope |= {sibling.__name__: sibling for sibling in siblings}
            scope |= _LOCAL_TYPES.get(base, {})
    return scope


def _home(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__.rpartition(".")[0]
