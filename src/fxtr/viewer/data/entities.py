"""Entities as data, read without their classes."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from fxtr.core.entity_data import EntitySource
from fxtr.entity_defns.codec import decode_data

_AT_ONCE = 1000


def read_entities(source: EntitySource, ids: Iterable[bytes]) -> Iterator[tuple[bytes, Any]]:
    """Each entity that the source has, with its ID."""
    remaining = iter(ids)
    while chunk := list(islice(remaining, _AT_ONCE)):
        for raw, data in source.get_many(chunk).items():
            yield raw, decode_data(data)


def mentions(data: Any, lowered: str) -> bool:
    """Whether any text in an entity holds this lower-case text."""
    if isinstance(data, dict):
        return any(mentions(part, lowered) for name, part in data.items() if name != "$type")
    if isinstance(data, list):
        return any(mentions(item, lowered) for item in data)
    return isinstance(data, str) and lowered in data.lower()


def short_tag(tag: str) -> str:
    """The class's name in a tag such as "study.Verdict.v1"."""
    parts = [part for part in tag.split(".") if not (part[:1] == "v" and part[1:].isdigit())]
    return parts[-1] if parts else tag
