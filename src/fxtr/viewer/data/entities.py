"""Entities as data, read without their classes."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from fxtr.core.entity_data import EntitySource
from fxtr.entity_defns.codec import decode_data

_AT_ONCE = 1000


def read_entities(source: EntitySource, ids: Iterable[bytes]) -> Iterator[tuple[bytes, Any]]:
    """Each entity that the source has, with its ID."""
    return ((raw, decode_data(encoded)) for raw, encoded in _encoded(source, ids))


def mentioning(source: EntitySource, ids: Iterable[bytes], lowered: str) -> list[bytes]:
    """Those of the entities in which some text holds this lower-case text."""
    # Text is encoded as it is, so most entities are ruled out without being decoded.
    sign = lowered.encode() if lowered.isascii() else b""
    return [
        raw
        for raw, encoded in _encoded(source, ids)
        if sign in encoded.lower() and _mentions(decode_data(encoded), lowered)
    ]


def short_tag(tag: str) -> str:
    """The class's name in a tag such as "study.Verdict.v1"."""
    parts = [part for part in tag.split(".") if not (part[:1] == "v" and part[1:].isdigit())]
    return parts[-1] if parts else tag


def _encoded(source: EntitySource, ids: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    remaining = iter(ids)
    while chunk := list(islice(remaining, _AT_ONCE)):
        yield from source.get_many(chunk).items()


def _mentions(data: Any, lowered: str) -> bool:
    if isinstance(data, dict):
        return any(_mentions(part, lowered) for name, part in data.items() if name != "$type")
    if isinstance(data, list):
        return any(_mentions(item, lowered) for item in data)
    return isinstance(data, str) and lowered in data.lower()
