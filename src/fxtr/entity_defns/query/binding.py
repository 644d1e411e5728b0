"""The type rules of expressions: resolve names against an array type, and refuse misfits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fxtr.entity_defns.errors import ArrayTypeError
from fxtr.entity_defns.query.errors import QueryError, brief, unknown
from fxtr.entity_defns.query.expressions import Expression
from fxtr.entity_defns.query.schemas import (
    common,
    nullable_like,
    position_of,
)
from fxtr.entity_defns.query.trampoline import Recursion, unwind
from fxtr.entity_defns.schema import (
    BOOL,
    BYTES,
    FLOAT,
    INT,
    STR,
    ArrayType,
    ListOf,
    Nullable,
    Primitive,
    Ref,
    Schema,
    Struct,
    non_null,
    to_plain,
)

AGGREGATIONS = frozenset(
    ["count", "n_unique", "sum", "mean", "min", "max", "median", "quantile", "std", "var"]
)

# Operations that some values make fail. They are computed only for the rows that need them.
FALLIBLE = frozenset(
    {"+", "-", "*", "/", "//", "%", "negate", "abs", "round", "sqrt", "log", "exp"}
    | {"cast", "expand", "matches", "extract"}
)

_ARITHMETIC: dict[tuple[Schema, ...], Schema] = {(INT, INT): INT, (FLOAT, FLOAT): FLOAT}
_TEXTS = ListOf(STR)

# For each operation, its result by operand types. The first row that fits wins; ints fit floats.
_SIGNATURES: dict[str, dict[tuple[Schema, ...], Schema]] = {
    "+": {**_ARITHMETIC, (STR, STR): STR},
    **dict.fromkeys(["-", "*", "//", "%"], _ARITHMETIC),
    "/": {(FLOAT, FLOAT): FLOAT},
    **{name: {(INT,): INT, (FLOAT,): FLOAT} for name in ["negate", "abs"]},
    **{name: {(FLOAT,): FLOAT} for name in ["sqrt", "log", "exp"]},
    "round": {(FLOAT, INT): FLOAT},
    **{name: {(BOOL, BOOL): BOOL} for name in ["&", "|"]},
    "not": {(BOOL,): BOOL},
    **{name: {(STR,): STR} for name in ["lower", "upper", "strip"]},
    **{name: {(STR, STR): BOOL} for name in ["contains", "starts_with", "ends_with", "matches"]},
    "length": {(STR,): INT, (BYTES,): INT},
    "slice": {(STR, INT, INT): STR},
    "replace": {(STR, STR, STR): STR},
    "extract": {(STR, STR, INT): Nullable(STR)},
    "split": {(STR, STR): _TEXTS},
    "join": {(_TEXTS, STR): STR, (ListOf(Nullable(STR)), STR): Nullable(STR)},
}


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Bound:
    """An expression with its schema, and with its settings resolved."""

    operation: str
    schema: Schema
    operands: tuple[Bound, ...]
    settings: tuple[Any, ...]
    written: Expression
    can_fail: bool = False

    @property
    def path(self) -> tuple[str, ...] | None:
        """The chain of fields, if this only reads the value or a part of it."""
        names, node = [], self
        while node.operation == "field":
            names.append(node.settings[0])
            node = node.operands[0]
        return tuple(reversed(names)) if node.operation == "value" else None


def bind(expression: Expression, type: ArrayType) -> Bound:
    """Type an expression that is computed for each row of an array of `type`."""
    return unwind(_bind(expression, type, None))


def bind_summary(expression: Expression, type: ArrayType) -> tuple[Bound, list[Bound]]:
    """Type an expression that is computed for each group, and list its aggregations.

    In the result, the operation "summary" stands for the aggregation at a position in that list.
    """
    aggregations: list[Bound] = []
    return unwind(_bind(expression, type, aggregations)), aggregations


def _bind(
    expression: Expression, type: ArrayType, aggregations: list[Bound] | None
) -> Recursion[Bound]:
    operation = expression.operation
    aggregates = operation in AGGREGATIONS
    if aggregates and aggregations is None:
        raise QueryError(
            f"{brief(expression)} is an aggregation. It belongs among the results of aggregate(), "
            "and not inside another aggregation."
        )
    if aggregations is not None and operation in ("dim", "value"):
        raise QueryError(
            f"In aggregate(), {brief(expression)} must be inside an aggregation such as mean()."
        )
    operands: list[Bound] = []
    for operand in expression.operands:
        operands.append((yield _bind(operand, type, None if aggregates else aggregations)))
    bound = _typed(expression, operands, type)
    if aggregates and aggregations is not None:
        aggregations.append(bound)
        return Bound("summary", bound.schema, (), (len(aggregations) - 1,), expression)
    return bound


def _typed(expression: Expression, operands: list[Bound], type: ArrayType) -> Bound:
    operation, settings = expression.operation, expression.settings
    schemas = [operand.schema for operand in operands]
    schema: Schema | None
    if operation == "value":
        schema = type.schema
    elif operation == "dim":
        settings = (position_of(settings[0], type),)
        schema = INT if type.dims[settings[0]].kind is int else STR
    elif operation == "literal":
        schema = settings[1]
    elif operation == "is_in":
        settings = _candidates(expression, schemas[0])
        schema = Nullable(BOOL) if None in settings[0] else nullable_like(BOOL, *schemas)
    elif operation == "expand" and isinstance(reference := non_null(schemas[0]), Ref):
        from fxtr.entity_defns.query.entity_fields import expansion

        entity_type, fields = expansion(reference, *settings)
        settings, schema = (entity_type,), nullable_like(fields, *schemas)
    elif operation in AGGREGATIONS:
        schema = _aggregation_schema(operation, non_null(schemas[0]) if schemas else INT)
    else:
        schema = _schema(operation, schemas, settings)
    if schema is None:
        given = " and ".join(map(str, schemas))
        raise QueryError(
            f"{brief(expression)} does not work on {given}. "
            "Pick a field with field(), or convert with cast()."
        )
    can_fail = operation in FALLIBLE or any(operand.can_fail for operand in operands)
    return Bound(operation, schema, tuple(operands), settings, expression, can_fail)


def _schema(operation: str, schemas: list[Schema], settings: Sequence[Any]) -> Schema | None:
    """The result's schema, or None when the operands do not fit."""
    match operation, schemas:
        case "struct", _:
            return Struct.of(dict(zip(settings, schemas, strict=True)))
        case "is_null" | "is_not_null", _:
            return BOOL
        case "fill_null", [first, second]:
            return common(non_null(first), second if first != non_null(first) else non_null(second))
        case "when", [condition, chosen] if non_null(condition) == BOOL:
            return Nullable(chosen)
        case "when", [condition, chosen, other] if non_null(condition) == BOOL:
            return common(chosen, other)
    result = _null_free_schema(operation, [non_null(schema) for schema in schemas], settings)
    return result and nullable_like(result, *schemas)


