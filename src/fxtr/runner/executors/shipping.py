"""Sending a step to workers: the project's code and data travel by value, as they are in memory.

So a worker runs what the launcher identified, whatever has happened to the files, and never runs
a script's top level. There the project's modules are shells that hold only what the step can reach.
Libraries are imported as usual.
"""

import functools
import importlib.util
import inspect
import io
import linecache
import marshal
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import msgspec

from fxtr.core.entities import TAGGED_CLASSES
from fxtr.experiment.code import bytecode
from fxtr.experiment.code.ownership import Project
from fxtr.experiment.steps import Step
from fxtr.runner.executors import shells
from fxtr.runner.executors.remaking import (
    is_random_generator,
    remaker,
    struct_reduction,
    workers_own,
)

_CACHED_FUNCTION = type(functools.cache(len))
_LOCATION_NAMES = ("__package__", "__file__")
_SHELLS_OWN = {*_LOCATION_NAMES, "__name__", "__path__", "__spec__", "__loader__", "__builtins__"}
# Code that mentions one of these may reach names that it does not spell out.
_ANY_ATTRIBUTE = {"getattr", "hasattr", "vars", "dir", "getmembers", "attrgetter", "__dict__"}
_ANY_GLOBAL = {"globals", "eval", "exec"}
_QUOTED = re.compile(r"""(?<!<class )(?<!<enum )(["'])(?!>)(.*?)\1""")
_WORD = re.compile(r"\w+")

Place = tuple[str, str]  # a module and a name in it; no module for an entity class and its tag


class ShippingError(Exception):
    """A step needs something that cannot be sent to another process."""


class _Refusal(Exception):
    """A value could be pickled, but copies of it would give wrong results."""


