"""Sending a step to workers: the project's code and data travel by value, as they are in memory.

So a worker runs what the launcher identified, whatever has happened to the files, and never runs
a script's top level. There the project's modules are shells that hold only what the step can reach.
Libraries are imported as usual.
"""

import dis
import functools
import importlib.util
import inspect
import io
import linecache
import marshal
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import msgspec

from fxtr.core.entities import TAGGED_CLASSES
from fxtr.experiment.code.ownership import Project
from fxtr.experiment.steps import Step
from fxtr.runner.executors import shells
from fxtr.runner.executors.remaking import remaker, struct_reduction

_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_CACHED_FUNCTION = type(functools.cache(len))
_LOCATION_NAMES = ("__package__", "__file__")
_SHELLS_OWN = {*_LOCATION_NAMES, "__name__", "__path__", "__spec__", "__loader__", "__builtins__"}
# Code that mentions one of these may reach names that it does not spell out.
_ANY_ATTRIBUTE = {"getattr", "hasattr", "vars", "dir", "getmembers", "attrgetter", "__dict__"}
_ANY_GLOBAL = {"globals", "eval", "exec"}
_WORD = re.compile(r"\w+")

Place = tuple[str, str]  # a module and a name in it; no module for an entity class and its tag


class ShippingError(Exception):
    """A step needs something that cannot be sent to another process."""


def pack(step: Step) -> bytes:
    """What `shells.unpack` turns back into the step."""
    project = Project(getattr(inspect.unwrap(step.function), "__globals__", {}))
    left_behind: dict[Place, str] = {}
    remakers: dict[int, FunctionType] = {}
    while True:
        packer = _Packer(project, left_behind, remakers)
        try:
            return packer.pack(step)
        except Exception as error:
            culprit = packer.find_culprit()
            if culprit is not None:
                module, name = culprit
                value = vars(module)[name]
                if id(value) not in remakers and (remake := remaker(value, packer.modules())):
                    remakers[id(value)] = remake
                    continue
            what = f"`{culprit[1]}`" if culprit else "a value"
            why = (
                f"{what} cannot be sent to another process ({error}). Make it inside the step, or"
                " in a function with @functools.cache that the step calls."
            )
            if packer.extra is None:
                raise ShippingError(f"{step.name} cannot run in a worker: {why}") from None
            left_behind[packer.extra] = why


@dataclass(eq=False)
class _GlobalsOf:
    """Is unpickled as a shell's own dictionary, so that its functions and it share variables."""

    module: ModuleType

    def __reduce__(self) -> tuple[Any, ...]:
        return shells.globals_of, (self.module.__name__, _location(self.module))


