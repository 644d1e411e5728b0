"""Numbers and times as people read them."""

import math
import time
from collections.abc import Callable, Iterable
from datetime import datetime

from fxtr.core.wording import counted
from fxtr.entity_defns.display import cell_text

_AGES = (("day", 86400), ("hour", 3600), ("minute", 60))


def number_format(values: Iterable[float | None]) -> Callable[[float], str]:
    """Rounds these floats to one number of decimals if their sizes allow, so that they line up."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    largest = max(sizes, default=1)
    if not 1e-3 <= largest < 1e12:
        return cell_text
    most = 4 if largest < 0.1 else 3 if largest < 100 else 2 if largest < 1e4 else 1
    decimals = next((n for n in range(most) if all(round(x, n) == x for x in sizes)), most)

    def rounded(value: float) -> str:
        is_lost = 0 < abs(value) < 10**-decimals
        return f"{value:.1g}" if is_lost else f"{value:,.{decimals}f}"

    return rounded


def number(value: float) -> str:
    return number_format([value])(value)


def signed(value: float) -> str:
    return f"{'+' * (value > 0)}{number(value)}"


def age(moment: float) -> str:
    seconds = time.time() - moment
    spans = (counted(int(seconds // size), unit) for unit, size in _AGES if seconds >= size)
    return next((f"{span} ago" for span in spans), "just now")


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