class Shipper:
    """Packs the steps of one pool. Each parcel builds on those before it.

    So steps that share an object in the launcher share one in each worker too.
    """

    def __init__(self) -> None:
        self.parcels: list[bytes] = []  # for a `shells.Unpacker`, in this order
        self._last: _Packer | None = None
        self._left_behind: dict[Place, str] = {}
        self._remakers: dict[int, FunctionType] = {}

    def add(self, step: Step) -> int:
        """The position of the step's parcel."""
        project = Project(getattr(inspect.unwrap(step.function), "__globals__", {}))
        while True:
            packer = _Packer(project, self._remakers, self._last)
            try:
                self.parcels.append(packer.pack(step, self._left_behind))
            except Exception as error:
                why = str(error) if isinstance(error, _Refusal) else self._remedy(packer, error)
                if why and packer.extra is None:
                    raise ShippingError(f"{step.name} cannot run in a worker: {why}") from None
                if why and packer.extra is not None:
                    self._left_behind[packer.extra] = why
            else:
                self._last = packer
                return len(self.parcels) - 1

    def _remedy(self, packer: "_Packer", error: Exception) -> str | None:
        """Arrange for workers to make what could not be pickled, or say what is wrong."""
        name, value = packer.find_culprit() or (None, None)
        if name and id(value) not in self._remakers and (make := remaker(value, packer.modules())):
            self._remakers[id(value)] = make
            return None
        return (
            f"{f'`{name}`' if name else 'a value'} cannot be sent to another process ({error})."
            " Make it inside the step, or in a function with @functools.cache that the step calls."
        )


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
        self, project: Project, remakers: dict[int, FunctionType], earlier: "_Packer | None" = None
    ) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream)
        self.extra: Place | None = None  # the one that is being pickled
        self._project = project
        self._remakers = remakers
        self._mentioned: set[str] = set()  # every name in the code, attributes too
        self._globals: set[tuple[ModuleType, str]] = set()  # those that the code reads
        self._exposed: set[ModuleType] = set()  # modules whose attributes it can read
        self._sent: set[Place] = set()
        self._files: set[str] = set()
        if earlier is not None:
            self.memo: Any = earlier.memo  # which copies it
            self._mentioned |= earlier._mentioned
            self._globals |= earlier._globals
            self._exposed |= earlier._exposed
            self._sent |= earlier._sent

    def pack(self, step: Step, left_behind: dict[Place, str]) -> bytes:
        self.dump(step)
        self._sent |= left_behind.keys()
        while extras := {at: value for at, value in self._extras() if at not in self._sent}:
            for self.extra, value in extras.items():
                module, name = sys.modules.get(self.extra[0]), self.extra[1]
                _refuse_generator(name, value)
                self.dump((module and _GlobalsOf(module), name, value))
            self._sent |= extras.keys()
        self.extra = None
        self.dump(None)
        absent = {
            module.__name__: (
                _location(module),
                {name: left_behind.get((module.__name__, name)) for name in vars(module)},
            )
            for module in self._exposed
        }
        self.dump((absent, {file: linecache.getlines(file) for file in self._files}))
        return self._stream.getvalue()

    def _extras(self) -> Iterator[tuple[Place, object]]:
        wants_all = not self._mentioned.isdisjoint(_ANY_ATTRIBUTE)
        for module in self.modules():
            is_exposed = module in self._exposed
            is_searched = any((module, name) in self._globals for name in _ANY_GLOBAL)
            for name, value in list(vars(module).items()):
                if name not in _SHELLS_OWN and (
                    (module, name) in self._globals
                    or (
                        is_exposed
                        and (wants_all or name in self._mentioned or name == "__getattr__")
                    )
                    or (is_searched and (name.isupper() or callable(value)))
                ):
                    yield (module.__name__, name), value
        # A reference finds its class by its tag.
        yield from ((("", tag), cls) for tag, cls in list(TAGGED_CLASSES.items()))

    def modules(self) -> list[ModuleType]:
        return list(self._exposed.union(module for module, _ in self._globals))

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if id(value) in self._remakers:
            return self._remakers[id(value)], ()
        if kind is CodeType:  # cloudpickle would drop the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if reduction := workers_own(value):
            return reduction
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
        if not self._project.owns_function(function):
            return
        namespace = function.__globals__
        module = self._own_module(namespace.get("__name__"))
        names = bytecode.names_in(function.__code__)
        self._files.add(function.__code__.co_filename)
        self._mentioned.update(*(code.co_names for code in bytecode.nested(function.__code__)))
        for spelling in names.modules:
            with suppress(ImportError):
                imported = importlib.util.resolve_name(spelling, namespace.get("__package__"))
                self._expose(imported)
                self._mentioned.update(imported.split("."))
        for name in names.globals:
            _refuse_generator(name, namespace.get(name))
        if module is not None and vars(module) is namespace:  # not so after `exec` or `runpy`
            self.globals_ref.setdefault(id(namespace), _GlobalsOf(module))
            self._globals |= {(module, name) for name in names.globals}
            self._note_annotations(module, function.__annotations__)

    def _note_annotations(self, module: ModuleType, annotations: dict[str, Any]) -> None:
        """Those written as text, wholly or in part, are looked up in the module when needed."""
        quoted = _QUOTED.findall(" ".join(map(repr, annotations.values())))
        words = _WORD.findall(" ".join(text for _, text in quoted))
        self._mentioned.update(words)
        self._globals |= {(module, word) for word in words}

    def _expose(self, name: str) -> None:
        while name:
            if module := self._own_module(name):
                self._exposed.add(module)
            name = name.rpartition(".")[0]

    def find_culprit(self) -> tuple[str, object] | None:
        """After a failure, a variable that cannot be pickled even by itself."""
        places = sorted((module.__name__, name) for module, name in self._globals)
        for module, name in [self.extra, *places] if self.extra and self.extra[0] else places:
            value = vars(sys.modules[module]).get(name)
            if not isinstance(value, FunctionType | type | Step | _CACHED_FUNCTION):
                try:
                    _Packer(self._project, self._remakers).dump(value)
                except Exception:
                    return name, value
        return None


def _refuse_generator(name: str, value: object) -> None:
    if is_random_generator(value):
        raise _Refusal(
            f"`{name}` is a random generator, so every worker would draw the same numbers from its"
            " copy. Make one inside the step, and seed it from the step's inputs if at all."
        )
