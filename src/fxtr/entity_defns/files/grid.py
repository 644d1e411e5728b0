"""From the rows of a CSV file or a sheet to named columns: find the header, and lose no row."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeAlias

from fxtr.core.wording import counted
from fxtr.entity_defns.errors import ArrayError
from fxtr.entity_defns.files.numbers import looks_numeric
from fxtr.entity_defns.files.source import Source
from fxtr.entity_defns.files.text_column import Cells, NumberStyle, TextColumn
from fxtr.entity_defns.tabular import Table
from fxtr.entity_defns.tabular.request import matching_names

HEADER_WINDOW = 30
"""How many rows that are not empty are searched for the header."""

_NAME = re.compile(r"[^\W\d][^\n;,\t?!]{0,59}")
_TOTAL = re.compile("(Grand )?(Totals?|TOTALS?|Sum|SUM):?")


Row: TypeAlias = tuple[str, ...]


@dataclass
class Grid:
    """The rows that are not empty, with the line (or row of the sheet) on which each starts."""

    rows: list[Row]
    lines: list[int]
    noun: str = "line"
    has_semicolons: bool = False
    unescape: Callable[[str], str] | None = None
    """Undoes the escapes of `Array.write`, in a file that it wrote."""

    def add(self, line: int, cells: list[str]) -> None:
        if any(map(str.strip, cells)):
            self.rows.append(tuple(cells))  # The garbage collector soon stops visiting tuples.
            self.lines.append(line)

    def names(self, index: int) -> list[str]:
        return list(map(self.unescape or str, self.rows[index]))

    def header_with(self, wanted: Collection[str]) -> int | None:
        """The first row that names every one of the columns."""
        for index in range(min(len(self.rows), HEADER_WINDOW)):
            names = set(self.names(index))
            if all(matching_names(name, names) for name in wanted):
                return index
        return None

    def has_header(self, source: Source) -> bool:
        return bool(self.rows) and source.header_line in (None, *self.lines)

    def header(self, source: Source) -> int:
        if source.header_line is not None:
            if not self.has_header(source):
                raise ArrayError(f"There are no column names on {self.noun} {source.header_line}.")
            return self.lines.index(source.header_line)
        found = self.header_with(source.request.wanted) if source.request.wanted else None
        return self._after_titles() if found is None else found

    def _after_titles(self) -> int:
        """Rows of one cell are titles only if what follows is plainly a header and its rows."""
        rows = self.rows[:HEADER_WINDOW]
        index = next((at for at, row in enumerate(rows) if not _is_title(row)), 0)
        if index and _is_hashed_header(rows[index - 1], len(rows[index])):
            return index - 1
        names = _filled(rows[index])
        width, below = len(rows[index]), rows[index + 1 :]
        is_header = all(map(_NAME.fullmatch, names)) and {len(row) for row in below} == {width}
        # A lone word above two columns may as well head one column of text with commas in it.
        lone_word = index == 1 and rows[0][0].isidentifier() and width == 2
        in_doubt = lone_word and not all(any(map(looks_numeric, row)) for row in below)
        return index if is_header and not in_doubt else 0

    def table(self, source: Source) -> Table:
        if not self.rows:
            raise ArrayError("The file is empty.")
        at = self.header(source)
        names, rows, lines = self.names(at), self.rows[at + 1 :], self.lines[at + 1 :]
        if source.header_line is None:
            self._check_for_doubt(at, names_known=bool(source.request.wanted))
        if not rows and source.request.dims == ():
            rows, lines = [("",) * len(names)], [self.lines[at] + 1]  # A scalar that is None.
        self._check_widths(at, rows, lines)
        columns = [self._cells(rows, index) for index in range(_used_width(names, rows))]
        style = NumberStyle(columns, source.decimal, self.has_semicolons)
        named: dict[str, TextColumn] = {}
        for index, (name, cells) in enumerate(zip(names, columns, strict=False)):
            if not name.strip() and name not in source.request.wanted:
                if not any(cell and cell.strip() for cell in cells):
                    continue
                name = f"column_{index + 1}"
            if name in named:
                raise ArrayError(f"{self._at(at)}: two columns are named {name!r}. Rename one.")
            named[name] = TextColumn(cells, style, source.request.is_key(name))
        return Table(named, len(rows), lambda position: f"{self.noun} {lines[position]}")

    def _cells(self, rows: list[Row], index: int) -> Cells:
        if self.unescape is None:
            return [row[index] or None for row in rows]
        return [self.unescape(row[index]) if row[index] else None for row in rows]

    def _at(self, index: int) -> str:
        return f"{self.noun} {self.lines[index]}"

    def _check_for_doubt(self, at: int, names_known: bool) -> None:
        """Refuse a row that may be data but would be left out, or the other way round."""
        header, last = self.rows[at], self.rows[-1]
        names = _filled(header)
        above = [i for i in range(at) if not _is_title(self.rows[i])]
        if full := [i for i in above if len(_filled(self.rows[i])) >= len(names)]:
            doubt = f"{self._at(full[0])} looks like data, but is above the header. Move it"
        elif not names_known and looks_numeric(names[0]):
            doubt = f"{self._at(at)} starts with a number, so it may be data. Add a header"
        elif not names_known and _groups_columns(self.rows[at : at + 3]):
            doubt = f"{self._at(at)} seems to group the names on {self._at(at + 1)}. Delete it"
        elif len(names) > 1 and header in self.rows[at + 1 :]:
            doubt = f"{self._at(self.rows.index(header, at + 1))} repeats the header. Delete it"
        elif _TOTAL.fullmatch(_filled(last)[0]) and len(_filled(last)) < len(names):
            doubt = f"{self._at(-1)} looks like a row of totals. Delete it"
        else:
            return
        raise ArrayError(
            f"{doubt}, or pass header_line={self.lines[at]} to read all that is below that "
            f"{self.noun} as data."
        )

    def _check_widths(self, at: int, rows: list[Row], lines: list[int]) -> None:
        """Every row has the header's cells. Only a separator that ends every row is forgiven."""
        header = self.rows[at]
        widths = set(map(len, rows))
        if widths <= {len(header)}:
            return
        if len(widths) == 1:
            width = min(len(header), *widths)
            if not any(cell.strip() for row in [header, *rows] for cell in row[width:]):
                return
        line, row = next(
            pair for pair in zip(lines, rows, strict=True) if len(pair[1]) != len(header)
        )
        raise ArrayError(
            f"{self.noun} {line} has {counted(len(row), 'cell')}, but the header on "
            f"{self._at(at)} has {len(header)}. Put text that holds a separator in double quotes, "
            "add missing cells, or pass header_line= if that is not the header."
        )


def _filled(row: Row) -> list[str]:
    return [cell for cell in map(str.strip, row) if cell]


def _is_title(row: Row) -> bool:
    return row[0].startswith("#") or not any(map(str.strip, row[1:]))


def _is_hashed_header(row: Row, width: int) -> bool:
    """Whether a row that starts like a comment names the columns, as `#,question` does."""
    return len(row) == width and all(map(_NAME.fullmatch, row[1:]))


def _groups_columns(rows: list[Row]) -> bool:
    """Whether a row with gaps stands above a full row of names, and that above numbers."""
    if len(rows) < 3:
        return False
    groups, names, data = rows
    return "" in groups[1:] and all(map(_NAME.fullmatch, names)) and any(map(looks_numeric, data))


def _used_width(names: list[str], rows: list[Row]) -> int:
    return min(len(names), len(rows[0])) if rows else len(names)