def _location(module: ModuleType) -> dict[str, Any]:
    found = {name: vars(module)[name] for name in _LOCATION_NAMES if name in vars(module)}
    return found | ({"__path__": list(module.__path__)} if "__path__" in vars(module) else {})


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles the step with the globals that it reads, then extras that it only may need."""

    def __init__(
        self, project: Project, left_behind: dict[Place, str], remakers: dict[int, FunctionType]
    ) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream)
        self.extra: Place | None = None  # the one that is being pickled
        self._project = project
        self._left_behind = left_behind
        self._remakers = remakers
        self._names: dict[ModuleType, set[str]] = {}  # that each module's own code mentions
        self._exposed: dict[ModuleType, None] = {}  # modules whose attributes code can read
        self._files: set[str] = set()

    def pack(self, step: Step) -> bytes:
        self.dump(step)
        done = set(self._left_behind)
        while extras := {place: value for place, value in self._extras() if place not in done}:
            for self.extra, value in extras.items():
                module = sys.modules.get(self.extra[0])
                self.dump((module and _GlobalsOf(module), self.extra[1], value))
            done |= extras.keys()
        self.extra = None
        self.dump(None)
        absent = {
            module.__name__: (
                _location(module),
                {name: self._left_behind.get((module.__name__, name)) for name in vars(module)},
            )
            for module in self._exposed
        }
        self.dump((absent, {file: linecache.getlines(file) for file in self._files}))
        return self._stream.getvalue()

    def _extras(self) -> Iterator[tuple[Place, object]]:
        mentioned = set[str]().union(*self._names.values())
        for module in self.modules():
            own = self._names.get(module, set())
            is_exposed = module in self._exposed
            wants_all = is_exposed and mentioned & _ANY_ATTRIBUTE
            wanted = mentioned | {"__getattr__"} if is_exposed else own
            for name, value in list(vars(module).items()):
                may_be_read = wants_all or (
                    own & _ANY_GLOBAL and (name.isupper() or callable(value))
                )
                if name not in _SHELLS_OWN and (name in wanted or may_be_read):
                    yield (module.__name__, name), value
        # A reference finds its class by its tag.
        yield from ((("", tag), cls) for tag, cls in list(TAGGED_CLASSES.items()))

    def modules(self) -> list[ModuleType]:
        return list({**self._names, **self._exposed})

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if id(value) in self._remakers:
            return self._remakers[id(value)], ()
        if kind is CodeType:  # cloudpickle would drop the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if kind in _LOCKS:
            return _LOCKS[kind], ()
        if issubclass(kind, ModuleType) and self._is_own(value):
            self._expose(value.__name__)
            return shells.shell, (value.__name__, _location(value))
        if kind is FunctionType:
            self._note_function(value)
        elif not (kind is _CACHED_FUNCTION or issubclass(kind, type)):
            return NotImplemented
        home = self._own_module(getattr(value, "__module__", None))
        if home is None:
            return super().reducer_override(value)
        if kind is _CACHED_FUNCTION:
            return shells.cached, (value.__wrapped__, value.cache_parameters())
        if issubclass(kind, type):
            self._note_annotations(home, inspect.get_annotations(value))
            if issubclass(value, msgspec.Struct):
                return struct_reduction(value)
        return self._by_value(value, home)

    def _by_value(self, value: Any, home: ModuleType) -> Any:
        if home.__name__ in cloudpickle.list_registry_pickle_by_value():
            return super().reducer_override(value)
        cloudpickle.register_pickle_by_value(home)
        try:
            return super().reducer_override(value)
        finally:
            cloudpickle.unregister_pickle_by_value(home)

    def _is_own(self, module: ModuleType) -> bool:
        return self._own_module(module.__name__) is module

    def _own_module(self, name: object) -> ModuleType | None:
        module = sys.modules.get(name) if isinstance(name, str) else None
        if module is None or module.__name__ != name or f"{name}.".startswith("fxtr."):
            return None
        return module if self._project.owns_namespace(vars(module)) else None

    def _note_function(self, function: FunctionType) -> None:
        namespace = function.__globals__
        module = self._own_module(namespace.get("__name__"))
        if module is not None and vars(module) is namespace:
            self.globals_ref.setdefault(id(namespace), _GlobalsOf(module))
        elif self._project.owns_function(function):  # run by `exec` or `runpy`
            module = None
        else:
            return
        self._files.add(function.__code__.co_filename)
        names = self._names.setdefault(module or shells.NOWHERE, set())
        for code in _nested(function.__code__):
            names.update(code.co_names)
            for imported in _imports(code, namespace.get("__package__")):
                self._expose(imported)
                names.update(imported.split("."))
        if module is not None:
            self._note_annotations(module, function.__annotations__)

    def _note_annotations(self, module: ModuleType, annotations: dict[str, Any]) -> None:
        """Those written as text are looked up in the module when they are needed."""
        texts = [
            each if isinstance(each, str) else repr(each)
            for each in annotations.values()
            if isinstance(each, str) or "'" in repr(each).removeprefix("<class '")[:-2]
        ]
        self._names.setdefault(module, set()).update(_WORD.findall(" ".join(texts)))

    def _expose(self, name: str) -> None:
        while name:
            if module := self._own_module(name):
                self._exposed[module] = None
            name = name.rpartition(".")[0]

    def find_culprit(self) -> tuple[ModuleType, str] | None:
        """After a failure, a variable that cannot be pickled even by itself."""
        suspects = [(module, sorted(names)) for module, names in self._names.items()]
        if self.extra is not None and self.extra[0]:
            suspects.insert(0, (sys.modules[self.extra[0]], [self.extra[1]]))
        for module, names in suspects:
            for name in names:
                value = vars(module).get(name)
                if not isinstance(value, FunctionType | type | Step | _CACHED_FUNCTION):
                    try:
                        _Packer(self._project, {}, self._remakers).dump(value)
                    except Exception:
                        return module, name
        return None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imports(code: CodeType, package: str | None) -> Iterator[str]:
    """The modules that a function may import as it runs."""
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for level, members, statement in zip(steps, steps[1:], steps[2:], strict=False):
        if statement.opname == "IMPORT_NAME":
            with suppress(ImportError):
                name = importlib.util.resolve_name("." * level.argval + statement.argval, package)
                yield from (name, *(f"{name}.{member}" for member in members.argval or ()))
