"""Look up the names that a function uses."""

from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from fxtr.experiment.code.ownership import Namespace, Project
from fxtr.experiment.code.passive import ABSENT, cell_contents, cells, instance_dict, is_a
from fxtr.experiment.code.usage import Chain, Hop, Usage


class Variable(NamedTuple):
    """A name in a module or closure, and the hops that a chain takes from there."""

    holder: object  # a module's namespace or a closure's cell
    name: str
    value: Any
    namespace: Namespace
    hops: tuple[Hop, ...] = ()


def variables(
    function: FunctionType, usage: Usage, chain: Chain, project: Project
) -> Iterator[Variable]:
    """What a chain may start from, once followed through the project's modules."""
    for variable in _roots(function, usage, chain, project):
        while variable.hops and is_a(variable.value, ModuleType):
            namespace = instance_dict(variable.value)
            (kind, name), *rest = variable.hops
            if kind != "attribute" or not project.owns_namespace(namespace):
                break
            if name not in namespace and (name == "__dict__" or "__getattr__" in namespace):
                break
            value = namespace.get(str(name), ABSENT)
            variable = Variable(namespace, str(name), value, namespace, tuple(rest))
        yield variable


def _roots(
    function: FunctionType, usage: Usage, chain: Chain, project: Project
) -> Iterator[Variable]:
    name, hops = chain
    namespace = function.__globals__
    if name in function.__code__.co_freevars:
        cell = cells(function)[name]
        yield Variable(cell, name, cell_contents(cell), namespace, hops)
    if name in usage.names.globals or name in usage.names.rebound:
        yield Variable(namespace, name, namespace.get(name, ABSENT), namespace, hops)
    for loads, binds, member in usage.imports.get(name, ()):
        module = project.load(binds, namespace)
        is_member = member in instance_dict(module)
        for loaded in (module, ABSENT if is_member else project.load(loads, namespace)):
            if type(loaded) is str:
                yield Variable(loaded, name, loaded, namespace)
        if is_a(module, ModuleType):
            first = (Hop("attribute", member),) if member else ()
            yield Variable(module, name, module, namespace, first + hops)
