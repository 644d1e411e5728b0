"""What counts in one of the project's classes: what its author wrote, and not what was generated.

The class is read as it is now, so attributes computed at import or set later count by value.
"""

import dataclasses
import enum
from collections.abc import Iterator
from inspect import cleandoc
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from fxtr.experiment.code import hints
from fxtr.experiment.code.credentials import is_credential
from fxtr.experiment.code.ownership import Project, namespace_of
from fxtr.experiment.code.passive import (
    ATOMS,
    attributes,
    class_body,
    is_a,
    is_dunder,
    layers,
    name_of,
    package_of,
)

_BOOKKEEPING = frozenset({"_abc_impl", "_is_protocol", "_is_runtime_protocol"})
_DECLARATIONS = (
    "__orig_bases__",
    "__required_keys__",
    "__struct_defaults__",
    "__struct_encode_fields__",
    "__pydantic_fields__",
    "__private_attributes__",
)
_FIELD_OPTIONS = ("default", "default_factory", "init", "repr", "compare", "kw_only", "metadata")
_ATTRS_OPTIONS = ("name", "default", "converter", "validator", "repr", "eq")


def members(cls: type, project: Project) -> list[tuple[str, Any]]:
    """A class's fields, attributes and methods, by name. Only the order of fields matters."""
    body = dict(class_body(cls))
    written = {name: v for name, v in body.items() if _is_written(cls, name, v, project)}
    methods = sorted(name for name, value in written.items() if _is_method(value))
    data = [(name, value) for name, value in written.items() if name not in methods]
    return [*_declarations(cls, body), *data, *((name, written[name]) for name in methods)]


def _is_method(value: object) -> bool:
    return type(layers(value)[-1]) in (FunctionType, property)


def _is_written(cls: type, name: str, value: Any, project: Project) -> bool:
    if name in _BOOKKEEPING or is_a(value, (MemberDescriptorType, GetSetDescriptorType)):
        return False
    if is_a(value, enum.Enum) and type(value) is cls:
        return False
    if (
        package_of(type(value)) in ("collections", "_collections")
        and name_of(type(value))[0] == "_"
    ):
        return False  # a named tuple's getter
    function = layers(value)[-1]
    if type(function) is FunctionType and name.startswith("_"):
        code = function.__code__
        generated = code.co_filename.startswith("<") and f"{name_of(cls)}." not in code.co_qualname
        return project.owns_function(function) and not (generated and is_dunder(name))
    is_reserved = name.startswith("_") and name.endswith("_")
    if is_reserved and name in ("__version__", "__tablename__"):
        return type(value) in ATOMS
    return not is_reserved or type(value) is property


def _declarations(cls: Any, body: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    namespace = namespace_of(cls)
    if type(annotations := body.get("__annotations__")) is dict and annotations:
        yield "__annotations__", {n: hints.resolved(h, namespace) for n, h in annotations.items()}
    if issubclass(cls, enum.Enum):
        for name, member in cls.__members__.items():
            extras = {n: v for n, v in attributes(member).items() if not n.startswith("_")}
            yield name, [member._value_, extras] if extras else member._value_
    if "__dataclass_fields__" in body:
        options = body["__dataclass_params__"]
        yield (
            "__dataclass__",
            [options.init, options.repr, options.eq, options.order, options.frozen],
        )
        yield "__fields__", {f.name: _options(f, _FIELD_OPTIONS) for f in dataclasses.fields(cls)}
    if "__attrs_attrs__" in body:
        yield "__fields__", [_options(field, _ATTRS_OPTIONS) for field in body["__attrs_attrs__"]]
    if "__pydantic_decorators__" in body:
        # Pydantic puts the docstring in the JSON schema, which is sent to models.
        yield "__doc__", cleandoc(body.get("__doc__") or "")
        groups = attributes(body["__pydantic_decorators__"]).values()
        yield "__validators__", {name: v.info for group in groups for name, v in group.items()}
    for name in _DECLARATIONS:
        if name == "__orig_bases__":
            value: Any = [b for b in body.get(name, ()) if hasattr(b, "__origin__")]
        elif name == "__pydantic_fields__":
            value = {n: _pydantic_options(n, field) for n, field in body.get(name, {}).items()}
        else:
            value = getattr(cls, name, None) if "__struct_fields__" in body else body.get(name)
        if value:
            yield name, value


def _options(field: Any, names: tuple[str, ...]) -> dict[str, Any]:
    options = {name: getattr(field, name) for name in names}
    return _without_credential(field.name, options)


def _pydantic_options(name: str, field: Any) -> dict[str, Any]:
    return _without_credential(
        name, {**dict(field.__repr_args__()), "annotation": field.annotation}
    )


def _without_credential(name: str, options: dict[str, Any]) -> dict[str, Any]:
    if is_credential(name, options.get("default")):
        options["default"] = None
    return {option: v for option, v in options.items() if v is not dataclasses.MISSING}
