"""The rule that expensive results are replaced only on the user's word."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from fxtr.runner.history import Earlier


@dataclass
class Expense:
    calls: int = 0
    seconds: float = 0.0
    cost: float = 0.0

    def add(self, replaced: Collection[Earlier]) -> None:
        self.calls += len(replaced)
        self.seconds += sum(each.seconds for each in replaced)
        self.cost += sum(each.cost for each in replaced)


class Guard:
    def __init__(self, seconds: float = math.inf, cost: float = math.inf) -> None:
        """Conflicts rerun while all that they replace took less than `seconds` and `cost`."""
        self._seconds = seconds
        self._cost = cost
        self.rerun = Expense()
        self.held = Expense()

    def affords(self, replaced: Collection[Earlier]) -> bool:
        total = Expense(0, self.rerun.seconds, self.rerun.cost)
        total.add(replaced)
        return total.seconds < self._seconds and (total.cost < self._cost or not total.cost)
