"""The apostrophe that keeps a cell's text as it is.

It goes before text that a spreadsheet would run as a formula, and before blank text that would
otherwise read back as None or as an empty row.
"""

import re
from typing import Any

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.flat import flat_rows, flat_schemas
from fxtr.entity_defns.files.cells import to_text
from fxtr.entity_defns.schema import BYTES, STR, Nullable, non_null

# Text that already looks escaped is escaped again, so that every escape can be undone.
_BLANK = re.compile(r"'*+\s*+\Z")
_FORMULA_OR_BLANK = re.compile(
    r"'*+(?:[\t\r]|\s*+(?:\Z|(?!-[0-9]++(?:\.[0-9]++)?\Z)[-=+@＝＋－＠]))"
)


def escaped_rows(array: Array[Any], *, formulas: bool) -> tuple[list[list[Any]], bool]:
    """The header and the flat rows, and whether any cell has been escaped."""
    risky = (_FORMULA_OR_BLANK if formulas else _BLANK).match
    schemas = flat_schemas(array.type)
    rows = [list(row) for row in flat_rows(array)]
    header = [f"'{name}" if risky(name) else name for name in schemas]
    escaped = header != list(schemas)
    for index, schema in enumerate(schemas.values()):
        if non_null(schema) not in (STR, BYTES):
            continue
        may_be_empty = index >= len(array.type.dims) and not isinstance(schema, Nullable)
        for row in rows:
            if row[index] is not None:
                text = row[index] = to_text(row[index])
                if risky(text) and (text or not may_be_empty):
                    row[index], escaped = f"'{text}", True
    return [header, *rows], escaped


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_OR_BLANK.match(text) else text


def unescape_blank(text: str) -> str:
    return text[1:] if text.startswith("'") and _BLANK.match(text) else text
