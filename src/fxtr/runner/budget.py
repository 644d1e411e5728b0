"""`max_cost=`: what a job may spend on models, over all of its attempts."""

import threading
from collections.abc import Callable

from fxtr.experiment.steps import CallDeferred, FatalStepError
from fxtr.store.records import Usage


class Budget:
    def __init__(self, limit: float | None, spent: float, halt: Callable[[str], None]) -> None:
        self._limit = limit
        self._spent = spent
        self._halt = halt
        self._lock = threading.Lock()

    def spend(self, model: str, usage: Usage) -> None:
        with self._lock:
            self._spent += usage.cost
        if self._limit is not None and usage.unpriced:
            self._halt(_unpriced(model))
        self.halt_if_spent()

    def check(self, model: str, priced: bool) -> None:
        if self._limit is not None and not priced:
            raise FatalStepError(_unpriced(model))
        if self.halt_if_spent():
            raise CallDeferred

    def halt_if_spent(self) -> bool:
        if self._limit is None or self._spent < self._limit or not self._spent:
            return False
        self._halt(
            f"It reached its budget of ${self._limit:,.6g}. Resume it with a higher --max-cost."
        )
        return True


def _unpriced(model: str) -> str:
    return (
        f"max_cost cannot be kept, because the price of {model} is unknown. Give it one with"
        " llm.configure(NAME, price=llm.Price(...)), or run without max_cost."
    )
