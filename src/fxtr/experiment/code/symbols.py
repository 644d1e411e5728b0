"""Walk from a step to every function, class and constant of the project that it reaches."""

import uuid
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from inspect import cleandoc
from types import FunctionType, MethodType, ModuleType
from typing import Any

from fxtr.core.secrets import HIDDEN
from fxtr.experiment.code import classes, hints, registry
from fxtr.experiment.code.identity import CodeIdentity, Symbol, digest_of
from fxtr.experiment.code.objects import Describer
from fxtr.experiment.code.ownership import Namespace, Project, namespace_of, short_file
from fxtr.experiment.code.passive import (
    ABSENT,
    bases_of,
    class_attribute,
    defaults,
    functions_in,
    instance_dict,
    is_a,
    is_dunder,
    layers,
    name_of,
)
from fxtr.experiment.code.preview import Preview, shortened
from fxtr.experiment.code.scope import Variable, variables
from fxtr.experiment.code.state import State
from fxtr.experiment.code.usage import usage_of
from fxtr.experiment.code.values import Hasher

_FORMAT = "fxtr code 1"
# These say where a module is and how it was started.
_LOCATION_NAMES = frozenset({"__file__", "__name__", "__package__", "__path__", "__spec__"})

# Docstrings become prompts when code reads them, or offers a model tools or an output schema.
_DOCSTRING_READERS = frozenset({"__doc__", "getdoc", "json_schema", "schema", "TypeAdapter"})
_SCHEMA_KEYWORDS = frozenset(
    {"output", "output_format", "output_type", "response_format", "response_model", "schema"}
    | {"text_format", "tools"}
)


@dataclass
class _Node:
    """A symbol as it is being worked out. Its target is a function, class, module or Variable."""

    target: Any
    name: str
    key: str
    file: str
    source: str = ""
    doc: object = None  # counts if the symbol is passed around where docstrings are read
    inner_docstrings: list[str] = field(default_factory=list)
    callees: set[int] = field(default_factory=set)
    digest: str = ""
    links: list[int] = field(default_factory=list)


