"""Walk from a step to every function, class and constant of the project that it reaches."""

import re
import sys
import threading
from collections import Counter
from dataclasses import dataclass, field
from inspect import cleandoc
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

from fxtr.core.secrets import HIDDEN
from fxtr.experiment.code import classes, hints, sources
from fxtr.experiment.code.credentials import is_credential
from fxtr.experiment.code.identity import CodeIdentity, Symbol
from fxtr.experiment.code.mutations import find_mutations
from fxtr.experiment.code.objects import Describer
from fxtr.experiment.code.ownership import (
    Namespace,
    Project,
    file_of,
    is_library_file,
    namespace_of,
    short_file,
)
from fxtr.experiment.code.passive import (
    ABSENT,
    cell_contents,
    cells,
    class_attribute,
    class_body,
    instance_dict,
    is_a,
    is_dunder,
    layers,
    name_of,
)
from fxtr.experiment.code.preview import Preview, shortened
from fxtr.experiment.code.scope import Variable, variables
from fxtr.experiment.code.state import State, note_blanks
from fxtr.experiment.code.usage import usage_of
from fxtr.experiment.code.values import Hasher, digest_of

_FORMAT = "fxtr code 1"
# These say where a module is and how it was started.
_LOCATION_NAMES = frozenset({"__file__", "__name__", "__package__", "__path__", "__spec__"})

_lock = threading.RLock()
_steps: WeakSet[FunctionType] = WeakSet()
_seen_modules: set[str] = set()
_project_modules: list[Namespace] = []


def capture(function: object) -> None:
    """Keep the source of a new step or workflow, and of the project's modules imported so far."""
    with _lock:
        _capture_new_modules()
        for layer in layers(function):
            if type(layer) is FunctionType:
                _steps.add(layer)
                sources.remember(layer.__code__.co_filename, layer.__globals__)
                _note_blank_globals(layer.__globals__)
                note_blanks((c, name, cell_contents(c)) for name, c in cells(layer).items())


def identify(function: object) -> CodeIdentity:
    """The identity of a step's code, with names bound as they are now.

    Imports any module of the project that the step would import as it runs.
    """
    functions = [layer for layer in layers(function) if type(layer) is FunctionType]
    project = Project(functions[-1].__globals__ if functions else namespace_of(type(function)))
    with _lock:
        state = State()
        find_mutations([function, *_steps], project, state)
        _capture_new_modules()
        return _Walk(project, state).identity(function, functions[-1:])


def _capture_new_modules() -> None:
    for name in sys.modules.copy().keys() - _seen_modules:
        _seen_modules.add(name)
        module = sys.modules.get(name)
        namespace = vars(module) if type(module) is ModuleType else instance_dict(module)
        if (file := file_of(namespace)) and not is_library_file(file):
            _project_modules.append(namespace)
            sources.remember(file, namespace)
            _note_blank_globals(namespace)


def _note_blank_globals(namespace: Namespace) -> None:
    note_blanks((namespace, name, value) for name, value in list(namespace.items()))


@dataclass
class _Node:
    """A symbol as it is being worked out. Its target is a function, class, module or Variable."""

    target: Any
    name: str
    key: str
    file: str = ""
    source: str = ""
    doc: object = None
    digest: str = ""
    links: list[int] = field(default_factory=list)