def _null_free_schema(
    operation: str, schemas: list[Schema], settings: Sequence[Any]
) -> Schema | None:
    match operation, schemas:
        case "field", [Struct() as record]:
            if settings[0] not in record.by_name:
                raise unknown("field", settings[0], record.by_name)
            return record.by_name[settings[0]]
        case "field", [Ref()]:
            raise QueryError(f"To read {settings[0]!r} of a referenced entity, expand() it first.")
        case "==" | "!=", [first, second] if common(first, second):
            return BOOL
        case "<" | "<=" | ">" | ">=", [Primitive() | Ref() as a, b] if common(a, b):
            return BOOL
        case "cast", [Primitive() as given]:
            return _cast_schema(given, settings[0])
        case "length", [ListOf()]:
            return INT
        case "contains", [ListOf() as items, item] if common(items.item, item):
            return BOOL
        case "get", [ListOf() as items, index] if index == INT:
            return Nullable(items.item)
        case "slice", [ListOf() as items, start, stop] if start == stop == INT:
            return items
    for wanted, result in _SIGNATURES.get(operation, {}).items():
        if all(a == b or (a, b) == (INT, FLOAT) for a, b in zip(schemas, wanted, strict=True)):
            return result
    return None


def _cast_schema(given: Primitive, target: object) -> Schema | None:
    if not isinstance(target, type) or target not in (int, float, bool, str, bytes):
        raise QueryError(f"cast() takes int, float, bool, str or bytes, not {brief(target)}.")
    result = Primitive(target)
    return None if BYTES in (given, result) and not {given, result} <= {STR, BYTES} else result


def _aggregation_schema(operation: str, given: Schema) -> Schema | None:
    if operation in ("count", "n_unique"):
        return INT
    if operation in ("min", "max"):
        return Nullable(given) if isinstance(given, Primitive | Ref) else None
    if given not in (INT, FLOAT, BOOL):
        return None
    if operation == "sum":
        return FLOAT if given == FLOAT else INT
    return Nullable(FLOAT)


def _candidates(expression: Expression, operand: Schema) -> tuple[list[Any]]:
    """The constants of `is_in`, as plain values of the operand's schema."""
    schema, candidates = non_null(operand), expression.settings[0]
    if not isinstance(schema, Primitive | Ref):
        raise QueryError(f"is_in() works on primitives and references, not on {operand}.")
    if schema == INT:  # 2.0 equals the int 2, and 2.5 equals no int.
        candidates = [
            int(c) if isinstance(c, float) else c
            for c in candidates
            if not isinstance(c, float) or c.is_integer()
        ]
    try:
        return (list(map(to_plain(Nullable(schema)), candidates)),)
    except ArrayTypeError as error:
        raise QueryError(f"A candidate of {brief(expression)} does not fit: {error}") from None
