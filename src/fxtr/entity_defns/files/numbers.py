"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from decimal import Decimal

from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.primitives import check_float, check_int

_OTHER_MARK = {".": ",", ",": "."}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "−": "-", **dict.fromkeys(f"{other} \u00a0\u202f'’")})
    for mark, other in _OTHER_MARK.items()
}
_NUMBER = {
    mark: re.compile(
        r"[-+−]?(?=[.,]?[0-9])"
        rf"(?:[1-9][0-9]{{0,2}}(?:[{other} \u00a0\u202f'’][0-9]{{3}})+|[0-9]*)"
        rf"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]{{1,3}})?"
    )
    for mark, other in _OTHER_MARK.items()
}
_PLAIN_INT = re.compile("0|-?[1-9][0-9]{0,18}")
_PYTHON_FLOAT = re.compile(r"-?[0-9]{1,100}+(?:\.[0-9]++)?(?:[eE][-+]?[0-9]{1,2})?")  # and finite
# No zero that float() would drop, and no bare exponent, which could be a hex ID such as 12e3.
_PLAIN_FLOAT = re.compile(
    r"-?(?:0|[1-9][0-9]*)(?:\.(?:0|[0-9]*[1-9])(?:[eE][-+]?[0-9]{1,3})?|[eE][-+][0-9]{1,3})?"
)


def is_plain_int(text: str) -> bool:
    """Whether an int says all that the text does: `7`, but not `007` or `+7`."""
    return bool(_PLAIN_INT.fullmatch(text)) and (len(text) < 19 or -(2**63) <= int(text) < 2**63)


def is_plain_float(text: str) -> bool:
    """Whether a float says all that the text does: `1.1`, but not `1.10` or twenty digits."""
    if not _PLAIN_FLOAT.fullmatch(text):
        return False
    if len(text) <= 15 and "e" not in text.lower():  # A float keeps any 15 digits.
        return True
    shortest = repr(float(text))
    return shortest == text or Decimal(shortest) == Decimal(text)


def looks_numeric(text: str) -> bool:
    return any(pattern.fullmatch(text.strip()) for pattern in _NUMBER.values())


def evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that the first telling number in `cells` shows: `0,5` tells, `1,234` not."""
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell.strip())]
            if len(marks) == 1:
                return marks[0]
    return None


def parse_float(mark: str | None, text: str) -> float:
    """`mark` is the decimal mark, or None if it is not known."""
    return check_float(float(_normalized(text, mark, "float")))


def python_floats(texts: Iterable[str]) -> dict[str, float]:
    """The values of those texts that need no closer look, where the decimal mark is a point."""
    readable = list(filter(_PYTHON_FLOAT.fullmatch, texts))
    return dict(zip(readable, map(float, readable), strict=True))


def parse_int(mark: str | None, text: str) -> int:
    if _PLAIN_INT.fullmatch(text):
        return check_int(int(text))
    normal = _normalized(text, mark, "int")
    number = Decimal(normal)
    if number != number.to_integral_value():
        raise Misfit(f"expected int, got {text!r:.80}. Correct it, or declare float.")
    if "e" in normal.lower() and abs(number) >= 10**11 and len(number.as_tuple().digits) > 1:
        raise Misfit(f"a spreadsheet seems to have rounded {text!r:.80}. Export it as text.")
    return check_int(int(number))


def _normalized(text: str, mark: str | None, expected: str) -> str:
    if not _NUMBER[mark or "."].fullmatch(text) or len(text) > 1000:
        raise Misfit(f"expected {expected}, got {text!r:.80}. Correct it, or declare str.")
    if mark is None and ("," in text or "." in text):
        raise Misfit(
            f"the mark in {text!r} could stand before decimals or thousands. "
            'Pass decimal="." or decimal=",".'
        )
    return text.translate(_TO_PYTHON[mark or "."])
