"""Values that do not survive pickling, and that a worker can make again for itself."""

import ast
import io
import os
import random
import sys
import threading
import weakref
from collections.abc import Iterator
from operator import attrgetter
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import msgspec

from fxtr.experiment.code import sources
from fxtr.experiment.code.libraries import is_generator
from fxtr.experiment.code.ownership import file_of

_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_STRUCT_OPTIONS = (
    *("frozen", "eq", "order", "array_like", "gc", "weakref", "dict", "cache_hash"),
    *("repr_omit_defaults", "omit_defaults", "forbid_unknown_fields", "tag", "tag_field"),
)


def remaker(value: object, modules: list[ModuleType]) -> FunctionType | None:
    """A function that repeats `client = OpenAI(...)`, if that line alone made the value."""
    if isinstance(value, io.IOBase | Iterator | list | dict | set):  # these hold what came later
        return None
    for module in modules:
        file = file_of(vars(module))
        # With several versions, the file has been edited and may no longer say what was run.
        if file is None or len(versions := list(sources.versions(file))) != 1:
            continue
        tree = ast.parse(versions[0].text)
        for name in [name for name, each in vars(module).items() if each is value]:
            if call := _only_making(tree, name):
                function = ast.parse("lambda: None", mode="eval")
                function.body.body = call  # type: ignore[attr-defined]
                made: FunctionType = eval(compile(function, file, "eval"), vars(module))
                return made
    return None


def _only_making(tree: ast.Module, name: str) -> ast.Call | None:
    """The call assigned to a global that is never reassigned, altered or used at the top level."""
    statements = [s for s in tree.body if not isinstance(s, (*_DEFINITIONS, ast.ClassDef))]
    mentions = [s for s in statements for node in ast.walk(s) if _is_named(node, name)]
    changes = [
        node
        for node in ast.walk(tree)
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        and any(_is_named(part, name) for part in ast.walk(node))
    ]
    match mentions, changes:
        case [ast.Assign(value=ast.Call() as call) | ast.AnnAssign(value=ast.Call() as call)], [
            ast.Name()
        ]:
            return call
    return None


def _is_named(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def is_random_generator(value: object) -> bool:
    """Whether it is a generator with a state that could be copied."""
    return is_generator(value) and not isinstance(value, random.SystemRandom)


def workers_own(value: object) -> tuple[Any, ...] | None:
    """A reduction for what belongs to one process, so that a worker uses its own."""
    if value is os.environ:  # a copy would also carry the launcher's credentials to a cluster
        return getattr, (os, "environ")
    if type(value) in _LOCKS:
        return _LOCKS[type(value)], ()
    if type(value) is weakref.WeakKeyDictionary:  # such as a `singledispatch` function's cache
        return weakref.WeakKeyDictionary, (dict(value),)
    if type(value) is random.SystemRandom:
        return random.SystemRandom, ()
    # `from random import choice` binds the module's hidden generator.
    for name in ("random", "numpy.random") if is_random_generator(value) else ():
        if name in sys.modules and sys.modules[name].random.__self__ is value:
            return attrgetter("random.__self__"), (sys.modules[name],)
    return None


def struct_reduction(cls: type[msgspec.Struct]) -> tuple[Any, ...]:
    """A Struct's layout is fixed when its class is made, so cloudpickle's copy has no fields."""
    config = cls.__struct_config__
    options = {name: getattr(config, name) for name in _STRUCT_OPTIONS}
    fields = [(each.name, _field_options(each)) for each in msgspec.structs.fields(cls)]
    members = {
        name: member
        for name, member in vars(cls).items()
        if not name.startswith(("__struct_", "__msgspec_", "__slots__", "__weakref__", "__dict__"))
        and not isinstance(member, MemberDescriptorType)
    }
    positional = len(cls.__match_args__)
    hook = {name: members[name] for name in ["__post_init__"] if name in members}
    arguments = (cls.__name__, cls.__bases__, fields, positional, hook, options)
    return _make_struct, arguments, members, None, None, _set_members


def _field_options(field: msgspec.structs.FieldInfo) -> dict[str, Any]:
    defaults = {"default": field.default, "default_factory": field.default_factory}
    given = {name: value for name, value in defaults.items() if value is not msgspec.NODEFAULT}
    return {"name": field.encode_name, **given}


def _make_struct(
    name: str,
    bases: tuple[type, ...],
    fields: list[tuple[str, dict[str, Any]]],
    positional: int,
    namespace: dict[str, Any],
    options: dict[str, Any],
) -> type:
    specs = [(field, Any, msgspec.field(**given)) for field, given in fields]
    kw_only = positional < len(fields)
    own = specs[positional:] if kw_only else specs
    return msgspec.defstruct(
        name, own, bases=bases, namespace=namespace, kw_only=kw_only, **options
    )


def _set_members(cls: type, members: dict[str, Any]) -> None:
    for name, member in members.items():
        setattr(cls, name, member)
