"""An array as a table for people: text for a terminal, and HTML for a notebook."""

import shutil
from typing import Any

from fxtr.core import text_tables
from fxtr.core.text_tables import GAP
from fxtr.core.wording import counted
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.flat import flat_rows, flat_schemas
from fxtr.entity_defns.display import cell_text
from fxtr.entity_defns.schema import FLOAT, INT, non_null

_SHOWN_ROWS = 40
_SHOWN_COLUMNS = 40
_NARROWEST_CELL = 24
_LINE_WIDTH = 120  # where there is no terminal to ask


def as_text(array: Array[Any]) -> str:
    """Fits the terminal: long cells are cut, and further columns follow below, beside the keys."""
    width = shutil.get_terminal_size((_LINE_WIDTH, 0)).columns
    rows = text_tables.fitted(_rows(array), width, _NARROWEST_CELL)
    is_number = [non_null(each) in (INT, FLOAT) for each in flat_schemas(array.type).values()]
    tables = (
        text_tables.text_table(
            [[row[column] for column in block] for row in rows],
            left=[at for at, column in enumerate(block) if not is_number[column]],
        )
        for block in _blocks(text_tables.column_widths(rows), len(array.type.dims), width)
    )
    return _caption(array, width) + "\n" + "\n\n".join(tables)


def as_html(array: Array[Any]) -> str:
    return text_tables.html_table(_caption(array, 500), _rows(array))


def _rows(array: Array[Any]) -> list[list[str]]:
    """The header and the rows to show, with ellipses for those left out."""
    count, half = len(array), _SHOWN_ROWS // 2
    is_long = count > _SHOWN_ROWS
    shown = flat_rows(array.take([*range(half), *range(count - half, count)]) if is_long else array)
    if is_long:
        shown.insert(half, ("…",) * len(shown[0]))
    header = tuple(flat_schemas(array.type))
    return [list(map(cell_text, row[:_SHOWN_COLUMNS])) for row in [header, *shown]]


def _blocks(widths: list[int], dims: int, line_width: int) -> list[list[int]]:
    """The columns of each table: the keys, and as many others as fit."""
    columns = list(range(len(widths)))
    blocks = [columns[: dims + 1]]
    for column in columns[dims + 1 :]:
        if sum(widths[each] + GAP for each in blocks[-1]) + widths[column] > line_width:
            blocks.append(columns[:dims])
        blocks[-1].append(column)
    return blocks


def _caption(array: Array[Any], width: int) -> str:
    size = counted(len(array), "row")
    if (count := len(flat_schemas(array.type))) > _SHOWN_COLUMNS:
        size += f", the first {_SHOWN_COLUMNS} of {count:,} columns"
    return f"{cell_text(str(array.type), max(width - len(size) - 3, _NARROWEST_CELL))} ({size})"
