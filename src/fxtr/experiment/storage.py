"""Storing and loading entities, as clients and contexts offer it."""

from abc import ABC, abstractmethod
from typing import Any, TypeVar, overload

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.codec import bind, decode_entity, encode_entity

E = TypeVar("E")


class Objects(ABC):
    """Encoded entities by ID, and the entities that they stand for."""

    @abstractmethod
    def put(self, data: bytes) -> bytes:
        """Keep an encoded entity, and return its ID."""

    @abstractmethod
    def get_many(self, ids: Any) -> dict[bytes, bytes]:
        """The encoded entities with these IDs, leaving out those that are not here."""

    def get(self, raw: bytes) -> bytes:
        data = self.get_many((raw,)).get(raw)
        if data is None:
            raise LookupError(
                f"This project's store has no entity {EntityID(raw)}. If it comes from another"
                " project, store it here first."
            )
        return data

    def store(self, entity: E) -> BoundID[E]:
        return bind(self.put(encode_entity(entity)), type(entity))

    def load(self, reference: EntityID, as_type: type | None = None) -> Any:
        if not isinstance(reference, EntityID):
            raise TypeError(f"load() takes a reference to an entity; got {reference!r:.200}.")
        if as_type is None and isinstance(reference, BoundID):
            as_type = reference.entity_type
        loaded = decode_entity(self.get(reference.raw), as_type)
        return loaded.with_entities(self) if isinstance(loaded, Array) else loaded


class EntityStorage(ABC):
    __slots__ = ()

    @property
    @abstractmethod
    def objects(self) -> Objects: ...

    async def store(self, entity: E) -> BoundID[E]:
        """Keep an entity or array, and return a reference to it."""
        return self.objects.store(entity)

    @overload
    async def load(self, reference: EntityID, as_type: type[E]) -> E: ...
    @overload
    async def load(self, reference: BoundID[E]) -> E: ...
    @overload
    async def load(self, reference: EntityID) -> Any: ...
    async def load(self, reference: EntityID, as_type: type | None = None) -> Any:
        """The entity or array behind a reference."""
        return self.objects.load(reference, as_type)
