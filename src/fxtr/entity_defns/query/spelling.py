"""Expressions as Python text, for people to read and for replays to compare."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fxtr.entity_defns.query.trampoline import Recursion, unwind

if TYPE_CHECKING:
    from fxtr.entity_defns.query.expressions import Expression

_INFIX = frozenset(["==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "//", "%", "&", "|"])
_PREFIX = {"negate": "-", "not": "~"}


def spell(expression: Expression) -> str:
    pieces: list[str] = []
    unwind(_write(expression, pieces))
    return "".join(pieces)


def _write(expression: Expression, pieces: list[str]) -> Recursion[None]:
    for part in _spelling(expression):
        if isinstance(part, str):
            pieces.append(part)
        else:
            yield _write(part, pieces)


def _spelling(expression: Expression) -> list[str | Expression]:
    """The Python text of one node, with its operands left to be spelled."""
    operation, operands, settings = expression.operation, expression.operands, expression.settings
    if operation == "literal":
        return [settings[2]]
    if operation in _INFIX:
        return [*_enclosed(operands[0]), f" {operation} ", *_enclosed(operands[1])]
    if operation in _PREFIX:
        return [_PREFIX[operation], *_enclosed(operands[0])]
    if operation == "when":
        rest = operands[2] if len(operands) == 3 else "None"
        return ["when(", operands[0], ").then(", operands[1], ").otherwise(", rest, ")"]
    if operation == "struct":
        fields = zip(settings, operands, strict=True)
        return ["{", *listed([f"{name!r}: ", part] for name, part in fields), "}"]
    if operation == "expand":
        settings = (*settings[0], *filter(None, settings[1:]))
    shown = [s.__qualname__ if isinstance(s, type) else repr(s) for s in settings]
    receiver = [*_enclosed(operands[0]), "."] if operands else []
    arguments = listed([argument] for argument in (*operands[1:], *shown))
    return [*receiver, f"{operation}(", *arguments, ")"]


def _enclosed(operand: Expression) -> list[str | Expression]:
    is_operator = operand.operation in _INFIX or operand.operation in _PREFIX
    return ["(", operand, ")"] if is_operator else [operand]


def listed(items: Iterable[list[Any]]) -> list[Any]:
    """The parts of each item, with commas between the items."""
    return [part for item in items for part in (", ", *item)][1:]
