"""Figures, keys and untrusted text, as messages give them."""

import re
from collections.abc import Iterable

# Controls but for line feed and tab, line separators, direction overrides and lone surrogates.
_INVISIBLE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNFIT_FOR_TEXT = re.compile(f"[{_INVISIBLE}]")
_UNFIT_FOR_A_LINE = re.compile(f"[\n\t{_INVISIBLE}]")


def printable(text: str, *, one_line: bool = False) -> str:
    """Text that cannot steer a terminal, since what is invisible in it is spelt out."""
    unfit = _UNFIT_FOR_A_LINE if one_line else _UNFIT_FOR_TEXT
    return unfit.sub(lambda found: ascii(found[0])[1:-1], text)


def named_key(names: Iterable[str], key: Iterable[object]) -> str:
    """As in `model='small', task=3`. A key may be over just the first of `names`."""
    return ", ".join(f"{name}={part!r:.80}" for name, part in zip(names, key, strict=False))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.4f}"


def duration(seconds: float) -> str:
    for unit, size, below in (
        ("ms", 1e-3, 1),
        ("s", 1, 90),
        ("min", 60, 5400),
        ("h", 3600, 172800),
    ):
        if seconds < below:
            count = seconds / size
            return f"{count:.1f} {unit}" if count < 10 else f"{count:.0f} {unit}"
    return f"{seconds / 86400:,.0f} days"
