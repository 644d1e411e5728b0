"""The apostrophe that keeps a cell's text as it is.

It goes before text that a spreadsheet would run as a formula, and before blank text that would
otherwise read back as None or as an empty row.
"""

import re
from typing import Any

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.flat import flat_schemas, flat_values
from fxtr.entity_defns.files.cells import to_text
from fxtr.entity_defns.schema import BOOL, BYTES, FLOAT, INT, STR, non_null

# Text that already looks escaped is escaped again, so that every escape can be undone.
_BLANK = re.compile(r"'*+\s*+\Z")
_FORMULA_OR_BLANK = re.compile(
    r"'*+(?:[\t\r]|\s*+(?:\Z|(?!-[0-9]++(?:\.[0-9]++)?\Z)[-=+@＝＋－＠]))"
)


def escaped_columns(array: Array[Any], *, formulas: bool) -> tuple[list[list[Any]], bool]:
    """The flat columns, each led by its name, and whether any cell has been escaped.

    A cell is None, a number, a bool or text.
    """
    risky = (_FORMULA_OR_BLANK if formulas else _BLANK).match
    schemas = flat_schemas(array.type)
    columns, escaped = flat_values(array), False
    for index, (name, schema) in enumerate(schemas.items()):
        cells, inner = columns[index], non_null(schema)
        if inner not in (INT, FLOAT, BOOL, STR):
            cells = [None if cell is None else to_text(cell) for cell in cells]
        if inner in (STR, BYTES):
            escapes = {text: f"'{text}" for text in set(cells) if text is not None and risky(text)}
            if index >= len(array.type.dims) and inner is schema:
                escapes.pop("", None)  # Here an empty cell can mean nothing else.
            if escapes:
                cells, escaped = list(map(escapes.get, cells, cells)), True
        if risky(name):
            name, escaped = f"'{name}", True
        columns[index] = [name, *cells]
    return columns, escaped


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_OR_BLANK.match(text) else text


def unescape_blank(text: str) -> str:
    return text[1:] if text.startswith("'") and _BLANK.match(text) else text
