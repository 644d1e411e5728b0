"""A bounded cache that threads share."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")

MAX_BYTES = 1 << 30
PATIENCE = 40  # what keeps changing is computed again after this many times its cost
_ENTRY_BYTES, _ITEM_BYTES = 4096, 64
_OUTDATED = object()


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    version: Hashable = _OUTDATED
    value: Any = None
    size: int = 0
    good_until: float = 0.0


class Cache:
    """Drops what was used longest ago. A value's size is its `nbytes`, or its length if text."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self.size = 0
        self._max_bytes = max_bytes
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._lock = threading.Lock()

    def get(
        self,
        key: Hashable,
        compute: Callable[[], T],
        version: Hashable = None,
        *,
        changing: bool = False,
    ) -> T:
        """The value for this version, computed once however many threads ask.

        While its source is `changing`, a recent value of another version will do. That bounds
        the share of a processor that following a running job can take.
        """
        with self._lock:
            if key not in self._entries:
                self._entries[key] = _Entry()
                self._resize(key, self._entries[key], 0)
            self._entries.move_to_end(key)
            entry = self._entries[key]
        with entry.lock:
            now = time.monotonic()
            if entry.version != version and not (changing and now < entry.good_until):
                entry.value, entry.version = compute(), version
                entry.good_until = now + PATIENCE * (time.monotonic() - now) * changing
                with self._lock:
                    self._resize(key, entry, _size(entry.value))
            value: T = entry.value
            return value

    def outdate(self, key: Hashable) -> None:
        with self._lock:
            if key in self._entries:
                self._entries[key].version = _OUTDATED

    def _resize(self, key: Hashable, entry: _Entry, size: int) -> None:
        if self._entries.get(key) is not entry:
            return
        self.size += size + _ENTRY_BYTES - entry.size
        entry.size = size + _ENTRY_BYTES
        self._entries.move_to_end(key)
        while self.size > self._max_bytes and len(self._entries) > 1:
            self.size -= self._entries.popitem(last=False)[1].size


def _size(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_size, value)) + _ITEM_BYTES * len(value)
    if isinstance(value, str):
        return len(value)
    return int(getattr(getattr(value, "table", value), "nbytes", 0))
