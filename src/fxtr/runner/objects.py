"""A running job's view of the stored entities."""

from collections.abc import Collection
from typing import Any

from fxtr.core.entity_data import EntityID, content_id
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.codec import encode_entity
from fxtr.experiment.storage import Objects
from fxtr.runner.journal import Journal

_RECENT_BYTES = 1 << 24


class JobObjects(Objects):
    """Writes through the journal, and remembers a bounded amount of what passed by lately."""

    def __init__(self, stored: Objects, journal: Journal, saved_arrays: Collection[bytes]) -> None:
        self._stored = stored
        self._journal = journal
        self._saved_arrays = set(saved_arrays)
        self._lent: dict[bytes, Array[Any]] = {}
        self._recent: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}
        self._recent_bytes = 0

    def put(self, data: bytes) -> bytes:
        raw = content_id(data)
        self._journal.add_object(raw, data)
        self._remember(raw, data)
        return raw

    def get(self, raw: bytes) -> bytes:
        data = self._in_memory(raw)
        if data is None:
            data = super().get(raw)
            self._remember(raw, data)
        return data

    def get_many(self, ids: Collection[bytes]) -> dict[bytes, bytes]:
        found = {raw: data for raw in ids if (data := self._in_memory(raw))}
        return found | self._stored.get_many([raw for raw in ids if raw not in found])

    def load(self, reference: EntityID, as_type: type | None = None) -> Any:
        if as_type is None and isinstance(reference, EntityID) and reference.raw in self._lent:
            return self._lent[reference.raw]
        return super().load(reference, as_type)

    def lend(self, array: Array[Any]) -> bytes:
        """Make an array loadable for the length of the job, without saving it."""
        raw = array.entity_id.raw
        self._lent[raw] = array.with_entities(self)
        return raw

    def save(self, array: Array[Any]) -> bytes:
        raw = array.entity_id.raw
        if raw not in self._saved_arrays:
            self._saved_arrays.add(raw)
            self._journal.add_object(raw, encode_entity(array))
        return raw

    def _in_memory(self, raw: bytes) -> bytes | None:
        data = self._recent.get(raw) or self._older.get(raw) or self._journal.objects.get(raw)
        if data is None and raw in self._lent:
            return encode_entity(self._lent[raw])
        return data

    def _remember(self, raw: bytes, data: bytes) -> None:
        self._recent[raw] = data
        self._recent_bytes += len(data)
        if self._recent_bytes > _RECENT_BYTES:
            self._older, self._recent, self._recent_bytes = self._recent, {}, 0
