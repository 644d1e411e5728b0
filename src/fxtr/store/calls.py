"""The calls that a job has on record for one node."""

from collections.abc import Iterable
from typing import Self

from fxtr.store.records import ROW_BITS, ROW_MASK, Batch, Entries
from fxtr.store.store import Store


class RecordedCalls:
    """For each key, the number of the cache entry that the job last made or took."""

    def __init__(self, store: Store, numbers: dict[bytes, int]) -> None:
        self.numbers = numbers
        self.batches = store.cache.batches({n >> ROW_BITS for n in self.numbers.values()})
        self._cache = store.cache
        self._entries: dict[int, Entries] = {}

    @classmethod
    def of_node(cls, store: Store, job: str, node: str, first_attempt: int = 1) -> Self:
        numbers: dict[bytes, int] = {}
        for record in store.jobs.records(job, node, "calls", first_attempt):
            numbers.update(zip(record.keys, record.items, strict=True))
        return cls(store, numbers)

    def load(self, batches: Iterable[int]) -> None:
        """Read batches in bulk, ahead of locating many calls."""
        self._entries |= self._cache.entries(id for id in batches if id not in self._entries)

    def locate(self, number: int) -> tuple[Batch, Entries, int]:
        id = number >> ROW_BITS
        if id not in self._entries:
            self.load([id])
        return self.batches[id], self._entries[id], number & ROW_MASK
