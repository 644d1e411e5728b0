"""Dataclasses that can be stored, and named by their content."""

from typing import TypeVar

from fxtr.core.entities import BoundID
from fxtr.core.unsaved import UNSAVED
from fxtr.entity_defns.dataclass_bases import TaggedDataclass

E = TypeVar("E")


class DataclassEntity(TaggedDataclass):
    """A frozen dataclass that is stored under the hash of its tag and fields.

    Declare it as `class Answer(DataclassEntity, fxtr_type="study.Answer.v1")`. It can also be
    held inline by another entity.
    """

    __slots__ = ()


def ref(entity: E) -> BoundID[E]:
    """A reference to an entity or array, with no store at hand. A job that uses it stores it."""
    from fxtr.entity_defns.codec import bind, encode_entity  # The codec imports this module.

    return bind(UNSAVED.add(encode_entity(entity)), type(entity))
