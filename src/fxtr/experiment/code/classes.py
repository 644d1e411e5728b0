"""What counts in one of the project's classes: what its author wrote, and not what was generated.

The class is read as it is now, so attributes computed at import or set later count by value.
"""

import dataclasses
import enum
from collections.abc import Container, Iterator
from inspect import cleandoc
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from fxtr.core.entities import TAGGED_CLASSES
from fxtr.experiment.code import hints
from fxtr.experiment.code.credentials import is_credential
from fxtr.experiment.code.ownership import Project, namespace_of
from fxtr.experiment.code.passive import (
    ABSENT,
    ancestors,
    attributes,
    class_attribute,
    class_body,
    is_a,
    is_exactly,
    layers,
    name_of,
)

_BOOKKEEPING = frozenset(
    {"_abc_impl", "_asdict", "_is_protocol", "_is_runtime_protocol", "_make", "_replace"}
)
_FIELD_OPTIONS = ("default", "default_factory", "init", "repr", "compare", "kw_only", "metadata")
_ATTRS_OPTIONS = ("name", "default", "converter", "validator", "repr", "eq")


def members(cls: type, project: Project, quoted: Container[str] = ()) -> list[tuple[str, Any]]:
    """A class's fields, attributes and methods, by name. Only the order of fields matters."""
    body = dict(class_body(cls))
    written = {name: v for name, v in body.items() if _is_written(cls, name, v, project)}
    methods = sorted(name for name, value in written.items() if _is_method(value))
    data = [(name, value) for name, value in written.items() if name not in methods]
    return [*_declarations(cls, body, quoted), *data, *((name, written[name]) for name in methods)]


def description(cls: type) -> object:
    """The docstring that a JSON schema of the class would have, if any."""
    doc = class_body(cls).get("__doc__")
    is_generated = type(doc) is str and doc.startswith(f"{name_of(cls)}(")
    return None if is_generated else doc


def essence(cls: type) -> object:
    """What a class shares with its twin: `slots=True` makes a dataclass a second time.

    Whether `super()` in its methods leads to the first or the second depends on the Python.
    """
    return class_body(cls).get("__dataclass_fields__", cls)


def subclasses(cls: type) -> list[type]:
    """The direct subclasses, less those that running code makes or that have been redefined."""
    found: list[type] = type.__subclasses__(cls)
    return [
        each
        for each in found
        if "<locals>" not in each.__qualname__
        and namespace_of(each).get(each.__qualname__, each) is each
    ]


def stand_ins(cls: type) -> list[type]:
    """The tagged classes that an input declared as an untagged base may turn out to have."""
    if type(tag := class_body(cls).get("fxtr_type")) is not str or tag:
        return []
    return [each for _, each in sorted(TAGGED_CLASSES.items()) if cls in ancestors(each)]


def field_types(cls: type) -> list[Any]:
    return [
        hints.resolved(hint, namespace_of(base))
        for base in ancestors(cls)
        if type(annotations := class_body(base).get("__annotations__")) is dict
        for hint in annotations.values()
    ]


def has_behaviour(cls: type, project: Project) -> bool:
    """Whether a dataclass has methods or attributes, beyond the fields that its values show."""
    declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    fields = {"fxtr_type", *(field.name for field in declared)}
    return any(
        name not in fields and _is_written(base, name, value, project)
        for base in filter(project.owns_class, ancestors(cls))
        for name, value in class_body(base).items()
    )


def _is_reserved(name: str) -> bool:
    return name.startswith("_") and name.endswith("_")


def _is_method(value: object) -> bool:
    return is_exactly(layers(value)[-1], FunctionType, property)


def _is_written(cls: type, name: str, value: Any, project: Project) -> bool:
    if name in _BOOKKEEPING or is_a(value, (MemberDescriptorType, GetSetDescriptorType)):
        return False
    if is_a(value, enum.Enum) and type(value) is cls:
        return False
    if name_of(type(value)) == "_tuplegetter":
        return False
    function = layers(value)[-1]
    if _is_reserved(name) and type(function) is FunctionType:
        code = function.__code__
        generated = code.co_filename.startswith("<") and f"{name_of(cls)}." not in code.co_qualname
        return project.owns_function(function) and not generated
    return not _is_reserved(name) or type(value) is property


def _declarations(
    cls: Any, body: dict[str, Any], quoted: Container[str]
) -> Iterator[tuple[str, Any]]:
    namespace = namespace_of(cls)
    if type(annotations := body.get("__annotations__")) is dict and annotations:
        yield "__annotations__", {n: hints.resolved(h, namespace) for n, h in annotations.items()}
    if is_a(cls, enum.EnumType):
        for name, member in cls.__members__.items():
            extras = {n: v for n, v in attributes(member).items() if not _is_reserved(n)}
            yield name, [member._value_, extras] if extras else member._value_
    if "__dataclass_fields__" in body:
        options = body["__dataclass_params__"]
        yield (
            "__dataclass__",
            [options.init, options.repr, options.eq, options.order, options.frozen],
        )
        yield (
            "__fields__",
            {f.name: _options(f, _FIELD_OPTIONS, quoted) for f in dataclasses.fields(cls)},
        )
    if "__attrs_attrs__" in body:
        yield (
            "__fields__",
            [_options(field, _ATTRS_OPTIONS, quoted) for field in body["__attrs_attrs__"]],
        )
    if "__pydantic_decorators__" in body:
        yield from _pydantic_declarations(body, quoted)
    if class_attribute(type(cls), "__struct_defaults__") is not ABSENT:
        names = reversed(cls.__struct_fields__)
        yield "__defaults__", dict(zip(names, reversed(cls.__struct_defaults__), strict=False))
        yield "__encoding__", [cls.__struct_encode_fields__, cls.__struct_config__.tag]
    if "__required_keys__" in body:
        yield "__required_keys__", body["__required_keys__"]
    if generics := [base for base in body.get("__orig_bases__", ()) if hasattr(base, "__origin__")]:
        yield "__orig_bases__", generics


def _pydantic_declarations(
    body: dict[str, Any], quoted: Container[str]
) -> Iterator[tuple[str, Any]]:
    # The docstring is part of the JSON schema, which is sent to models.
    yield "__doc__", cleandoc(body.get("__doc__") or "")
    fields = body.get("__pydantic_fields__", {})
    options = {
        n: {**dict(f.__repr_args__()), "annotation": f.annotation} for n, f in fields.items()
    }
    yield "__fields__", {name: _counted(name, each, quoted) for name, each in options.items()}
    private = body.get("__private_attributes__", {})
    yield "__private__", {name: [v.default, v.default_factory] for name, v in private.items()}
    groups = attributes(body["__pydantic_decorators__"]).values()
    yield "__validators__", {name: v.info for group in groups for name, v in group.items()}


def _options(field: Any, names: tuple[str, ...], quoted: Container[str]) -> dict[str, Any]:
    return _counted(field.name, {name: getattr(field, name) for name in names}, quoted)


def _counted(name: str, options: dict[str, Any], quoted: Container[str]) -> dict[str, Any]:
    """A field's options. A default that is a credential is left out."""
    if is_credential(name, options.get("default"), quoted):
        options["default"] = None
    return {option: v for option, v in options.items() if v is not dataclasses.MISSING}
