"""Arrays and their values as text for people."""

import html
import json
import re
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.array.flat import flat_columns, flat_rows, flat_schemas
from fxtr.entity_defns.schema import FLOAT, INT, non_null

if TYPE_CHECKING:
    from fxtr.entity_defns.array import Array

__all__ = ["cell_text", "flat_columns", "html_table", "text_table"]

_SHOWN_ROWS = 40
# Controls, line separators, direction overrides and lone surrogates.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def cell_text(value: Any, limit: int = 60) -> str:
    """One line of at most `limit` characters that is safe to print to a terminal."""
    text = value[: limit + 1] if isinstance(value, str) else _text(value, limit)
    text = _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)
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
            parts = (f"{name}: {_text(part, limit)}" for name, part in value.items())
            return "{" + _joined(parts, limit) + "}"
        case list() | tuple():
            return "[" + _joined((_text(item, limit) for item in value), limit) + "]"
    return str(value)


def _joined(parts: Any, limit: int) -> str:
    text = "".join(islice(parts, 1))
    while len(text) <= limit and (part := next(parts, None)) is not None:
        text += f", {part}"
    return text


def _grid(array: "Array[Any]") -> list[list[str]]:
    """The header and the rows to show, with a row of ellipses for those left out."""
    count, half = len(array), _SHOWN_ROWS // 2
    shown = (
        array if count <= _SHOWN_ROWS else array.take([*range(half), *range(count - half, count)])
    )
    header = list(flat_schemas(array.type))
    grid = [[cell_text(cell) for cell in row] for row in [header, *flat_rows(shown)]]
    if shown is not array:
        grid.insert(half + 1, ["…"] * len(header))
    return grid


def _caption(array: "Array[Any]") -> str:
    count = f"{len(array):,} row{'s' * (len(array) != 1)}"
    return f"{cell_text(str(array.type), 500)} ({count})"


def text_table(array: "Array[Any]") -> str:
    grid = _grid(array)
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    numeric = [non_null(schema) in (INT, FLOAT) for schema in flat_schemas(array.type).values()]
    lines = [
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in grid
    ]
    return "\n".join([_caption(array), *lines])


def html_table(array: "Array[Any]") -> str:
    def line(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    header, *rows = _grid(array)
    # The classes keep Jupyter from typesetting the text between two dollar signs.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>{html.escape(_caption(array))}</caption><thead>{line(header, 'th')}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"
    )
