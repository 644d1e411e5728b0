"""Which values and literals are credentials, to be left out of digests and source."""

import ast
import re
from collections.abc import Container, Iterator
from itertools import cycle
from pathlib import PurePath
from typing import Any

from fxtr.core.secrets import is_credential_name, may_be_credential, register_secret
from fxtr.experiment.code.passive import cycled, is_exactly

_WORDS = re.compile(r"[^\d_-]*|.{,3}")
_SPECIAL_TOKEN = re.compile(r"<.{,20}>|\[.{,20}\]")
_PASSWORD_WORD = re.compile("password|passphrase|secret", re.IGNORECASE)
_SENTENCE = re.compile(r"[^\W\d]+,? [^\W\d]+,? [^\W\d]+(?![\w=])")
_CREDENTIAL_FILE = re.compile(
    r"\.env\b.*|.*\.(env|pem)|\.envrc|[._]netrc|\.pgpass|id_(rsa|ed25519)"
)


def is_credential_file(path: PurePath) -> bool:
    return bool(_CREDENTIAL_FILE.fullmatch(path.name)) or any(
        map(is_credential_name, (path.name, path.stem))
    )


def password_label(name: object) -> str | None:
    """What `PASSWORDS`, `password` and `_password` share. None if the name is not a password's."""
    is_password = type(name) is str and _PASSWORD_WORD.search(name)
    return str(name).lower().strip("_").removesuffix("s") if is_password else None


def quoted_passwords(function: ast.AST, source: str) -> set[str]:
    """The labels of the passwords that a function puts in a sentence or looks for in other text.

    Nobody does that with a real one: these are an experiment's data.
    """
    nodes = ast.walk(function) if _PASSWORD_WORD.search(source) else ()
    parts = (inner for node in nodes for part in _quoted(node) for inner in ast.walk(part))
    return {label for part in parts if (label := password_label(last_name(part)))}


def _quoted(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Compare(left, [ast.In() | ast.NotIn() | ast.Eq() | ast.NotEq()], [right]):
            parts = [left, right]
        case ast.BinOp(left, ast.Add() | ast.Mod(), right):
            parts = [left, right]
        case ast.JoinedStr(pieces):
            parts = pieces
        case ast.Call(ast.Attribute(template, "format" | "render" | "substitute"), given, named):
            parts = [template, *given, *(keyword.value for keyword in named)]
        case _:
            return []
    literals = [str(part.value) for part in parts if isinstance(part, ast.Constant)]
    needs_sentence = literals or isinstance(node, ast.JoinedStr | ast.BinOp)
    return parts if not needs_sentence or any(map(_SENTENCE.search, literals)) else []


def is_credential(name: object, value: Any, quoted: Container[object] = ()) -> bool:
    """Whether a named value is a credential, set or not. If so, `redact` hides it from now on.

    `quoted` has the labels of the passwords that are data.
    """
    if type(name) is not str or not is_credential_name(name) or password_label(name) in quoted:
        return False
    members = list(value.values()) if type(value) is dict else value
    members = cycled(value) if type(value) is cycle else members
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
            name = last_name(target)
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


def last_name(target: object) -> str:
    """The last name or key in an expression such as `a.b` or `a["b"]`, if it ends in one."""
    match target:
        case str(name) | ast.Name(name) | ast.arg(name) | ast.Attribute(_, name):
            return name
        case ast.Constant(str(name)) | ast.Subscript(_, ast.Constant(str(name))):
            return name
    return ""
