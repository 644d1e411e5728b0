"""Content IDs, and the places where the bytes behind them are found."""

import base64
import hashlib
import re
from collections.abc import Collection, Mapping
from typing import Any, Protocol

ID_PREFIX = bytes.fromhex("01711220")  # CIDv1, DAG-CBOR, SHA-256, 32 bytes
ID_LENGTH = 36

# The digest is a lookahead so that a chance prefix cannot swallow a real ID that follows it.
_ID_SHAPED = re.compile(re.escape(ID_PREFIX) + b"(?=(.{32}))", re.DOTALL)
_ID_TEXT = re.compile("bafyrei[a-h][a-z2-7]{51}")


class EntityID:
    """The ID of a stored value: the CID of its DAG-CBOR form."""

    __slots__ = ("_raw",)

    def __init__(self, raw: bytes) -> None:
        if not is_raw_id(raw):
            raise ValueError(
                f"An entity ID is {ID_LENGTH} bytes that start with hex {ID_PREFIX.hex()}. "
                "For its text form, use EntityID.parse(text)."
            )
        self._raw = raw

    @property
    def raw(self) -> bytes:
        return self._raw

    @staticmethod
    def parse(text: str) -> "EntityID":
        """Read the form that `str()` gives."""
        if not _ID_TEXT.fullmatch(text):
            raise ValueError(f"{text[:80]!r} is not an entity ID (59 characters, bafyrei…).")
        return EntityID(base64.b32decode(text[1:].upper() + "======"))

    def __str__(self) -> str:
        return "b" + base64.b32encode(self._raw).decode().rstrip("=").lower()

    def __repr__(self) -> str:
        return f"EntityID({self})"

    def __eq__(self, other: object) -> bool:
        return self._raw == other._raw if isinstance(other, EntityID) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._raw)

    def __reduce__(self) -> tuple[Any, ...]:
        return EntityID, (self._raw,)


class EntitySource(Protocol):
    """Somewhere that encoded entities can be read from."""

    def get_many(self, ids: Collection[bytes]) -> Mapping[bytes, bytes]:
        """The encoded entities by raw ID. Absent IDs are left out."""
        ...


def is_raw_id(raw: object) -> bool:
    return type(raw) is bytes and len(raw) == ID_LENGTH and raw.startswith(ID_PREFIX)


def content_id(data: bytes) -> bytes:
    """The raw ID of an encoded entity."""
    return ID_PREFIX + hashlib.sha256(data).digest()


def referenced_ids(data: bytes) -> set[bytes]:
    """Every run of `data` that is shaped like an ID: all real references, and perhaps more."""
    return {ID_PREFIX + digest for digest in _ID_SHAPED.findall(data)}
