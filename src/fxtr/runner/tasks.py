"""A step as one node of a job uses it: worked out once, however many calls share it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fxtr.experiment.steps import Step
from fxtr.experiment.wiring import Wiring
from fxtr.runner.conversion import Caller
from fxtr.runner.tally import Tally
from fxtr.store.records import Recipe

if TYPE_CHECKING:
    from fxtr.runner.executors import Executor
    from fxtr.runner.scheduler import Lane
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
    lane: "Lane"

    def accepts(self, recipe: Recipe) -> bool:
        return recipe.identity == self.recipe.identity or recipe.identity in self.equivalents

    def reusable(self) -> dict[bytes, int]:
        """The numbers of the cache entries that it accepts, by request."""
        return self.site.history.reusable(self.recipe.identity, self.equivalents)

    def reusable_keys(self) -> set[bytes]:
        return {request.partition(b"\0")[0] for request in self.reusable()}
