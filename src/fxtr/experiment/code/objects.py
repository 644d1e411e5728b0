"""Take one object apart into the values that it counts by."""

import enum
import functools
import os
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from itertools import cycle
from pathlib import PurePath
from typing import Any, NamedTuple

from fxtr.core.secrets import HIDDEN
from fxtr.experiment.code import hints, libraries
from fxtr.experiment.code.credentials import is_credential
from fxtr.experiment.code.ownership import Project, namespace_of, public_name
from fxtr.experiment.code.passive import (
    ABSENT,
    attributes,
    cell_contents,
    class_attribute,
    cycled,
    instance_dict,
    is_a,
    is_atom,
    is_exactly,
    module_of,
    name_of,
    package_of,
    wrapped,
)
from fxtr.experiment.code.state import CONTAINERS, State

_SUBCLASSED_ATOMS: dict[type, Any] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes.__bytes__,
    bytearray: bytes,
}
_BUILT_IN_FUNCTIONS = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.MethodWrapperType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)


class Parts(NamedTuple):
    """One level of a value. The members of a "set" count in any order."""

    kind: str
    members: list[Any]


class Describer:
    """Splits any value but an atom, or one of the project's functions, classes and modules."""

    def __init__(self, project: Project, state: State, quoted: Container[str] = ()) -> None:
        self.is_credential = functools.partial(is_credential, quoted=quoted)
        self._project = project
        self._state = state

    def parts(self, value: Any) -> Parts:
        if libraries.is_generator(value):
            seed = functools.partial(libraries.seed_of, value)
            self._state.add_object(value, lambda: Parts("generator", seed()), lambda: ascii(seed()))
        elif type(value) is cycle:
            self._state.add_object(value, lambda: Parts("cycle", cycled(value)), lambda: "")
        snapshot: Parts | None = self._state.snapshot(value)
        return snapshot or self.present_parts(value)

    def present_parts(self, value: Any, *, empty: bool = False) -> Parts:
        """The parts that an object has now, or would have without its members."""
        if type(value) is Parts:
            return value
        try:
            if is_exactly(value, dict, list, tuple, set, frozenset):
                return self._contents(value, empty)
            return self._callable(value) or self._object(value, empty)
        except Exception:  # Libraries run their own code when asked for their data.
            return Parts("object", [type(value)])

    def pairs(self, holder: object, pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
        """Keys and values in turn, without credentials and with state as it started."""
        members: list[Any] = []
        for key, value in self._state.entries(holder, pairs):
            members += key, HIDDEN if self.is_credential(key, value) else value
        return members

    def portable(self, path: str) -> str:
        """A path that stays the same when the project is moved."""
        home = self._project.directory
        if home and f"{path}{os.sep}".startswith(f"{home}{os.sep}"):
            return "<project>" + path.removeprefix(str(home))
        return path

    def _contents(self, value: Any, empty: bool) -> Parts:
        if is_a(value, dict):
            items = OrderedDict.items(value) if is_a(value, OrderedDict) else dict.items(value)
            return Parts("dict", [] if empty else self.pairs(value, list(items)))
        base: Any = next(b for b in (list, tuple, set, frozenset, deque) if is_a(value, b))
        kind = "set" if base is frozenset else base.__name__
        return Parts(kind, [] if empty else list(base.__iter__(value)))

    def _callable(self, value: Any) -> Parts | None:
        if is_a(value, type):
            return Parts("name", [public_name(module_of(value), name_of(value))])
        if is_a(value, types.ModuleType):
            return Parts("name", [instance_dict(value).get("__name__")])
        if type(value) is types.FunctionType:
            return self._library_function(value)
        if type(value) is types.MethodType:
            return Parts("method", [value.__func__, _receiver(value.__self__)])
        if is_a(value, _BUILT_IN_FUNCTIONS):
            name = public_name(getattr(value, "__module__", None) or "", value.__qualname__)
            owner = getattr(value, "__self__", None)
            return Parts(
                "name", [name] if is_a(owner, types.ModuleType) else [name, _receiver(owner)]
            )
        if is_a(value, (functools.partial, functools.partialmethod)):
            keywords = self.pairs(value.keywords, value.keywords.items())
            return Parts("partial", [value.func, value.args, *keywords])
        if type(value) is property:
            return Parts("property", [value.fget, value.fset, value.fdel])
        if type(value) is functools.cached_property:
            return Parts("property", [value.func])
        if type(value) is functools.singledispatchmethod:
            return Parts("wrapper", [value.dispatcher])
        if not self._project.owns_class(type(value)) and (inner := wrapped(value)) is not ABSENT:
            return Parts("wrapper", [name_of(type(value)), inner])
        return None

    def _library_function(self, function: Any) -> Parts:
        """Its name, and whatever of the project's a library's decorator or factory gave it."""
        held = [wrapped(function), *map(cell_contents, function.__closure__ or ())]
        if type(registry := vars(function).get("registry")) is types.MappingProxyType:
            held += [part for pair in registry.items() for part in pair]  # singledispatch
        module = function.__globals__.get("__name__", "")
        if "__wrapped__" in vars(function):
            name, held = public_name(module, ""), [wrapped(function), *filter(self._is_own, held)]
        else:
            name = public_name(module, function.__qualname__)
            held = [v for v in held if is_atom(v) or self._is_own(v)]
        return Parts("name", [name, *held])

    def _is_own(self, value: Any) -> bool:
        if type(value) is types.FunctionType:
            return self._project.owns_function(value)
        return self._project.owns_class(value if is_a(value, type) else type(value))

    def _object(self, value: Any, empty: bool) -> Parts:
        cls = type(value)
        if is_a(value, PurePath):
            return Parts("path", [self.portable(str(value))])
        if is_a(value, enum.Enum):
            return Parts("object", [cls, value._name_, value._value_])
        if package_of(cls) in ("typing", "types", "typing_extensions") and (
            hint := hints.members(value)
        ):
            return Parts("hint", hint)
        owned = self._project.owns_class(cls)
        if not owned and libraries.is_resource(value):
            return Parts("resource", [cls])
        if (data := libraries.data_of(value)) is not None:
            return Parts("object", [cls, data, *(self._attributes(value, owned) if owned else ())])
        contents = self._inherited_contents(value, empty, owned)
        held = self._attributes(value, owned)
        if not contents and not held and not (owned and libraries.is_plain_class(cls)):
            with suppress(Exception):
                contents = libraries.reduced(value)
        return Parts("object", [cls, *contents, Parts("attributes", held)])

    def _inherited_contents(self, value: Any, empty: bool, owned: bool) -> list[Any]:
        if is_a(value, tuple) and type(names := class_attribute(type(value), "_fields")) is tuple:
            return [Parts("attributes", self.pairs(value, zip(names, value, strict=True)))]
        if is_a(value, defaultdict):
            return [self._without_defaults(value, empty), value.default_factory]
        if is_a(value, (*CONTAINERS, tuple, frozenset)):
            return [self._contents(value, empty)]
        if not owned and is_a(value, Mapping):
            return [Parts("dict", self.pairs(value, value.items()))]
        return [plain(value) for base, plain in _SUBCLASSED_ATOMS.items() if is_a(value, base)]

    def _without_defaults(self, value: Any, empty: bool) -> Parts:
        """A defaultdict, less the entries that merely reading it would add."""
        factory = value.default_factory
        is_blank = any(factory is kind for kind in (*CONTAINERS, int, float, str, Counter))
        items = [] if empty else list(dict.items(value))
        kept = [(k, v) for k, v in items if not (is_blank and type(v) is factory and not v)]
        return Parts("dict", self.pairs(value, kept))

    def _attributes(self, value: object, owned: bool) -> list[Any]:
        cls = type(value)
        held = [
            (name, member)
            for name, member in attributes(value).items()
            if not is_a(class_attribute(cls, name), functools.cached_property)
            and libraries.attribute_counts(cls, name, member, owned=owned)
        ]
        return self.pairs(value, held)


def _receiver(value: object) -> object:
    """A method's object, unless it is a library's own, as behind `from random import choice`."""
    if libraries.is_generator(value) and any(
        v is value for v in namespace_of(type(value)).values()
    ):
        return None
    return value
