"""Values as text for people."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from fxtr.core.entity_data import EntityID
from fxtr.core.wording import printable
from fxtr.entity_defns.array.flat import shown_order


def cell_text(value: Any, limit: int = 60) -> str:
    """One line of at most `limit` characters that is safe to print to a terminal."""
    text = value[: limit + 1] if isinstance(value, str) else _text(value, limit)
    text = printable(text, one_line=True)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _text(value: Any, limit: int) -> str:
    """At least the first `limit` characters of a value's text, without visiting all of it."""
    match value:
        case float():
            return repr(round(value, 4) if abs(value) >= 1 else float(f"{value:.4g}"))
        case str():
            return json.dumps(value[:limit], ensure_ascii=False)
        case bytes():
            return repr(value[:limit])
        case EntityID():
            return f"{str(value)[:15]}…"
        case Mapping():
            parts = (f"{name}: {_text(value[name], limit)}" for name in _names(value))
            return "{" + _joined(parts, limit) + "}"
        case list() | tuple():
            return "[" + _joined((_text(item, limit) for item in value), limit) + "]"
    return str(value)


def _names(mapping: Mapping[Any, Any]) -> Iterable[Any]:
    is_estimate = "low" in mapping and all(isinstance(name, str) for name in mapping)
    return shown_order(mapping) if is_estimate else mapping


def _joined(parts: Iterator[str], limit: int) -> str:
    text = "".join(islice(parts, 1))
    while len(text) <= limit and (part := next(parts, None)) is not None:
        text += f", {part}"
    return text
