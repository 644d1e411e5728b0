"""Unpacking a shipped step in a worker, where the project's modules are shells."""

import functools
import io
import linecache
import pickle
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from fxtr.core.entities import TAGGED_CLASSES
from fxtr.experiment.steps import Step

_replaced: list[ModuleType] = []  # kept, since the worker itself runs in the old `__main__`


class LeftBehindError(BaseException):
    """Not an Exception, so that a step cannot mistake it for an answer and carry on."""


class Shell(ModuleType):
    __slots__ = ("_in_launcher",)
    _in_launcher: dict[str, str | None]  # its names there, with any reason for not sending one

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in self._in_launcher:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        raise LeftBehindError(
            self._in_launcher[name]
            or f"{self.__name__}.{name} was not sent to this worker, because the step's code does"
            " not name it. Refer to it by name."
        )


def shell(name: str, location: dict[str, Any]) -> Shell:
    module = sys.modules.get(name)
    if not isinstance(module, Shell):
        _replaced.extend(filter(None, [module]))
        module = sys.modules[name] = Shell(name)
        module._in_launcher = {}
        package = name.rpartition(".")[0]
        if package and package not in sys.modules:  # importing a module imports its package too
            shell(package, {"__path__": []})
    vars(module).update(location)
    return module


def globals_of(name: str, location: dict[str, Any]) -> dict[str, Any]:
    return vars(shell(name, location))


def cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    wrapper: Callable[..., Any] = functools.lru_cache(**parameters)(function)
    return wrapper


class Unpacker:
    """Takes a shipper's parcels, in order."""

    def __init__(self) -> None:
        self._stream = io.BytesIO()
        self._load = pickle.Unpickler(self._stream).load

    def unpack(self, parcel: bytes) -> Step:
        # What earlier steps have done to their globals, such as loading a model, is kept.
        shells = [module for module in list(sys.modules.values()) if type(module) is Shell]
        before = [(vars(module), dict(vars(module))) for module in shells]
        self._stream.write(parcel)
        self._stream.seek(0)
        step: Step = self._load()
        for namespace, name, value in iter(self._load, None):
            (TAGGED_CLASSES if namespace is None else namespace)[name] = value
        exposed, sources = self._load()
        self._stream.seek(0)
        self._stream.truncate()
        for namespace, values in before:
            namespace.update(values)
        for name, (location, names) in exposed.items():
            shell(name, location)._in_launcher.update(names)
        for file, lines in sources.items():
            if lines:  # with no time of change, they are never compared with a file
                linecache.cache[file] = (0, None, lines, file)
        return step
