"""A step as one node of a job uses it: worked out once, however many calls share it."""

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from fxtr.experiment.code import CodeIdentity, Symbol, identify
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


def code_of(step: Step) -> CodeIdentity:
    found = identify(step.function)
    if step.options.version is None:
        return found
    # The source is still kept for people to read, but only the version tells code apart.
    version = str(step.options.version)
    digest = hashlib.sha256(f"version {version!a}".encode()).hexdigest()
    symbols = {
        name: msgspec.structs.replace(symbol, digest="") for name, symbol in found.symbols.items()
    }
    file = next((symbol.file for symbol in symbols.values()), "")
    symbols["version="] = Symbol(name="version", file=file, digest=digest, source=repr(version))
    return CodeIdentity(digest=digest, symbols=symbols)


def recipe_for(step: Step, code: CodeIdentity, wiring: Wiring) -> Recipe:
    arguments = {name: str(type) for name, type in wiring.arguments.items()}
    output = str(wiring.output)
    described = msgspec.msgpack.encode([step.name, code.digest, arguments, output])
    return Recipe(hashlib.sha256(described).hexdigest()[:32], step.name, arguments, output, code)


def equivalents_of(identity: str, pairs: list[tuple[str, str]]) -> frozenset[str]:
    """All the other identities that a chain of declarations links to this one."""
    linked = {identity}
    while new := {each for pair in pairs if linked.intersection(pair) for each in pair} - linked:
        linked |= new
    return frozenset(linked - {identity})
