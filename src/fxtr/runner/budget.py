"""`max_cost=`: what a job may spend on models, over all of its attempts."""

import threading
from collections.abc import Callable, Mapping

from fxtr.experiment.steps import CallDeferred, FatalStepError
from fxtr.runner.failures import storable
from fxtr.store.records import Usage


class Budget:
    def __init__(self, limit: float | None, spent: float, halt: Callable[[str], None]) -> None:
        self._limit = limit
        self._spent = spent
        self._possible = 0.0  # for this attempt's requests that may have been billed
        self._halt = halt
        self._lock = threading.Lock()

    def spend(self, by_model: Mapping[str, Usage]) -> None:
        for model, usage in by_model.items():
            with self._lock:
                self._spent += usage.cost
            if self._limit is not None and usage.unpriced:
                self._halt(_unpriced(model))
            self.halt_if_spent()

    def add_possible(self, cost: float) -> None:
        with self._lock:
            self._possible += cost
        self.halt_if_spent()

    def check(self, model: str, priced: bool) -> None:
        if self._limit is not None and not priced:
            raise FatalStepError(_unpriced(model))
        if self.halt_if_spent():
            raise CallDeferred

    def halt_if_spent(self) -> bool:
        total = self._spent + self._possible
        if self._limit is None or total < self._limit or not total:
            return False
        reached = f"It reached its budget of ${self._limit:,.6g}"
        if self._spent >= self._limit and self._spent:
            self._halt(f"{reached}. Resume it with a higher --max-cost.")
        else:
            self._halt(
                f"{reached}, counting an estimated ${self._possible:,.3g} for requests that got no"
                " reply but may have been billed. Check the provider's bill, then resume it."
            )
        return True


def _unpriced(model: str) -> str:
    return (
        f"max_cost cannot be kept, because the price of {storable(model)} is unknown. Give it one"
        " with llm.configure(NAME, price=llm.Price(...)), or run without max_cost."
    )
