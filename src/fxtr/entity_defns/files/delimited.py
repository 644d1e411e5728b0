"""CSV and TSV."""

import codecs
import csv
import io
import re
from pathlib import Path
from typing import Any

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.errors import ArrayError
from fxtr.entity_defns.files import escapes
from fxtr.entity_defns.files.cells import to_text
from fxtr.entity_defns.files.grid import HEADER_WINDOW, Grid
from fxtr.entity_defns.files.source import MAX_BYTES, Source, suffix_of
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
    try:
        grid = _parse(text, delimiter, skipinitialspace=_is_spaced(text, delimiter, source))
    except ArrayError:
        if delimiter != "\t" or text.startswith('"'):
            raise
        grid = _parse(text, delimiter, quoting=csv.QUOTE_NONE)  # In plain TSV, quotes are text.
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


def write(array: Array[Any], path: Path) -> None:
    rows, escaped = escapes.escaped_rows(array, formulas=True)
    texts = [["" if cell is None else to_text(cell) for cell in row] for row in rows]
    buffer = io.StringIO()
    quoting: Any = csv.QUOTE_ALL if escaped else csv.QUOTE_MINIMAL
    csv.writer(buffer, delimiter=_usual_delimiter(path), quoting=quoting).writerows(texts)
    text = buffer.getvalue()
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    path.write_bytes(text.encode("utf-8" if text.isascii() and not escaped else "utf-8-sig"))