class Walk:
    def __init__(self, step: object, project: Project, state: State, quoted: set[str]) -> None:
        self._project = project
        self._state = state
        self._quoted = quoted
        self._describer = Describer(project, state, quoted)
        self._hasher = Hasher(self._describer.parts, self._symbol_name)
        self._preview = Preview(self._describer, self._symbol_name)
        self._nodes: list[_Node] = []
        self._positions: dict[object, int] = {}
        self._reads_docstrings = self._lists_subclasses = False
        self.quoted_passwords: set[str] = set()
        self._visit(step)

    @classmethod
    def settled(cls, step: object, project: Project, state: State) -> "Walk":
        """A walk that has learnt nothing which it should have known at its start.

        An import may fill a registry that was already hashed, and a password may prove to be data.
        """
        quoted: set[str] = set()
        while True:
            imports, walk = project.imports_made, cls(step, project, state, quoted)
            if imports == project.imports_made and walk.quoted_passwords <= quoted:
                return walk
            quoted = quoted | walk.quoted_passwords

    @property
    def reached(self) -> list[Any]:
        """Every function, class and object that counts."""
        return [*(node.target for node in self._nodes), *self._hasher.reached]

    def identity(self, files: list[Symbol]) -> CodeIdentity:
        """The step's identity, given the files that it reads."""
        symbols, uses = {}, Counter[str]()
        for node in self._nodes:
            uses[node.key] += 1
            key = node.key if uses[node.key] == 1 else f"{node.key}#{uses[node.key]}"
            symbols[key] = Symbol(node.name, node.file, node.digest, shortened(node.source))
        graph = [(node.digest, node.links) for node in self._nodes]
        digest = digest_of([_FORMAT, graph, *(file.digest for file in files)])
        return CodeIdentity(digest, symbols | {f"file {each.file}": each for each in files})

    def _visit(self, step: object) -> None:
        root = _Node(step, "step", "step", "the interpreter")
        innermost = functions_in(step)[-1:]
        for function in innermost:
            self._position(function, root)
        self._position(step if self._symbol_name(step) else Variable(step, "step", step, {}), root)
        passed: set[int] = set()
        unnamed = [cls for function in innermost for cls in self._input_classes(function)]
        for node in self._nodes:  # The list grows as symbols are found.
            node.digest, links = self._hash(node)
            node.links = [self._position(link, node) for link in links]
            passed |= set(map(id, links)) - node.callees
            if node is self._nodes[-1]:
                for cls in [*unnamed, *self._listed_subclasses()]:
                    passed.add(id(cls))
                    self._position(cls, root)
        for node in self._nodes if self._reads_docstrings else ():
            is_read = id(node.target) in passed and type(node.doc) is str
            docs = [*node.inner_docstrings, cleandoc(str(node.doc)) if is_read else ""]
            node.digest = digest_of([node.digest, docs]) if any(docs) else node.digest

    def _input_classes(self, step: FunctionType) -> list[type]:
        """The subclasses whose methods the step may call on its inputs without naming them."""
        hasher = Hasher(self._describer.parts, self._symbol_name)
        declared = [hint for name, hint in step.__annotations__.items() if name != "return"]
        pending = [[hints.resolved(hint, step.__globals__) for hint in declared]]
        found, seen = [], set()
        while pending:
            for cls in hasher.hash(pending.pop())[1]:
                if is_a(cls, type) and id(cls) not in seen:
                    seen.add(id(cls))
                    found += (others := classes.stand_ins(cls))
                    pending.append([*others, *classes.field_types(cls)])
        return [cls for cls in found if classes.has_behaviour(cls, self._project)]

    def _listed_subclasses(self) -> list[type]:
        nodes = self._nodes if self._lists_subclasses else []
        found = (sub for n in nodes if is_a(n.target, type) for sub in classes.subclasses(n.target))
        return list(filter(self._project.owns_class, found))

    def _hash(self, node: _Node) -> tuple[str, list[Any]]:
        try:
            return self._hasher.hash(self._contents(node))
        except Exception as error:  # What cannot be read cannot be shown to be unchanged.
            node.source = f"# This could not be read ({type(error).__name__}), so it counts as new."
            return uuid.uuid4().hex, []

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

    def _position(self, target: Any, referrer: _Node) -> int:
        is_variable = type(target) is Variable
        marker: object = id(target)
        if is_variable:
            marker = id(target.holder), target.name, target.hops
        elif is_a(target, type):
            marker = id(classes.essence(target)), name_of(target)
        if marker not in self._positions:
            self._positions[marker] = len(self._nodes)
            name = _display_name(target, referrer.name)
            suffix = "".join(map(str, target.hops)) if is_variable else ""
            self._nodes.append(_Node(target, name, name + suffix, referrer.file))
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
        holder, name, value, namespace, _ = variable
        if holder is namespace:
            namespace = registry.defining_module(name, namespace)
        node.file = short_file(namespace)
        node.source = self._preview.assignment(node.key, value)
        bound = value.keywords if type(value) is partial else value if type(value) is dict else ()
        self._reads_docstrings |= any(keyword in bound for keyword in _SCHEMA_KEYWORDS)
        return [self._describer.portable(value) if type(value) is str else value]

    def _function(self, node: _Node, function: FunctionType) -> list[Any]:
        usage, namespace = usage_of(function), function.__globals__
        node.file, node.source, node.doc = short_file(namespace), usage.source, function.__doc__
        node.inner_docstrings = usage.inner_docstrings
        self._reads_docstrings |= bool(
            _DOCSTRING_READERS & (usage.names.attributes | usage.names.globals)
            or _SCHEMA_KEYWORDS & usage.keywords
        )
        self._lists_subclasses |= "__subclasses__" in usage.names.attributes
        self.quoted_passwords |= usage.quoted_passwords
        read = {chain.root for chain in usage.reads}
        for unused in (each for n, all_ in usage.imports.items() if n not in read for each in all_):
            self._project.load(unused.loads, namespace)  # It may be there to fill a registry.
        found = [
            (chain, reference)
            for chain in sorted(usage.reads, key=repr)
            for variable in variables(function, usage, chain, self._project)
            if (reference := self._reference(variable)) is not ABSENT
        ]
        called = [reference for chain, reference in found if chain not in usage.passed]
        node.callees = {id(layer) for callee in [function, *called] for layer in layers(callee)}
        node.callees -= {id(reference) for chain, reference in found if chain in usage.passed}
        references: list[Any] = [[str(chain), reference] for chain, reference in found]
        if usage.names.looks_up_globals:
            # Any name may be looked up. Other lower-case variables are mostly a script's results.
            names = [
                name
                for name, value in list(namespace.items())
                if name.isupper()
                or self._symbol_name(value)
                or (type(value) is str and name[0] != "_")
            ]
            references.append(self._globals(namespace, [n for n in names if not is_dunder(n)]))
        held = [(n, v) for n, v in vars(function).items() if not is_dunder(n) or n == "__wrapped__"]
        return [
            usage.digest,
            references,
            self._describer.pairs(None, defaults(function)),
            [[name, hints.resolved(h, namespace)] for name, h in function.__annotations__.items()],
            self._describer.pairs(function, held),
        ]

    def _class(self, node: _Node, cls: type) -> list[Any]:
        members = self._describer.pairs(cls, classes.members(cls, self._project, self._quoted))
        bases = list(bases_of(cls))
        lines = map(self._preview.assignment, members[::2], members[1::2])
        node.source = "\n    ".join(
            [f"class {node.name}({', '.join(map(name_of, bases))}):", *lines]
        )
        node.doc = classes.description(cls)
        if self._project.owns_namespace(namespace := namespace_of(cls)):
            node.file = short_file(namespace)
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
        if self._describer.is_credential(name, value):
            return Variable(holder, name, HIDDEN, namespace)
        if is_a(value, ModuleType) or self._has_own_name(value):
            return value
        if hops and (member := self._member(value, hops[0].kind, hops[0].key)) is not ABSENT:
            hidden = self._describer.is_credential(hops[0].key, member)
            return Variable(holder, name, HIDDEN if hidden else member, namespace, hops[:1])
        return Variable(holder, name, value, namespace)

    def _has_own_name(self, value: object) -> bool:
        """Whether a value is one of the project's classes or functions, decorated or not."""
        *wrappers, inner = layers(value)
        is_decorated = not any(is_a(wrapper, (partial, MethodType)) for wrapper in wrappers)
        return is_decorated and self._symbol_name(inner) not in (None, "<lambda>")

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
