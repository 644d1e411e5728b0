"""Find the state that steps write to, by following their calls over the objects that exist."""

from collections import defaultdict
from collections.abc import Iterable, MutableMapping
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

from fxtr.experiment.code.objects import Describer
from fxtr.experiment.code.ownership import Project
from fxtr.experiment.code.passive import (
    ABSENT,
    ancestors,
    attribute,
    class_attribute,
    class_body,
    defaults,
    instance_dict,
    is_a,
    is_atom,
    is_dunder,
    is_exactly,
    layers,
    members_of,
)
from fxtr.experiment.code.scope import variables
from fxtr.experiment.code.state import CONTAINERS, State, was_empty
from fxtr.experiment.code.usage import ANY, CALL, Chain, Hop, usage_of
from fxtr.experiment.code.values import Hasher

_APPENDERS = frozenset({"add", "append", "appendleft", "extend", "extendleft", "insert"})
_FILLERS = _APPENDERS | {"setdefault", "subtract", "update"}
_MUTATORS = _FILLERS | {
    *("clear", "discard", "move_to_end", "pop", "popitem", "popleft", "remove", "reverse"),
    *("rotate", "sort"),
}
_TRAINERS = frozenset({"fit", "fit_predict", "fit_transform", "partial_fit", "set_params"})
_IMPLICIT_METHODS = ("__call__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__getitem__")
_AT_DEFINITION = ("__init_subclass__", "__set_name__")  # These fill registries at import.

_MOST_INDIRECTIONS = 3

Arguments = dict[int | str, list[Any]]


class Search:
    """Adds to `state` what the functions given to `run`, and those that they call, write to."""

    def __init__(self, project: Project, state: State, *, tallies_only: bool = False) -> None:
        self.project = project
        self.state = state
        self.tallies_only = tallies_only
        self._describer = Describer(project, State())
        self._pending: list[_Frame] = []
        self._seen: dict[tuple[object, ...], tuple[object, object]] = {}
        self._mentioned: set[str] = set()
        self._uncalled: dict[str, list[object]] = defaultdict(list)

    def run(self, steps: Iterable[object]) -> None:
        for step in steps:
            self.enter(step, {})
        while self._pending:
            frame = self._pending.pop()
            # Missing a write can only cost a rerun, and this may be some other step's code.
            with suppress(Exception):
                frame.scan()
            # Any object might be of a class that steps use, so a method runs if they name it.
            for name in frame.usage.names.attributes - self._mentioned:
                self._mentioned.add(name)
                for method in self._uncalled.pop(name, []):
                    self.enter(method, {})

    @property
    def reached(self) -> list[Any]:
        """The functions, classes and objects met so far."""
        return [value for pair in self._seen.values() for value in pair]

    def enter(self, callee: Any, arguments: Arguments) -> None:
        """Have a callable's body scanned, with the objects that its arguments may be."""
        if is_atom(callee) or is_a(callee, ModuleType):
            return
        if is_exactly(callee, dict, list, tuple):
            if self._is_new(callee):  # perhaps a table of functions
                for member in members_of(callee):
                    if type(member) is FunctionType:
                        self._enter_function(member, {})
            return
        for layer in layers(callee):
            if type(layer) is MethodType:
                arguments = _prepend([layer.__self__], arguments)
            elif type(layer) is partial:
                named: Arguments = {name: [value] for name, value in layer.keywords.items()}
                arguments = named | _prepend(layer.args, arguments)
            elif type(layer) is BuiltinMethodType:
                self.call_method(layer.__self__, layer.__name__)
            elif type(layer) is FunctionType:
                self._enter_function(layer, arguments)
            elif is_a(layer, type):
                self._enter_class(layer)
            elif self.project.owns_class(type(layer)) and self._is_new(layer):
                self._enter_class(type(layer))
                for name in _IMPLICIT_METHODS:
                    if type(method := class_attribute(type(layer), name)) is FunctionType:
                        self._enter_function(method, {0: [layer]})

    def call_method(self, target: object, name: object) -> None:
        if self.tallies_only and name not in _APPENDERS:
            return
        if (name in _MUTATORS and is_a(target, (*CONTAINERS, MutableMapping))) or (
            name in _TRAINERS and class_attribute(type(target), "get_params") is not ABSENT
        ):
            self.changes_in_place(target, fills=name in _FILLERS)

    def changes_in_place(self, value: object, *, fills: bool = True) -> None:
        """What steps only reorder or take from was filled by someone else, so its members count."""
        parts = self._describer.present_parts
        if fills and was_empty(value):
            self.state.add_filled(value, parts(value, empty=True))
        else:
            self.state.add_object(
                value, lambda: parts(value), lambda: Hasher(parts, lambda _: None).hash(value)[0]
            )

    def _enter_function(self, function: FunctionType, arguments: Arguments) -> None:
        if self.project.owns_function(function):
            # Each argument is followed alone, or their combinations would multiply.
            unseen = {
                key: fresh
                for key, values in arguments.items()
                if (fresh := [value for value in values if self._is_new(function, value, key)])
            }
            if self._is_new(function) or unseen:
                self._pending.append(_Frame(self, function, unseen))

    def _enter_class(self, cls: type) -> None:
        for base in ancestors(cls):
            if self._is_new(base) and self.project.owns_class(base):
                for name, member in list(class_body(base).items()):
                    if type(member) is property:
                        member = member.fget
                    elif type(member) is classmethod:
                        member = MethodType(member.__func__, cls)
                    if (is_dunder(name) and name not in _AT_DEFINITION) or name in self._mentioned:
                        self.enter(member, {})
                    else:
                        self._uncalled[name].append(member)

    def _is_new(self, value: object, argument: object = None, key: object = None) -> bool:
        marker = (id(value), id(argument), key)
        if marker in self._seen:
            return False
        self._seen[marker] = (value, argument)
        return True


