"""An array as a table for people: text for a terminal, and HTML for a notebook."""

import html
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from operator import add
from typing import Any

from rich.cells import cell_len, set_cell_size

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.flat import flat_rows, flat_schemas
from fxtr.entity_defns.display import cell_text
from fxtr.entity_defns.schema import FLOAT, INT, non_null

_SHOWN_ROWS = 40
_SHOWN_COLUMNS = 40
_WIDEST_CELL, _NARROWEST_CELL = 60, 24
_LINE_WIDTH = 120  # where there is no terminal to ask


@dataclass(frozen=True)
class _Column:
    cells: list[str]
    """The name, then the rows that are shown."""
    is_numeric: bool

    def padded(self, limit: int) -> list[str]:
        """The cells, cut to `limit` places of a terminal, and all equally wide."""
        width = min(limit, max(map(cell_len, self.cells)))
        cells = [_cut(cell, width) for cell in self.cells]
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        return list(map(add, gaps, cells) if self.is_numeric else map(add, cells, gaps))


def _cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def _columns(array: Array[Any]) -> list[_Column]:
    """The columns to show, with ellipses for the rows left out."""
    count, half = len(array), _SHOWN_ROWS // 2
    is_long = count > _SHOWN_ROWS
    rows = flat_rows(array.take([*range(half), *range(count - half, count)]) if is_long else array)
    columns = []
    for index, (name, schema) in enumerate(
        islice(flat_schemas(array.type).items(), _SHOWN_COLUMNS)
    ):
        cells = [cell_text(row[index], _WIDEST_CELL) for row in rows]
        if is_long:
            cells.insert(half, "…")
        columns.append(_Column([cell_text(name), *cells], non_null(schema) in (INT, FLOAT)))
    return columns


def _caption(array: Array[Any], width: int) -> str:
    size = f"{len(array):,} row{'s' * (len(array) != 1)}"
    if (count := len(flat_schemas(array.type))) > _SHOWN_COLUMNS:
        size += f", the first {_SHOWN_COLUMNS} of {count:,} columns"
    return f"{cell_text(str(array.type), max(width - len(size) - 3, _NARROWEST_CELL))} ({size})"


def text_table(array: Array[Any]) -> str:
    """Fits the terminal: long cells are cut, and further columns follow below, beside the keys."""
    width = shutil.get_terminal_size((_LINE_WIDTH, 0)).columns
    columns = _columns(array)
    natural = [max(map(cell_len, column.cells)) for column in columns]
    limits = range(_WIDEST_CELL, _NARROWEST_CELL, -1)
    fitting = (n for n in limits if sum(min(n, each) + 2 for each in natural) - 2 <= width)
    limit = next(fitting, _NARROWEST_CELL)
    padded = [column.padded(limit) for column in columns]

    keys, values = padded[: len(array.type.dims)], padded[len(array.type.dims) :]
    blocks = [keys + values[:1]]
    for column in values[1:]:
        if sum(cell_len(each[0]) + 2 for each in blocks[-1]) + cell_len(column[0]) > width:
            blocks.append(keys.copy())
        blocks[-1].append(column)
    tables = ("\n".join("  ".join(row).rstrip() for row in zip(*b, strict=True)) for b in blocks)
    return _caption(array, width) + "\n" + "\n\n".join(tables)


def html_table(array: Array[Any]) -> str:
    def line(cells: Iterable[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = list(zip(*(column.cells for column in _columns(array)), strict=True))
    # The classes keep Jupyter from typesetting the text between two dollar signs.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>{html.escape(_caption(array, 500))}</caption>"
        f"<thead>{''.join(line(row, 'th') for row in rows[:1])}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows[1:])}</tbody></table>"
    )
