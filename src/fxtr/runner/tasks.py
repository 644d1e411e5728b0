"""A step as one node of a job uses it: worked out once, however many calls share it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fxtr.experiment.steps import Step
from fxtr.experiment.wiring import Wiring
from fxtr.runner.conversion import Caller
from fxtr.runner.history import Earlier
from fxtr.runner.tally import Tally
from fxtr.store.records import Recipe, key_of

if TYPE_CHECKING:
    from fxtr.runner.executors.base import Executor
    from fxtr.runner.sites import Site


@dataclass(eq=False, slots=True)
class Task:
    step: Step
    wiring: Wiring
    tally: Tally
    site: "Site"
    recipe: Recipe
    recipe_id: bytes
    equivalents: frozenset[str]  # other identities whose results the user has said to keep
    caller: Caller
    executor: "Executor"
    _by_key: tuple[int, dict[bytes, int]] = field(default_factory=lambda: (0, {}))

    def accepts(self, recipe: Recipe) -> bool:
        return recipe.identity == self.recipe.identity or recipe.identity in self.equivalents

    def reusable(self) -> dict[bytes, int]:
        """The numbers of the cache entries that it accepts, by request."""
        return self.site.history.reusable(self.recipe.identity, self.equivalents)

    def reusable_by_key(self) -> dict[bytes, int]:
        """For each key, the last of those entries."""
        reusable = self.reusable()
        if self._by_key[0] != len(reusable):
            pairs = ((key_of(request), number) for request, number in reusable.items())
            self._by_key = len(reusable), dict(pairs)
        return self._by_key[1]

    def closest(self, newest: Earlier, request: bytes) -> Earlier:
        """The saved call to compare a new one with. After going back, it is not the newest."""
        if newest.request == request or self.accepts(newest.recipe):
            return newest
        number = self.reusable_by_key().get(key_of(request))
        return newest if number is None else self.site.history.entry(number)