class _Frame:
    """One function, and the existing objects that its parameters may name."""

    def __init__(self, search: Search, function: FunctionType, arguments: Arguments) -> None:
        self._search = search
        self._function = function
        self.usage = usage_of(function)
        positional = function.__code__.co_varnames[: function.__code__.co_argcount]
        self._receiver = arguments.get(0, [])
        given = {name: [value] for name, value in defaults(function)}
        for key, values in arguments.items():
            name = key if isinstance(key, str) else "".join(positional[key : key + 1])
            given[name] = given.get(name, []) + values
        self._parameters = {n: v for n, v in given.items() if not self.usage.assignments[n]}

    def scan(self) -> None:
        for chain in self.usage.writes:
            if chain in self.usage.tallies or not self._search.tallies_only:
                self._write(chain)
        for chain in () if self._search.tallies_only else self.usage.shuffled:
            for value in self._values(chain):
                self._search.changes_in_place(value, fills=False)
        for chain in self.usage.reads:
            for value in self._values(chain):
                self._search.enter(value, {})
        for callee, given, keys in self.usage.calls:
            if callee.hops and (name := callee.hops[-1].key) in _MUTATORS | _TRAINERS:
                for target in self._holders(callee):
                    if not keys or not is_a(target, dict):
                        self._search.call_method(target, name)
                    elif not self._search.tallies_only:
                        for key in keys:
                            self._search.state.add_slot(target, key, self._function, tally=False)
            if targets := self._values(callee):
                arguments = {k: [v for p in ps for v in self._values(p)] for k, ps in given.items()}
                for target in targets:
                    self._search.enter(target, arguments)

    def _write(self, chain: Chain) -> None:
        state = self._search.state
        add_slot = partial(state.add_slot, writer=self._function, tally=chain in self.usage.tallies)
        for variable in variables(self._function, self.usage, chain, self._search.project):
            is_import = is_a(variable.holder, (ModuleType, str))
            if not variable.hops and not is_import:
                add_slot(variable.holder, variable.name)
                if chain in self.usage.tallies and is_a(variable.value, CONTAINERS):
                    self._search.changes_in_place(variable.value)
        if not chain.hops:
            return
        kind, key = chain.hops[-1]
        for target in self._holders(chain):
            if kind == "attribute" or (kind == "item" and is_a(target, dict)):
                add_slot(target, key)
            else:
                self._search.changes_in_place(target)

    def _holders(self, chain: Chain) -> list[Any]:
        """The objects that the last hop of a write changes."""
        for length, hop in enumerate(chain.hops[:-1]):
            if hop.kind in ("item", "any"):
                for value in self._values(Chain(chain.root, chain.hops[:length])):
                    if is_a(value, defaultdict):  # The entry to be changed is made on the way.
                        self._search.changes_in_place(value)
        return self._values(Chain(chain.root, chain.hops[:-1]))

    def _values(self, chain: Chain, depth: int = 0) -> list[Any]:
        """The existing objects that an expression may give."""
        name, hops = chain
        if depth > _MOST_INDIRECTIONS:
            return []
        if name == "super" and len(hops) == 2:
            return self._inherited(str(hops[1].key))
        starts = [(value, hops) for value in self._parameters.get(name, ())]
        found = variables(self._function, self.usage, chain, self._search.project)
        starts += [(variable.value, variable.hops) for variable in found]
        results = []
        for start, rest in starts:
            values = _objects([start])
            for hop in rest:
                values = _objects(after for v in values for after in self._follow(v, hop, depth))
            results += values
        for alias in self.usage.aliases.get(name, ()):
            results += self._values(alias.then(*hops), depth + 1)
        return results

    def _inherited(self, name: str) -> list[Any]:
        return [
            MethodType(method, receiver)
            for receiver in self._receiver
            for base in ancestors(type(receiver))[1:]
            if type(method := class_body(base).get(name)) is FunctionType
        ]

    def _follow(self, value: Any, hop: Hop, depth: int) -> Iterable[Any]:
        project = self._search.project
        if hop.kind == "attribute":
            if is_a(value, ModuleType) and not project.owns_namespace(instance_dict(value)):
                return []
            return [] if is_exactly(value, dict, list, tuple) else [attribute(value, str(hop.key))]
        if hop == CALL:
            function = layers(value)[-1]
            if type(function) is not FunctionType or not project.owns_function(function):
                return []
            receiver = [value.__self__] if type(value) is MethodType else []
            frame = _Frame(self._search, function, _prepend(receiver, {}))
            return [v for chain in frame.usage.returns for v in frame._values(chain, depth + 1)]
        return [dict.get(value, hop.key)] if is_a(value, dict) and hop != ANY else members_of(value)


def _objects(values: Iterable[Any]) -> list[Any]:
    """The distinct values that could hold state."""
    return list({id(v): v for v in values if not is_atom(v) and v is not ABSENT}.values())


def _prepend(values: Iterable[Any], arguments: Arguments) -> Arguments:
    first: Arguments = {position: [value] for position, value in enumerate(values)}
    return first | {k + len(first) if isinstance(k, int) else k: v for k, v in arguments.items()}
