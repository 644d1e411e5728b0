"""Excel workbooks. Cells are read as the text a CSV export would hold, so the same rules apply."""

import datetime
import re
import zipfile
from pathlib import Path
from typing import Any

import python_calamine as calamine

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.flat import flat_schemas
from fxtr.entity_defns.errors import ArrayError
from fxtr.entity_defns.files import escapes
from fxtr.entity_defns.files.cells import to_text
from fxtr.entity_defns.files.grid import Grid
from fxtr.entity_defns.files.source import Source, check_size
from fxtr.entity_defns.tabular import Table

MAX_CELLS = 100_000_000
"""A sheet is read as a dense rectangle, however few of its cells are filled."""

_OWN_SHEET = "fxtr"  # Only a sheet of this name holds escapes.
_MAX_ROWS, _MAX_COLUMNS, _MAX_TEXT = 1_048_576, 16_384, 32_767
_EXACT_INTS = 10**15  # Excel keeps 15 digits.
# XlsxWriter gets its _xHHHH_ escapes wrong where two would share an underscore.
_MISESCAPED = re.compile("_x[0-9A-Fa-f]{4}(?:_x[0-9A-Fa-f]{4}|[\x00-\x08\x0b-\x1f\ufffe\uffff])")
_LAST_CELL = re.compile(rb'<dimension ref="[A-Z]+[0-9]+:([A-Z]+)([0-9]+)"')


def read(source: Source) -> Table:
    try:
        _check_extent(source.path)
        with calamine.CalamineWorkbook.from_path(source.path) as book:
            visible = calamine.SheetVisibleEnum.Visible
            shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
            names = [name for name in book.sheet_names if name == source.table] or shown
            grids = {name: _grid(book, name) for name in names}
            all_names = book.sheet_names
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ArrayError(f"This is not a readable .xlsx workbook: {error}") from None
    filled = [name for name, grid in grids.items() if grid.rows] or names[:1]
    fitting = [
        name for name in filled if grids[name].header_with(source.request.wanted) is not None
    ]
    return grids[source.choose_table(all_names, fitting or filled, "sheet")].table(source)


def _check_extent(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(entry.file_size for entry in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as part:
                last = _LAST_CELL.search(part.read(4096))
            if last:
                width = sum((letter - 64) * 26**place for place, letter in enumerate(last[1][::-1]))
                if width * int(last[2]) > MAX_CELLS:
                    raise ArrayError(
                        f"A sheet reaches to {(last[1] + last[2]).decode()}, over {MAX_CELLS:,} "
                        "cells. Delete the rows and columns beyond the table."
                    )


def _grid(book: calamine.CalamineWorkbook, name: str) -> Grid:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    grid = Grid([], [], "row", unescape=escapes.unescape_blank if name == _OWN_SHEET else None)
    first_row = sheet.start[0] + 1 if sheet.start else 1
    rows: list[Any] = sheet.to_python(preserve_errors=True)
    for row, cells in enumerate(rows, first_row):
        grid.add(row, list(map(_text, cells)))
    return grid


def _text(cell: Any) -> str:
    match cell:
        case str():
            return cell
        case float() if cell.is_integer() and abs(cell) < _EXACT_INTS:
            return str(int(cell))
        case datetime.datetime() if cell.time() == datetime.time():
            return str(cell.date())
        case calamine.CellError():
            return cell.value
    return to_text(cell)


class _Exact(float):
    """XlsxWriter formats numbers to 16 digits, and some floats need 17."""

    def __format__(self, specification: str) -> str:
        return repr(float(self))


def write(array: Array[Any], path: Path) -> None:
    import xlsxwriter

    if len(array) >= _MAX_ROWS or len(flat_schemas(array.type)) > _MAX_COLUMNS:
        raise ArrayError(
            f"A sheet holds {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns. Use .parquet or .csv."
        )
    columns, _ = escapes.escaped_columns(array, formulas=False)
    book = xlsxwriter.Workbook(path, {"in_memory": True})
    sheet = book.add_worksheet(_OWN_SHEET)
    sheet.freeze_panes(1, 0)
    for row, cells in enumerate(zip(*columns, strict=True)):
        for column, cell in enumerate(cells):
            if isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < _EXACT_INTS):
                sheet.write_number(row, column, _Exact(cell) if isinstance(cell, float) else cell)
            elif cell is not None:
                # Never `write`, which would take text that starts with = for a formula.
                sheet.write_string(row, column, _storable(to_text(cell), row, columns[column][0]))
    book.close()


def _storable(text: str, row: int, column: str) -> str:
    where = f"Row {row + 1}, column {column!r}"
    if len(text.encode("utf-16-le")) > 2 * _MAX_TEXT:
        raise ArrayError(f"{where} is over a cell's {_MAX_TEXT:,} characters. Use .csv or .jsonl.")
    if _MISESCAPED.search(text):
        raise ArrayError(f"{where} would not survive a workbook's escapes. Use .csv or .jsonl.")
    return text