class _Walk:
    def __init__(self, project: Project, state: State) -> None:
        self._project = project
        self._state = state
        self._describer = Describer(project, state)
        self._hasher = Hasher(self._describer, self._symbol_name)
        self._preview = Preview(self._describer, self._symbol_name)
        self._nodes: list[_Node] = []
        self._positions: dict[object, int] = {}
        self._reads_docstrings = False

    def identity(self, step: object, innermost: list[FunctionType]) -> CodeIdentity:
        for function in innermost:
            self._position(function, "<lambda>")
        self._position(self._reference(Variable(step, "step", step, {})), "<lambda>")
        for node in self._nodes:  # The list grows as symbols are found.
            node.digest, links = self._hasher.hash(self._contents(node))
            node.links = [self._position(link, node.name) for link in links]
        symbols, uses = {}, Counter[str]()
        for node in self._nodes:
            if self._reads_docstrings and type(node.doc) is str:
                node.digest = digest_of([node.digest, cleandoc(node.doc)])
            uses[node.key] += 1
            key = node.key if uses[node.key] == 1 else f"{node.key}#{uses[node.key]}"
            symbols[key] = Symbol(node.name, node.file, node.digest, shortened(node.source))
        graph = [(node.digest, node.links) for node in self._nodes]
        return CodeIdentity(digest_of([_FORMAT, graph]), symbols)

    def _symbol_name(self, value: Any) -> str | None:
        """The name by which others refer to a symbol, or None for a value that is not one."""
        if type(value) is Variable:
            return value.name
        if type(value) is FunctionType:
            return value.__name__ if self._project.owns_function(value) else None
        if is_a(value, type):
            return name_of(value) if self._project.owns_class(value) else None
        if is_a(value, ModuleType) and self._project.owns_namespace(instance_dict(value)):
            return "module"
        return None

    def _position(self, target: Any, referrer: str) -> int:
        is_variable = type(target) is Variable
        marker = (id(target.holder), target.name, target.hops) if is_variable else id(target)
        if marker not in self._positions:
            self._positions[marker] = len(self._nodes)
            name = _display_name(target, referrer)
            suffix = "".join(map(str, target.hops)) if is_variable else ""
            self._nodes.append(_Node(target, name, name + suffix))
        return self._positions[marker]

    def _contents(self, node: _Node) -> list[Any]:
        """What a symbol counts by. Also fills in what a person is shown of it."""
        if type(node.target) is Variable:
            return self._constant(node, node.target)
        if type(node.target) is FunctionType:
            return self._function(node, node.target)
        if is_a(node.target, type):
            return self._class(node, node.target)
        namespace = instance_dict(node.target)
        node.file, node.source = short_file(namespace), f"import {node.name}"
        names = [name for name in list(namespace) if not is_dunder(name) or name == "__getattr__"]
        return self._globals(namespace, names)

    def _constant(self, node: _Node, variable: Variable) -> list[Any]:
        node.file = short_file(_defining_module(variable))
        node.source = self._preview.assignment(node.key, variable.value)
        value = variable.value
        return [self._describer.portable(value) if type(value) is str else value]

    def _function(self, node: _Node, function: FunctionType) -> list[Any]:
        usage, namespace = usage_of(function), function.__globals__
        node.file, node.source, node.doc = short_file(namespace), usage.source, function.__doc__
        mentioned = usage.names.attributes | usage.names.globals
        self._reads_docstrings |= not mentioned.isdisjoint({"__doc__", "getdoc"})
        references = [
            [str(path), reference]
            for path in sorted(usage.reads, key=str)
            for variable in variables(function, usage, path, self._project)
            if (reference := self._reference(variable)) is not ABSENT
        ]
        if not usage.names.globals.isdisjoint({"globals", "eval", "exec"}):
            # Any name may be looked up. Lower-case variables are mostly a script's own results.
            names = [n for n, v in list(namespace.items()) if n.isupper() or self._symbol_name(v)]
            references.append(self._globals(namespace, [n for n in names if not is_dunder(n)]))
        positional = function.__code__.co_varnames[: function.__code__.co_argcount]
        defaults = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
        held = [(n, v) for n, v in vars(function).items() if not is_dunder(n) or n == "__wrapped__"]
        return [
            usage.digest,
            references,
            self._describer.pairs(None, [*defaults, *(function.__kwdefaults__ or {}).items()]),
            [[name, hints.resolved(h, namespace)] for name, h in function.__annotations__.items()],
            self._describer.pairs(function, held),
        ]

    def _class(self, node: _Node, cls: type) -> list[Any]:
        members = self._describer.pairs(cls, classes.members(cls, self._project))
        bases = list(vars(type)["__bases__"].__get__(cls))
        lines = map(self._preview.assignment, members[::2], members[1::2])
        node.source = "\n    ".join(
            [f"class {node.name}({', '.join(map(name_of, bases))}):", *lines]
        )
        node.file, node.doc = short_file(namespace_of(cls)), class_body(cls).get("__doc__")
        metaclass = type(cls) if self._project.owns_class(type(cls)) else None
        return [name_of(cls), bases, metaclass, members]

    def _globals(self, namespace: Namespace, names: list[str]) -> list[Any]:
        found = (Variable(namespace, name, namespace[name], namespace) for name in sorted(names))
        return [[v.name, ref] for v in found if (ref := self._reference(v)) is not ABSENT]

    def _reference(self, variable: Variable) -> Any:
        """What stands for a variable in the symbol that reads it: usually another symbol."""
        holder, name, value, namespace, hops = variable
        value = self._state.get(holder, name, value)
        if value is ABSENT or name in _LOCATION_NAMES:
            return ABSENT
        if is_credential(name, value):
            return Variable(holder, name, HIDDEN, namespace)
        if self._symbol_name(value) is not None or is_a(value, ModuleType):
            return value
        if any(self._symbol_name(layer) for layer in layers(value)[1:]) and (
            self._describer.parts(value).kind in ("wrapper", "name") and name != "step"
        ):
            return value  # A decorated function goes by its own name.
        if hops and (member := self._member(value, hops[0].kind, hops[0].key)) is not ABSENT:
            hidden = is_credential(hops[0].key, member)
            return Variable(holder, name, HIDDEN if hidden else member, namespace, hops[:1])
        return Variable(holder, name, value, namespace)

    def _member(self, value: Any, kind: str, key: str | int) -> Any:
        """One setting, as in `CONFIG["model"]` or `args.model`, so that the others do not count."""
        cls = type(value)
        if self._state.snapshot(value) is not None:
            return ABSENT
        if kind == "item" and cls is dict:
            return self._state.get(value, key, value.get(key, ABSENT))
        is_direct = type(class_attribute(cls, "__getattribute__")) is not FunctionType and (
            class_attribute(type(class_attribute(cls, str(key))), "__get__") is ABSENT
        )
        if kind == "attribute" and is_direct:
            is_settings = self._project.owns_class(cls) or name_of(cls).endswith("Namespace")
            if is_settings:
                return self._state.get(value, key, instance_dict(value).get(str(key), ABSENT))
        return ABSENT


def _display_name(target: Any, referrer: str) -> str:
    if type(target) is Variable:
        return target.name
    if type(target) is FunctionType:
        if target.__code__.co_name == "<lambda>":
            return referrer
        return target.__code__.co_qualname.replace("<locals>.", "")
    return name_of(target) if is_a(target, type) else str(instance_dict(target).get("__name__"))


def _defining_module(variable: Variable) -> Namespace:
    """The module that assigns a constant, which the one that reads it may only have imported."""
    name = variable.name
    if variable.holder is variable.namespace and name in variable.namespace:
        value = variable.namespace[name]
        others = [m for m in _project_modules if m.get(name, ABSENT) is value]
        if any(module is not variable.namespace for module in others):
            assignment = re.compile(rf"^\s*{re.escape(name)}\s*[:=]", re.MULTILINE)
            for module in [variable.namespace, *others]:
                if any(assignment.search(s.text) for s in sources.versions(file_of(module) or "")):
                    return module
    return variable.namespace
