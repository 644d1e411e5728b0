"""A digest of a function's syntax tree that is the same on every Python."""

import ast
import hashlib
from collections.abc import Collection
from inspect import cleandoc

from fxtr.core.secrets import HIDDEN
from fxtr.experiment.code.credentials import is_credential, named_literals

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_IGNORED_FIELDS = frozenset({"ctx", "kind", "type_comment", "simple"})


def tree_digest(node: FunctionNode, quoted: Collection[str]) -> str:
    """Hash the parameters and body.

    Decorators, defaults and annotations ran when the function was defined: they count by value.
    """
    args = node.args
    groups = (args.posonlyargs, args.args, [args.vararg], args.kwonlyargs, [args.kwarg])
    parameters = [[arg.arg for arg in group if arg] for group in groups]
    hidden = {
        id(text) for name, text in named_literals(node) if is_credential(name, text.value, quoted)
    }
    tokens = _tokens([type(node).__name__, parameters, node.body], hidden)
    return hashlib.sha256(" ".join(tokens).encode()).hexdigest()


def first_line(node: ast.stmt | ast.expr) -> int:
    """Where a definition starts, decorators included."""
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def shown_source(node: FunctionNode, lines: list[bytes]) -> str:
    """The function as it was typed, but for credentials."""
    first, last = first_line(node), node.end_lineno or 0
    shown = lines[first - 1 : last]
    shown[-1] = shown[-1][: node.end_col_offset]
    literals = {(text.lineno, text.col_offset): text for _, text in named_literals(node)}
    for _, text in sorted(literals.items(), reverse=True):
        start, end = text.lineno - first, (text.end_lineno or 0) - first
        before, after = shown[start][: text.col_offset], shown[end][text.end_col_offset :]
        shown[start : end + 1] = [b'%b"%b"%b' % (before, HIDDEN.encode(), after)]
    if isinstance(node, ast.Lambda):
        shown[0] = shown[0][node.col_offset :]
    else:
        indent = lines[node.lineno - 1][: node.col_offset]
        shown = [line.removeprefix(indent) for line in shown]
    return b"\n".join(shown).decode()


def _tokens(root: object, hidden: Collection[int]) -> list[str]:
    tokens, stack = [], [root]
    while stack:
        item = stack.pop()
        if isinstance(item, ast.Constant):
            value = HIDDEN if id(item) in hidden else item.value
            tokens.append(f"={hex(value) if type(value) is int else ascii(value)}")
        elif isinstance(item, ast.AST):
            fields = _fields(item)
            tokens.append(f"{type(item).__name__}({','.join(fields)})")
            stack += fields.values()
        elif isinstance(item, list):
            members = [member for member in item if not _does_nothing(member)]
            tokens.append(f"[{len(members)}]")
            stack += members
        else:
            tokens.append(ascii(item))
    return tokens


def _fields(node: ast.AST) -> dict[str, object]:
    """A node's fields, less the empty ones, which newer Pythons add."""
    fields = {name: value for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS}
    match node:
        case ast.JoinedStr(pieces):
            fields["values"] = _merged(pieces)
        case ast.FormattedValue(format_spec=ast.Constant() as spec):
            fields["format_spec"] = ast.JoinedStr([spec])
        case ast.ClassDef(bases=bases) if any("BaseModel" in ast.unparse(base) for base in bases):
            fields["doc"] = cleandoc(ast.get_docstring(node) or "")
    return {name: v for name, v in sorted(fields.items()) if v is not None and v != []}


def _merged(pieces: list[ast.expr]) -> list[object]:
    """An f-string's pieces, whose text each Python splits in its own places."""
    merged: list[object] = []
    for piece in pieces:
        if not isinstance(piece, ast.Constant):
            merged.append(piece)
        elif merged and isinstance(merged[-1], str):
            merged[-1] += str(piece.value)
        elif piece.value:
            merged.append(piece.value)
    return merged


def _does_nothing(node: object) -> bool:
    return isinstance(node, ast.Pass) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )
