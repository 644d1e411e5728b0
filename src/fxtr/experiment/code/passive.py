"""Look inside objects without running their code, which may raise, connect or never return."""

import copy
import gc
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import cycle, islice
from types import (
    CellType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

ABSENT: Any = object()
_MOST_CYCLED = 100_000
_ATOMS = frozenset(map(id, (type(None), bool, int, float, complex, str, bytes)))

# A metaclass may override any of these, so `type` is asked directly.
ancestors: Callable[[type], tuple[type, ...]] = vars(type)["__mro__"].__get__
bases_of: Callable[[type], tuple[type, ...]] = vars(type)["__bases__"].__get__
class_body: Callable[[type], Mapping[str, Any]] = vars(type)["__dict__"].__get__
flags_of: Callable[[type], int] = vars(type)["__flags__"].__get__
name_of: Callable[[type], str] = vars(type)["__name__"].__get__


def is_a(value: object, kinds: type | tuple[type, ...]) -> bool:
    """`isinstance`, without asking a proxy what class it pretends to have."""
    return issubclass(type(value), kinds)


def is_exactly(value: object, *kinds: type) -> bool:
    """Whether the value's type is one of these, without comparing through its metaclass."""
    return id(type(value)) in map(id, kinds)


def is_atom(value: object) -> bool:
    return id(type(value)) in _ATOMS


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def class_attribute(cls: type, name: str) -> Any:
    """An attribute as the class or its nearest base defines it, else ABSENT."""
    for base in ancestors(cls):
        if name in (body := class_body(base)):
            return body[name]
    return ABSENT


def instance_dict(value: object) -> dict[str, Any]:
    """The object's own `__dict__`, or an empty one."""
    descriptor = class_attribute(type(value), "__dict__")
    if is_a(descriptor, (GetSetDescriptorType, MemberDescriptorType)):
        with suppress(Exception):
            if is_a(found := descriptor.__get__(value), dict):
                return found  # type: ignore[no-any-return]
    return {}


def attributes(value: object) -> dict[str, Any]:
    """A copy of what an instance holds in its `__dict__` and slots."""
    found = {name: v for name, v in list(instance_dict(value).items()) if type(name) is str}
    for base in ancestors(type(value)):
        body = class_body(base)
        if "__slots__" in body or "__struct_fields__" in body:
            for name, slot in body.items():
                if type(slot) is MemberDescriptorType:
                    with suppress(AttributeError):
                        found[name] = slot.__get__(value)
    return found


def attribute(value: Any, name: str) -> Any:
    """What `value.name` leads to, else ABSENT. A property gives its getter, bound as a method."""
    if is_a(value, ModuleType):
        return instance_dict(value).get(name, ABSENT)
    cls = value if is_a(value, type) else type(value)
    if cls is not value and name in (held := attributes(value)):
        return held[name]
    member = class_attribute(cls, name)
    if is_exactly(member, classmethod, staticmethod):
        return MethodType(member.__func__, cls) if type(member) is classmethod else member.__func__
    if is_exactly(member, property, cached_property):
        member = member.fget if type(member) is property else member.func
    is_method = cls is not value and callable(member) and functions_in(member)
    return MethodType(member, value) if is_method else member


def members_of(value: Any) -> list[Any]:
    """A dict's values, or what another built-in collection holds."""
    if is_a(value, dict):
        return list(dict.values(value))
    return list(value) if is_exactly(value, list, tuple, deque, set, frozenset) else []


def cycled(value: "cycle[Any]") -> list[Any]:
    """What an `itertools.cycle` repeats, as far as that can be told without advancing it."""
    *sources, seen = (part for part in gc.get_referents(value) if part is not cycle)
    rest = []
    for source in sources:
        kind = type(source)  # An iterator over a callable would call it.
        if module_of(kind) == "builtins" and class_attribute(kind, "__length_hint__") is not ABSENT:
            rest = list(islice(copy.copy(source), _MOST_CYCLED))
    return [*seen, *rest][:_MOST_CYCLED]


def cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def cells(function: FunctionType) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def defaults(function: FunctionType) -> list[tuple[str, Any]]:
    code = function.__code__
    names = reversed(code.co_varnames[: code.co_argcount])
    positional = zip(names, reversed(function.__defaults__ or ()), strict=False)
    return [*positional, *(function.__kwdefaults__ or {}).items()]


def wrapped(value: Any) -> Any:
    """What a decorator's result, a step, a partial or a method calls, else ABSENT."""
    if is_a(value, (MethodType, staticmethod, classmethod)):
        return value.__func__
    if is_a(value, partial):
        return value.func
    if package_of(type(value)) == "fxtr":
        return getattr(value, "__wrapped__", ABSENT)
    return instance_dict(value).get("__wrapped__", ABSENT)


def layers(value: object) -> list[Any]:
    """A callable and all that it wraps, outermost first."""
    found: dict[int, object] = {}
    while value is not ABSENT and id(value) not in found:
        found[id(value)] = value
        value = wrapped(value)
    return list(found.values())


def functions_in(value: object) -> list[FunctionType]:
    return [layer for layer in layers(value) if type(layer) is FunctionType]


def module_of(cls: type) -> str:
    with suppress(AttributeError):
        if type(name := vars(type)["__module__"].__get__(cls)) is str:
            return name
    return "builtins"


def package_of(cls: type) -> str:
    return module_of(cls).partition(".")[0]
