"""Type annotations as values, the same whether or not they are quoted."""

import re
import types
import typing
from typing import Any

from fxtr.experiment.code.ownership import Namespace
from fxtr.experiment.code.passive import is_a, package_of


def resolved(hint: Any, namespace: Namespace) -> Any:
    """An annotation with its quoted names looked up. Those that cannot be stay as text."""
    if type(hint) is typing.ForwardRef:
        hint = hint.__forward_arg__
    if hint is None:
        return type(None)
    if not is_a(hint, str) and package_of(type(hint)) not in ("types", "typing"):
        return hint
    holder = types.SimpleNamespace(__annotations__={"hint": hint})
    try:
        return typing.get_type_hints(holder, dict(namespace), {}, include_extras=True)["hint"]
    except Exception:  # A name is local, or imported for type checkers only.
        names = re.findall(r"\w+", hint) if type(hint) is str else []
        return [hint, *(namespace[name] for name in names if name in namespace)]


def members(hint: Any) -> list[Any] | None:
    """The parts of a `typing` construct, or None for any other object."""
    if (origin := typing.get_origin(hint)) is not None:
        is_union = origin is typing.Union or origin is types.UnionType
        if origin is typing.Annotated:
            origin = "Annotated"  # a class before Python 3.13
        return ["Union" if is_union else origin, *typing.get_args(hint)]
    match type(hint).__name__:
        case "ForwardRef":
            return [hint.__forward_arg__]
        case "TypeAliasType":
            return [hint.__name__, hint.__value__]
        case "NewType":
            return [hint.__name__, hint.__supertype__]
        case "TypeVar":
            return [hint.__name__, hint.__bound__, hint.__constraints__]
        case "ParamSpec" | "TypeVarTuple":
            return [hint.__name__]
        case name if name.endswith("SpecialForm"):
            return [hint.__name__]
    return None
