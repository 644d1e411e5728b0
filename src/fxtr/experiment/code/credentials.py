"""Which values and literals are credentials, to be left out of digests and source."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from fxtr.core.secrets import is_credential_name, may_be_credential, register_secret
from fxtr.experiment.code.passive import is_exactly

_WORDS = re.compile(r"[^\d_-]*|.{,3}")
_SPECIAL_TOKEN = re.compile(r"<.{,20}>|\[.{,20}\]")


def is_credential(name: object, value: Any) -> bool:
    """Whether a named value is a credential, set or not. If so, `redact` hides it from now on."""
    if type(name) is not str or not is_credential_name(name):
        return False
    members = list(value.values()) if type(value) is dict else value
    members = members if is_exactly(members, list, tuple) else [value]
    if not all(is_exactly(member, str, bytes, type(None)) for member in members):
        return False
    texts = [member for member in members if type(member) is str]
    # Experiments have tokens and secrets of their own: a word to predict, or to keep from a model.
    is_ambiguous = name.lower().strip("_") in ("token", "secret", "secrets")
    if is_ambiguous and any(text and _WORDS.fullmatch(text) for text in texts):
        return False
    if "token" in name.lower() and any(map(_SPECIAL_TOKEN.fullmatch, texts)):
        return False
    for text in texts:
        register_secret(text)
    return True


def named_literals(node: ast.AST) -> Iterator[tuple[str, ast.Constant]]:
    """The strings in a piece of syntax that may be credentials, and the names they are given."""
    for child in ast.walk(node):
        for target, value in _namings(child):
            name = _name(target)
            for literal in value.values if isinstance(value, ast.BoolOp) else [value]:
                if (
                    isinstance(literal, ast.Constant)
                    and isinstance(literal.value, str)
                    and may_be_credential(name, literal.value)
                ):
                    yield name, literal


def _namings(node: ast.AST) -> list[tuple[object, object]]:
    match node:
        case ast.Assign(targets, value):
            return [(target, value) for target in targets]
        case ast.AnnAssign(target, _, value) | ast.keyword(target, value):
            return [(target, value)]
        case ast.Dict(keys, values):
            return list(zip(keys, values, strict=True))
        case ast.arguments():
            positional = reversed([*node.posonlyargs, *node.args])
            return [
                *zip(positional, reversed(node.defaults), strict=False),
                *zip(node.kwonlyargs, node.kw_defaults, strict=True),
            ]
        case ast.Call(ast.Attribute(_, "get" | "getenv" | "setdefault"), [name, default]):
            return [(name, default)]
    return []


def _name(target: object) -> str:
    match target:
        case str(name) | ast.Name(name) | ast.arg(name) | ast.Attribute(_, name):
            return name
        case ast.Constant(str(name)) | ast.Subscript(_, ast.Constant(str(name))):
            return name
    return ""
