"""Large cells and entities, which travel to each worker once however many calls read them."""

import itertools
from collections.abc import Callable
from typing import Any

SMALLEST_BYTES = 1 << 10  # smaller cells go with each call
_KEPT_BYTES = 1 << 28

Post = Callable[..., None]


class Cargo:
    """What a pool's workers may be holding. When it grows too large, they all start afresh."""

    def __init__(self, share: Callable[[bytes], Any]) -> None:
        self.generation = 0
        self.items: dict[bytes, tuple[int, Any, int]] = {}  # token, handle and size by key
        self._share = share
        self._tokens = itertools.count()
        self._bytes = self._largest = 0

    def add(self, key: bytes, data: bytes) -> None:
        """The key of a cell is the cell, and that of an entity is its ID."""
        self.items[key] = (next(self._tokens), self._share(data), len(data))
        self._bytes += len(data)
        self._largest = max(self._largest, len(data))

    def trim(self) -> None:
        if self._bytes > _KEPT_BYTES + 2 * self._largest:
            self.items.clear()
            self._bytes = self._largest = 0
            self.generation += 1


class Hold:
    """The launcher's record of the cargo that one worker has."""

    def __init__(self, cargo: Cargo, post: Post) -> None:
        self.sent_bytes = 0
        self._cargo = cargo
        self._post = post
        self._generation = cargo.generation
        self._tokens: set[int] = set()

    def open(self) -> None:
        """Call before loading for a message: tokens are good until the next time."""
        self._cargo.trim()
        if self._generation != self._cargo.generation:
            self._generation = self._cargo.generation
            self._tokens.clear()
            self._post("forget")

    def load_cell(self, cell: bytes) -> int:
        if cell not in self._cargo.items:
            self._cargo.add(cell, cell)
        return self._load(cell, None)

    def load_entities(
        self, ids: set[bytes], get_many: Callable[[Any], dict[bytes, bytes]]
    ) -> dict[bytes, int]:
        """Tokens by ID, for those that the job has."""
        items = self._cargo.items
        if missing := [raw for raw in ids if raw not in items]:
            for raw, data in get_many(missing).items():
                self._cargo.add(raw, data)
        return {raw: self._load(raw, raw) for raw in ids if raw in items}

    def _load(self, key: bytes, entity_id: bytes | None) -> int:
        token, handle, size = self._cargo.items[key]
        if token not in self._tokens:
            self._tokens.add(token)
            self.sent_bytes += size
            self._post("cargo", token, handle, entity_id)
        return token
