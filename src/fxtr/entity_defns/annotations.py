"""Reading type annotations, however and wherever they were written."""

import inspect
import sys
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Union, get_args, get_origin

_WRAPPERS = {"Required", "ReadOnly", "Final"}


def is_alias(annotation: object) -> bool:
    """Whether this is the name that a `type` statement (or its backport) makes."""
    return type(annotation).__name__ == "TypeAliasType"


def unwrap(annotation: Any) -> Any:
    """Take off `Annotated`, `NewType` and qualifiers, which do not change what a value is."""
    while True:
        origin = get_origin(annotation)
        if origin is Annotated or getattr(origin, "_name", None) in _WRAPPERS:
            annotation = get_args(annotation)[0]
        elif isinstance(annotation, typing.NewType):
            annotation = annotation.__supertype__
        else:
            return types.NoneType if annotation is None else annotation


def alias_value(annotation: Any) -> Any | None:
    """What a `type` alias stands for, with its arguments filled in. None if it is no alias."""
    alias = get_origin(annotation) or annotation
    if not is_alias(alias):
        return None
    module = sys.modules.get(alias.__module__)
    holder = types.SimpleNamespace(__annotations__={"value": alias.__value__})
    names = {**(vars(module) if module else {}), alias.__name__: alias}
    value = typing.get_type_hints(holder, names, include_extras=True)["value"]
    return substitute(value, dict(zip(alias.__type_params__, get_args(annotation), strict=False)))


def substitute(annotation: Any, arguments: Mapping[Any, Any]) -> Any:
    """Fill in an annotation's type variables."""
    if isinstance(annotation, typing.TypeVar):
        return arguments.get(annotation, annotation)
    if arguments and get_origin(annotation) and getattr(annotation, "__parameters__", ()):
        return annotation[tuple(arguments.get(name, name) for name in annotation.__parameters__)]
    return annotation


def is_union(annotation: object) -> bool:
    return get_origin(annotation) in (Union, types.UnionType)


def optional_of(annotation: object) -> Any | None:
    """The `X` of `X | None`. None for any other annotation."""
    members = get_args(annotation)
    if is_union(annotation) and len(members) == 2 and types.NoneType in members:
        return members[members[0] is types.NoneType]
    return None


def is_typed_dict(annotation: object) -> bool:
    """True for `typing`'s TypedDicts and for `typing_extensions`' own."""
    return isinstance(annotation, type) and hasattr(annotation, "__required_keys__")


def omittable_keys(typed_dict: Any, hints: Mapping[str, Any]) -> list[str]:
    """`__optional_keys__` alone misses qualifiers that were written as strings."""
    qualifier = {name: getattr(get_origin(hint), "_name", None) for name, hint in hints.items()}
    return [
        name
        for name in hints
        if qualifier[name] == "NotRequired"
        or (name in typed_dict.__optional_keys__ and qualifier[name] != "Required")
    ]


def local_types(cls: type) -> dict[str, Any]:
    """The types visible in the running functions that enclose the definition of `cls`."""
    found: dict[str, Any] = {}
    frame = inspect.currentframe() if "<locals>" in cls.__qualname__ else None
    while frame:
        if cls.__qualname__.startswith(f"{frame.f_code.co_qualname}.<locals>."):
            found = {name: x for name, x in frame.f_locals.items() if _names_a_type(x)} | found
        frame = frame.f_back
    return found


def _names_a_type(value: object) -> bool:
    kinds = (type, types.ModuleType, typing.NewType, typing.TypeVar)
    return isinstance(value, kinds) or is_alias(value) or get_origin(value) is not None


def field_types(cls: type, scope: Mapping[str, Any]) -> dict[str, Any]:
    """A class's annotations with strings resolved. `scope` adds names that its module lacks."""
    parameters = {each.__name__: each for each in getattr(cls, "__type_params__", ())}
    nested = {name: part for name, part in vars(cls).items() if _is_nested_class(part, cls)}
    names = {**scope, **local_types(cls), **parameters, **nested, cls.__name__: cls}
    return typing.get_type_hints(cls, localns=names, include_extras=True)


def _is_nested_class(part: object, cls: type) -> bool:
    return isinstance(part, type) and part.__qualname__.startswith(f"{cls.__qualname__}.")


def show(annotation: object) -> str:
    return annotation.__name__ if isinstance(annotation, type) else repr(annotation)[:200]
