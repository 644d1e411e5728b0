"""References that know what kind of entity they point at."""

from typing import Any, Generic, TypeVar

from fxtr.core.entity_data import EntityID

T_co = TypeVar("T_co", covariant=True)

TAGGED_CLASSES: dict[str, type] = {}
"""The class most recently defined under each tag, so that a rerun notebook cell takes over."""


class BoundID(EntityID, Generic[T_co]):
    """An ID with its entity's tag. It equals, and hashes like, the bare ID.

    The tag is empty when the reference was read from a field that allows several classes.
    """

    __slots__ = ("_entity_type", "_tag")

    def __init__(self, raw: bytes, tag: str, entity_type: type | None = None) -> None:
        super().__init__(raw)
        self._tag = tag
        self._entity_type = entity_type

    @property
    def entity_id(self) -> EntityID:
        return EntityID(self._raw)

    @property
    def tag(self) -> str:
        return self._tag

    @property
    def entity_type(self) -> type | None:
        """The entity's class, if this process has defined it."""
        return self._entity_type or TAGGED_CLASSES.get(self._tag)

    def __repr__(self) -> str:
        return f"BoundID[{self._tag}]({self})"

    def __reduce__(self) -> tuple[Any, ...]:
        # The class stays behind: it may be local, and the other process finds its own by tag.
        return BoundID, (self._raw, self._tag)
