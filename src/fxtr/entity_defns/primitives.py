"""The rules for single numbers and strings, which arrays and entities share."""

import reprlib
import sys
from collections.abc import Callable
from math import isfinite
from typing import Any

from fxtr.entity_defns.errors import Misfit


def mismatch(expected: object, value: object, advice: str = "") -> Misfit:
    """The error for a value of the wrong kind."""
    if value is None:
        return Misfit(f"expected {expected}, got None. To allow None, declare it with `| None`.")
    shown = "" if isinstance(value, int) and value.bit_length() > 128 else reprlib.repr(value)
    return Misfit(f"expected {expected}, got {type(value).__name__} {shown}. {advice}".rstrip())


def from_numpy(value: Any) -> Any:
    """The Python value of a NumPy number, bool or string; anything else as it is."""
    numpy = sys.modules.get("numpy")
    is_scalar = numpy is not None and isinstance(value, numpy.generic)
    return value.item() if is_scalar and value.dtype.kind in "biufSU" else value


def check_int(value: object) -> int:
    if type(value) is not int:
        value = from_numpy(value)
        if isinstance(value, bool) or not isinstance(value, int):
            raise mismatch("int", value)
        value = int(value)
    if -0x8000000000000000 <= value <= 0x7FFFFFFFFFFFFFFF:
        return value
    raise Misfit(f"an int of {value.bit_length() + 1} bits exceeds 64. Store it as a str.")


def check_float(value: object) -> float:
    if type(value) is not float:
        value = from_numpy(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise mismatch("float", value)
        if isinstance(value, int) and (abs(value) > sys.float_info.max or float(value) != value):
            raise Misfit("this int would lose digits as a float. Declare int, or call float().")
        value = float(value)
    if isfinite(value):
        return value
    raise Misfit(
        f"{value} cannot be stored. For a missing number, use None and declare `float | None`."
    )


def check_bool(value: Any) -> bool:
    if type(value) is not bool and type(value := from_numpy(value)) is not bool:
        raise mismatch("bool", value)
    return value


def check_str(value: object) -> str:
    if type(value) is not str:
        if not isinstance(value, str):
            raise mismatch("str", value)
        value = str.__str__(value)
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise Misfit(
                f"the text holds half a surrogate pair at position {error.start}. "
                'Clean it with text.encode(errors="replace").decode().'
            ) from None
    return value


def check_bytes(value: Any) -> bytes:
    if not isinstance(value, bytes):
        raise mismatch("bytes", value)
    return bytes(value)


CHECKS: dict[type, Callable[[Any], Any]] = {
    int: check_int,
    float: check_float,
    bool: check_bool,
    str: check_str,
    bytes: check_bytes,
}
