"""What readers type to filter a column, and the rows that it picks."""

import json
import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fxtr.project.columns import Mask
from fxtr.viewer.errors import BadRequest

_COMPARISON = re.compile(r"(<=|>=|!=|<|>|=)?\s*(.+)", re.DOTALL)
_OPERATORS = {
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    "=": "equal",
    "!=": "not_equal",
}
_WORDS = ("null", "!null")
_INT_LIMIT = 1 << 63


def spell_key(key: int | str) -> str:
    """A key as a filter. Text that a form would alter or misread goes in JSON quotes."""
    if isinstance(key, int):
        return str(key)
    is_plain = key and key == key.strip() and key.isprintable() and not key.startswith('"')
    return key if is_plain and key not in _WORDS else json.dumps(key)


def read_key(text: str) -> str:
    if text.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(text)).encode().decode()
    return text


def as_mask(flags: pa.Array) -> Mask:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def any_leaf(column: pa.Array, test: Callable[[pa.Array], Mask]) -> Mask:
    """For each row, whether a value at any depth of its lists and structs passes the test."""
    found = np.zeros(len(column), np.bool_)
    if pa.types.is_struct(column.type):
        for field in column.flatten():
            found |= any_leaf(field, test)
    elif pa.types.is_large_list(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        owners = np.repeat(np.arange(len(column)), lengths)
        found[owners[any_leaf(column.flatten(), test)]] = True
    else:
        found = test(column)
    return found


def presence(column: pa.Array, text: str) -> Mask | None:
    """The rows that `null` or `!null` picks, or None for any other text."""
    if text not in _WORDS:
        return None
    return as_mask(column.is_null() if text == "null" else column.is_valid())


def truth(column: pa.Array, text: str) -> Mask:
    if text.lower() not in ("true", "false"):
        raise BadRequest(f"{text!r} is not true, false or null.")
    return as_mask(pc.equal(column, text.lower() == "true"))


def comparison(column: pa.Array, text: str) -> Mask:
    """Numbers that meet `3`, `>= 0.5` or `1..5`."""
    low, dots, high = text.partition("..")
    if dots:
        return _compare(column, ">=", low, text) & _compare(column, "<=", high, text)
    found = _COMPARISON.fullmatch(text)
    assert found is not None
    return _compare(column, found[1] or "=", found[2], text)


def _compare(column: pa.Array, operator: str, spelling: str, whole: str) -> Mask:
    try:
        number: float = float(spelling)
    except ValueError:
        raise BadRequest(f"{whole!r} is not a number, or a test such as <0.5 or 1..5.") from None
    if pa.types.is_integer(column.type):
        with suppress(ValueError):
            number = int(spelling) if abs(int(spelling)) < _INT_LIMIT else number
    if isinstance(number, float):
        column = column.cast(pa.float64(), safe=False)
    return as_mask(pc.call_function(_OPERATORS[operator], [column, pa.scalar(number)]))
