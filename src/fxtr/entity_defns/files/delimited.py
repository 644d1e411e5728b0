"""CSV and TSV."""

import codecs
import csv
import io
import re
from pathlib import Path
from typing import Any

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.flat import flat_schemas
from fxtr.entity_defns.errors import ArrayError
from fxtr.entity_defns.files import escapes
from fxtr.entity_defns.files.cells import to_text
from fxtr.entity_defns.files.grid import HEADER_WINDOW, Grid
from fxtr.entity_defns.files.source import MAX_BYTES, Source, suffix_of
from fxtr.entity_defns.schema import BOOL, non_null
from fxtr.entity_defns.tabular import Table

_DELIMITERS = ",;\t|"
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?(?=[\r\n])')  # Excel's own first line
_SAMPLE = 1_000_000


def read(source: Source) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    text = source.text()
    hint = _SEPARATOR_HINT.match(text)
    text = text[hint.end() :] if hint else text
    delimiter = hint[1] if hint else _delimiter(text, source)
    # `write` marks a file that has escapes with a byte-order mark and a quoted header.
    with source.path.open("rb") as file:
        has_escapes = file.read(4) == codecs.BOM_UTF8 + b'"'
    is_spaced = _is_spaced(text, delimiter, source)
    if delimiter == "\t" and not text.startswith('"'):
        grid = _parse_tabs(text, is_spaced)
    else:
        grid = _parse(text, delimiter, skipinitialspace=is_spaced)
    grid.unescape = escapes.unescape if has_escapes else None
    return grid.table(source)


def _is_spaced(text: str, delimiter: str, source: Source) -> bool:
    """Whether the header is typed as "a, b, c", so that the space belongs to the separator."""
    sample = _sample(text, delimiter)
    if not sample.has_header(source):
        return False
    later_names = sample.rows[sample.header(source)][1:]
    return bool(later_names) and all(
        name.startswith(" ") and name not in source.request.wanted for name in later_names
    )


def _usual_delimiter(path: Path) -> str:
    return "\t" if suffix_of(path) == ".tsv" else ","


def _delimiter(text: str, source: Source) -> str:
    """The separator under which the header has the wanted names, or else lines up best."""

    def merit(delimiter: str) -> tuple[bool, bool, int, bool]:
        grid, wanted = _sample(text, delimiter), source.request.wanted
        if not grid.has_header(source):
            return False, False, 0, delimiter == _usual_delimiter(source.path)
        header, *rows = grid.rows[grid.header(source) :]
        has_names = bool(wanted) and grid.header_with(wanted) is not None
        lines_up = len(header) > 1 and all(len(row) == len(header) for row in rows)
        return has_names, lines_up, len(header), delimiter == _usual_delimiter(source.path)

    return max(_DELIMITERS, key=merit)


def _sample(text: str, delimiter: str) -> Grid:
    """The first rows, read leniently."""
    grid, lines = Grid([], []), io.StringIO(text[:_SAMPLE], newline="")
    reader, line = csv.reader(lines, delimiter=delimiter), 1
    for cells in reader:
        cut_short = len(text) > _SAMPLE and lines.tell() == _SAMPLE and grid.rows
        if cut_short or len(grid.rows) > 2 * HEADER_WINDOW:
            break
        grid.add(line, cells)
        line = reader.line_num + 1
    return grid


def _parse(text: str, delimiter: str, **dialect: Any) -> Grid:
    grid, line = Grid([], [], has_semicolons=delimiter == ";"), 1
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True, **dialect)
    try:
        for cells in reader:
            grid.add(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ArrayError(
            f'line {line} has a double quote out of place ({error}). Close it, or write "" for a '
            "quote inside quoted text."
        ) from None
    return grid


def _parse_tabs(text: str, is_spaced: bool) -> Grid:
    """TSV comes quoted like CSV, or plain, where a double quote is only text."""
    try:
        grid = _parse(text, "\t", skipinitialspace=is_spaced)
    except ArrayError:
        return _parse(text, "\t", quoting=csv.QUOTE_NONE)
    # Quotes that open in one row and close in another would hide the rows between them.
    for line, row in zip(grid.lines, grid.rows, strict=True) if '"' in text else ():
        first, *others = "\t".join(row).split("\n")
        if others and {part.count("\t") for part in (first, *others)} == {len(row) - 1} - {0}:
            raise ArrayError(
                f"the quoted cell on line {line} spans lines that each look like a row. "
                "Save the file as CSV or JSON Lines, where quotes have one meaning."
            )
    return grid


def write(array: Array[Any], path: Path) -> None:
    columns, escaped = escapes.escaped_columns(array, formulas=True)
    for cells, schema in zip(columns, flat_schemas(array.type).values(), strict=True):
        if non_null(schema) == BOOL:
            cells[1:] = [None if cell is None else to_text(cell) for cell in cells[1:]]
    delimiter = _usual_delimiter(path)
    # Quotes around everything tell `read` that a tab inside them starts no cell.
    has_tabs = delimiter == "\t" and any("\t" in str(cell) for cells in columns for cell in cells)
    quoting: Any = csv.QUOTE_ALL if escaped or has_tabs else csv.QUOTE_MINIMAL
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, quoting=quoting).writerows(zip(*columns, strict=True))
    text = buffer.getvalue()
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    path.write_bytes(text.encode("utf-8" if text.isascii() and not escaped else "utf-8-sig"))
