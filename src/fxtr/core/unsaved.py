"""The entities that `fxtr.ref` has named in this process, which any later job may have to store."""

import mmap
import tempfile
import threading
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress

from fxtr.core.entity_data import content_id, referenced_ids

MEMORY_BYTES = 1 << 26


class Unsaved(Mapping[bytes, bytes]):
    """Encoded entities by raw ID. None can be forgotten, so all but the latest go to disk."""

    def __init__(self) -> None:
        self._data: dict[bytes, bytes | memoryview] = {}
        self._in_memory: dict[bytes, bytes] = {}
        self._bytes_in_memory = 0
        self._adding = threading.Lock()

    def add(self, data: bytes) -> bytes:
        raw = content_id(data)
        with self._adding:
            if raw not in self._data:
                if self._bytes_in_memory > MEMORY_BYTES:
                    self._move_to_disk()
                self._data[raw] = self._in_memory[raw] = data
                self._bytes_in_memory += len(data)
        return raw

    def named_in(self, texts: Iterable[bytes], known: Container[bytes]) -> dict[bytes, bytes]:
        """Those that `texts` refer to, at any depth, apart from the `known` ones."""
        found: dict[bytes, bytes] = {}
        unread = list(texts) if self._data else []
        while unread:
            for raw in referenced_ids(unread.pop()):
                if raw in self._data and raw not in found and raw not in known:
                    found[raw] = self[raw]
                    unread.append(found[raw])
        return found

    def __getitem__(self, raw: bytes) -> bytes:
        return bytes(self._data[raw])

    def __contains__(self, raw: object) -> bool:
        return raw in self._data

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def _move_to_disk(self) -> None:
        """Each file is written once, so a forked child can share it."""
        moving, self._in_memory, self._bytes_in_memory = self._in_memory, {}, 0
        # With no room on disk they stay in memory, rather than fail a call that was paid for.
        with suppress(OSError), tempfile.TemporaryFile() as file:
            file.writelines(moving.values())
            file.flush()
            rest = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            for raw, data in moving.items():
                self._data[raw], rest = rest[: len(data)], rest[len(data) :]


UNSAVED = Unsaved()
