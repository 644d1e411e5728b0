"""Making a job's tasks, with the sites, code identities and executors that they share."""

import hashlib
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from fxtr.experiment.code import CodeIdentity, Survey, Symbol
from fxtr.experiment.definitions import Definition
from fxtr.experiment.steps import Step
from fxtr.experiment.wiring import Wiring
from fxtr.runner.conversion import Caller
from fxtr.runner.executors import Executors
from fxtr.runner.sites import Site
from fxtr.runner.tally import Tally
from fxtr.runner.tasks import Task
from fxtr.store.cache import equivalents_of, recipe_row
from fxtr.store.records import Recipe

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun
    from fxtr.runner.step_node import StepNode


class TaskMaker:
    def __init__(self, run: "JobRun") -> None:
        self.executors = Executors(run)
        self.survey = Survey()
        self._run = run
        self._tasks: dict[tuple[Tally, str, Wiring], Task] = {}
        self._sites: dict[str, Site] = {}
        self._code: dict[Definition, CodeIdentity] = {}

    def for_node(self, node: "StepNode") -> Task:
        if node.site in self._sites:
            self._sites[node.site].history.widen()
        else:
            self._sites[node.site] = Site(self._run, node.site, node.address_keys)
        key = (node.tally, node.site, node.mapped.wiring)
        if key not in self._tasks:
            self._tasks[key] = self._new_task(node)
        return self._tasks[key]

    def code_of(self, function: Definition) -> CodeIdentity:
        if function not in self._code:
            version = function.options.version if isinstance(function, Step) else None
            self._code[function] = _versioned(self.survey.identify(function.function), version)
        return self._code[function]

    def forget(self) -> None:
        """Let go of every saved result now, rather than when the cycle collector comes."""
        self._tasks.clear()
        self._sites.clear()

    def _new_task(self, node: "StepNode") -> Task:
        step, wiring = node.mapped.function, node.mapped.wiring
        assert isinstance(step, Step)
        recipe = _recipe(step, self.code_of(step), wiring)
        row = recipe_row(recipe)
        self._run.journal.add_recipe(row)
        return Task(
            step=step,
            wiring=wiring,
            tally=node.tally,
            site=self._sites[node.site],
            recipe=recipe,
            recipe_id=row[0],
            equivalents=equivalents_of(recipe.identity, self._equivalent_pairs),
            caller=Caller(step, wiring.arguments, wiring.output, self._run.objects),
            executor=self.executors.for_step(step),
        )

    @cached_property
    def _equivalent_pairs(self) -> list[tuple[str, str]]:
        return self._run.store.cache.equivalents()


def _versioned(found: CodeIdentity, version: str | int | None) -> CodeIdentity:
    if version is None:
        return found
    # The source is still kept for people to read, but only the version tells code apart.
    version = str(version)
    digest = hashlib.sha256(f"version {version!a}".encode()).hexdigest()
    symbols = {
        name: msgspec.structs.replace(symbol, digest="") for name, symbol in found.symbols.items()
    }
    file = next((symbol.file for symbol in symbols.values()), "")
    symbols["version="] = Symbol(name="version", file=file, digest=digest, source=repr(version))
    return CodeIdentity(digest=digest, symbols=symbols)


def _recipe(step: Step, code: CodeIdentity, wiring: Wiring) -> Recipe:
    arguments = {name: str(type) for name, type in wiring.arguments.items()}
    output = str(wiring.output)
    # A default name starts with the module, and moving a step is no change to it.
    is_movable = step.has_default_name and step.options.version is None
    name = step.function.__qualname__ if is_movable else step.name
    described = msgspec.msgpack.encode([name, code.digest, arguments, output])
    return Recipe(hashlib.sha256(described).hexdigest()[:32], step.name, arguments, output, code)
