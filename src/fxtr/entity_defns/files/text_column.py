"""A column of text cells: what type they have, and their values under a type."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import Any

from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.files import numbers
from fxtr.entity_defns.files.cells import text_reader
from fxtr.entity_defns.schema import (
    BOOL,
    BYTES,
    FLOAT,
    INT,
    STR,
    Nullable,
    Schema,
    non_null,
)
from fxtr.entity_defns.tabular.columns import BadCell

Cells = Sequence[str | None]
"""None is an empty cell. The empty string is text that is known to be empty."""


@dataclass
class NumberStyle:
    """How a file writes its numbers."""

    columns: Sequence[Cells]
    stated_mark: str | None
    has_semicolons: bool
    """Semicolons separate cells mostly where the comma is the decimal mark."""

    def mark(self, cells: Cells, schema: Schema) -> str | None:
        """A column's decimal mark, or None if both are likely."""
        mark = self.stated_mark or numbers.evident_mark(filter(None, cells))
        if mark or self.has_semicolons:
            return mark or self._mark_elsewhere
        # Elsewhere, 1,234 is a likely int and 1.234 a likely float, but not the other way round.
        unlikely = "." if schema == INT else ","
        return self._mark_elsewhere if any(unlikely in cell for cell in cells if cell) else "."

    @cached_property
    def _mark_elsewhere(self) -> str | None:
        filled = [list(filter(None, cells)) for cells in self.columns]
        numeric = [cells for cells in filled if all(map(numbers.looks_numeric, cells))]
        marks = set(map(numbers.evident_mark, numeric)) - {None}
        return marks.pop() if len(marks) == 1 else None


@dataclass
class TextColumn:
    cells: Cells
    style: NumberStyle
    is_key: bool

    @cached_property
    def _distinct(self) -> list[str | None]:
        """Columns repeat themselves, so each different cell is looked at once."""
        return list(dict.fromkeys(self.cells))

    def infer(self) -> Schema:
        stripped = map(str.strip, filter(None, self._distinct))
        texts = [text.replace("−", "-") for text in stripped if text]
        schema = self._schema_of(texts)
        return Nullable(schema) if len(texts) < len(self._distinct) and schema != STR else schema

    def _schema_of(self, texts: list[str]) -> Schema:
        if not texts:
            return STR
        if all(map(numbers.is_plain_int, texts)):
            return INT
        if all(text.lower() in ("true", "false") for text in texts):
            return BOOL
        style = self.style
        may_have_commas = style.stated_mark == "," or (
            style.has_semicolons and not style.stated_mark
        )
        if may_have_commas and style.mark(self.cells, FLOAT) != ".":
            if style.mark(self.cells, FLOAT) == "," and any("." in text for text in texts):
                return STR
            texts = [text.replace(",", ".") for text in texts]
        # Whole numbers too long for an int are IDs, even those that a float could hold.
        is_float = all(map(numbers.is_plain_float, texts))
        return FLOAT if is_float and not all(text.lstrip("-").isdigit() for text in texts) else STR

    def convert(self, schema: Schema) -> list[Any]:
        cells, inner = self.cells, non_null(schema)
        if self.is_key and None in cells:
            raise BadCell(cells.index(None), "the key is empty. Fill it in, or delete the row.")
        if inner == STR:
            return [cell or "" for cell in cells] if inner is schema else list(cells)
        mark = self.style.mark(cells, inner) if inner in (INT, FLOAT) else None
        read = text_reader(schema, mark)
        values: dict[Any, Any] = {"": b""} if inner == BYTES else {}
        if inner == FLOAT and mark == ".":
            values = numbers.python_floats(filter(None, self._distinct))
        try:
            for cell in filterfalse(values.__contains__, self._distinct):
                values[cell] = read(cell or "")
        except Misfit as misfit:
            raise BadCell(cells.index(cell), misfit) from None
        return list(map(values.__getitem__, cells))
