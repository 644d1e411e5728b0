"""What each row-wise operation computes, on whole Arrow columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fxtr.entity_defns.array.arrow import arrow_type
from fxtr.entity_defns.query.binding import Bound
from fxtr.entity_defns.query.columns import Column, column_of, constant, convert, only_where
from fxtr.entity_defns.query.errors import QueryError
from fxtr.entity_defns.query.schemas import common
from fxtr.entity_defns.schema import (
    BYTES,
    FLOAT,
    INT,
    STR,
    ListOf,
    Primitive,
    Ref,
    Schema,
    non_null,
)

_COMPARISONS = {
    "==": pc.equal,
    "!=": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
}


def _remainder(dividend: Column, divisor: Column) -> Column:
    if pa.types.is_floating(dividend.type):
        return _in_sql("{0} % {1}", [dividend, divisor], FLOAT)
    # The smallest int has no quotient by -1, though it has a remainder.
    divisor = pc.if_else(pc.equal(divisor, constant(-1, INT)), constant(1, INT), divisor)
    return pc.subtract(dividend, pc.multiply(pc.divide_checked(dividend, divisor), divisor))


# These take operands that have been converted to the result's type.
_ARITHMETIC: dict[str, Callable[..., Column]] = {
    "+": pc.add_checked,
    "-": pc.subtract_checked,
    "*": pc.multiply_checked,
    "/": pc.divide_checked,
    "//": pc.divide_checked,
    "%": _remainder,
    "negate": pc.negate_checked,
    "abs": pc.abs_checked,
    "sqrt": pc.sqrt_checked,
    "log": pc.ln_checked,
    "exp": pc.exp,
}

_ARROW: dict[str, Callable[..., Column]] = {
    "not": pc.invert,
    "is_null": pc.is_null,
    "is_not_null": pc.is_valid,
    "lower": pc.utf8_lower,
    "upper": pc.utf8_upper,
    "strip": pc.utf8_trim_whitespace,
}

# A Python index, which may count from the end, as an offset within the first operand.
_OFFSET = "CASE WHEN {n} < 0 THEN greatest(len({{0}}) + {n}, 0) ELSE least({n}, len({{0}})) END"
_SLICE = f"array_slice({{0}}, {_OFFSET.format(n='{1}')} + 1, {_OFFSET.format(n='{2}')})"

_SQL = {
    "==": "{0} = {1}",
    "!=": "{0} != {1}",
    "contains": "contains({0}, {1})",
    "starts_with": "starts_with({0}, {1})",
    "ends_with": "ends_with({0}, {1})",
    "replace": "replace({0}, {1}, {2})",
    "matches": "regexp_matches({0}, {1})",
    "extract": "regexp_extract_all({0}, {1}, {2})[1]",  # regexp_extract gives "" for no match
    "split": "CASE WHEN {1} IS NOT NULL THEN string_split({0}, {1}) END",
    "join": "CASE WHEN len({0}) = list_count({0}) "
    "THEN coalesce(list_aggregate({0}, 'string_agg', {1}), '') END",
    "get": "list_extract({0}, CASE WHEN {1} BETWEEN -len({0}) AND -1 THEN {1} "
    "WHEN {1} BETWEEN 0 AND len({0}) - 1 THEN {1} + 1 END)",
    "slice": "CASE WHEN {0} IS NULL OR {1} IS NULL OR {2} IS NULL THEN NULL "
    f"ELSE {_SLICE} END",
}
_SQL_TYPES = {int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", str: "VARCHAR"}


def apply(node: Bound, operands: Sequence[Column]) -> Column:
    """Compute one operation. Raises `QueryError` or `ArrowInvalid` if any row makes it fail."""
    result = _apply(node, operands)
    if node.can_fail and non_null(node.schema) == FLOAT:
        check_finite(result)
    return result


def check_finite(numbers: pa.Array) -> None:
    if not pc.all(pc.is_finite(numbers), min_count=0).as_py():
        raise QueryError("the result is NaN or infinite")


def _apply(node: Bound, operands: Sequence[Column]) -> Column:
    operation, result = node.operation, non_null(node.schema)
    first, given = operands[0], non_null(node.operands[0].schema)
    match operation:
        case "+" if result == STR:
            return pc.binary_join_element_wise(*operands, constant("", STR))
        case _ if operation in _ARITHMETIC:
            return _ARITHMETIC[operation](*(convert(operand, result) for operand in operands))
        case _ if operation in _ARROW:
            return _ARROW[operation](*operands)
        case _ if operation in _COMPARISONS and isinstance(given, Primitive | Ref):
            return _compare(_COMPARISONS[operation], *operands)
        case "==" | "!=":
            shared = common(given, node.operands[1].schema) or given
            operands = [convert(operand, shared) for operand in operands]
        case "field":
            return pc.struct_field(first, [first.type.get_field_index(node.settings[0])])
        case "is_in":
            return _is_in(first, node.settings[0], given)
        case "cast":
            return _cast(first, given, result)
        case "round":
            return pc.round_binary(convert(first, FLOAT), operands[1].cast(pa.int32()))
        case "length" if isinstance(given, ListOf):
            return convert(pc.list_value_length(first), INT)
        case "length":
            return convert(pc.utf8_length(first) if given == STR else pc.binary_length(first), INT)
    return _in_sql(_SQL[operation], operands, result)


def _in_sql(template: str, operands: Sequence[Column], schema: Schema) -> pa.Array:
    from fxtr.entity_defns.query.database import compute

    return compute(template, operands, arrow_type(schema))


def _compare(comparison: Callable[..., Column], left: Column, right: Column) -> Column:
    try:
        return comparison(left, right)
    except pa.ArrowInvalid:
        # An int beyond 2**53 meets a float. Rounding it can mislead only by making a tie.
        rounded = [convert(side, FLOAT) for side in (left, right)]
        tied = pc.equal(*rounded)
        exact = [only_where(tied, side).cast(pa.decimal128(38)) for side in (left, right)]
        return pc.if_else(tied, comparison(*exact), comparison(*rounded))


def _is_in(column: pa.Array, candidates: list[Any], schema: Schema) -> pa.Array:
    known = column_of([candidate for candidate in candidates if candidate is not None], schema)
    if schema == FLOAT:  # Adding zero makes -0.0 and 0.0 one value.
        column, known = (pc.add(numbers, constant(0.0, FLOAT)) for numbers in (column, known))
    found = pc.is_in(column, known)
    return only_where(found if len(known) < len(candidates) else column.is_valid(), found)


def _cast(column: pa.Array, given: Schema, wanted: Schema) -> pa.Array:
    assert isinstance(wanted, Primitive)
    if given == wanted or (given, wanted) == (INT, FLOAT):
        return convert(column, wanted)
    if BYTES in (given, wanted):
        return column.cast(arrow_type(wanted))
    return _in_sql(f"CAST({{0}} AS {_SQL_TYPES[wanted.python_type]})", [column], wanted)
