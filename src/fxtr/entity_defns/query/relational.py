"""Aggregates and joins, which DuckDB computes from columns that are already evaluated."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from fxtr.entity_defns.array.arrow import arrow_type, int_column, one_chunk, struct_column
from fxtr.entity_defns.query import stages
from fxtr.entity_defns.query.binding import Bound
from fxtr.entity_defns.query.columns import convert
from fxtr.entity_defns.query.database import numbered_table, select
from fxtr.entity_defns.query.errors import QueryError, brief
from fxtr.entity_defns.query.kernels import check_finite
from fxtr.entity_defns.query.rows import Rows
from fxtr.entity_defns.query.schemas import common
from fxtr.entity_defns.schema import BOOL, FLOAT, INT, ArrayType, non_null

_AGGREGATIONS = {
    "count": "count({0})",
    "n_unique": "count(DISTINCT {0}) + (count(*) > count({0}))::BIGINT",
    "sum": "coalesce(sum({0}), 0)",
    "mean": "avg({0})",
    "min": "min({0})",
    "max": "max({0})",
    "median": "quantile_cont({0}::DOUBLE, 0.5)",
    "quantile": "quantile_cont({0}::DOUBLE, '{1!r}'::DOUBLE)",
    "std": "stddev_samp({0})",
    "var": "var_samp({0})",
}
# Compensated sums, whose error does not grow with the number of rows.
_OF_FLOATS = {"sum": "coalesce(fsum({0}), 0)", "mean": "fsum({0}) / nullif(count({0}), 0)"}


def aggregate(stage: stages.Aggregate, rows: Rows, type: ArrayType) -> Rows:
    columns = [rows.evaluate(group) for group in stage.groups]
    groups = [f"c{position}" for position in range(len(columns))]
    results = [_aggregation_sql(node, rows, columns) for node in stage.aggregations]
    text = f"SELECT {', '.join(groups + results)} FROM t"
    if rows.live is not None:
        text += f" WHERE c{len(columns)}"
        columns.append(rows.live)
    if groups:
        text += f" GROUP BY {', '.join(groups)} ORDER BY {', '.join(groups)}"
    found = list(
        map(
            one_chunk, select(text, {"t": numbered_table(columns or [pa.nulls(len(rows))])}).columns
        )
    )
    summaries = list(map(_checked, stage.aggregations, found[len(groups) :]))
    value = struct_column({str(i): summary for i, summary in enumerate(summaries)}, len(found[0]))
    grouped = Rows(type.names, found[: len(groups)], value, rows.entities)
    return replace(grouped, value=grouped.evaluate(stage.result))


def _aggregation_sql(node: Bound, rows: Rows, columns: list[pa.Array]) -> str:
    """The SQL of one aggregation, whose operand this adds to `columns`."""
    if not node.operands:
        return "count(*)"
    (operand,) = node.operands
    name, template = f"c{len(columns)}", _AGGREGATIONS[node.operation]
    columns.append(rows.evaluate(operand))
    if non_null(operand.schema) == FLOAT:
        template = _OF_FLOATS.get(node.operation, template)
    elif non_null(operand.schema) == BOOL and node.operation not in ("min", "max"):
        name += "::INTEGER"
    return template.format(name, *node.settings)


def _checked(node: Bound, summary: pa.Array) -> pa.Array:
    try:
        summary = summary.cast(arrow_type(node.schema))
        if non_null(node.schema) == FLOAT:
            check_finite(summary)
    except (pa.ArrowInvalid, QueryError):
        raise QueryError(
            f"{brief(node.written)} overflows a 64-bit {non_null(node.schema)}."
        ) from None
    return summary


def join(stage: stages.Join, left: Rows, right: Rows) -> Rows:
    sides: tuple[list[pa.Array], list[pa.Array]] = [], []
    conditions: list[str] = []
    for first, second in stage.pairs:
        shared = common(first.schema, second.schema) or first.schema
        is_mixed = {non_null(first.schema), non_null(second.schema)} == {INT, FLOAT}
        for side, rows, node in zip(sides, (left, right), (first, second), strict=True):
            column = rows.evaluate(node)
            side.append(_whole_numbers(column) if is_mixed else convert(column, shared))
        conditions.append(f"l.c{len(conditions)} = r.c{len(conditions)}")
    for side, rows in zip(sides, (left, right), strict=True):
        side.append(int_column(np.arange(len(rows))))
    number = f"c{len(conditions)}"
    # The right side's dropped dimensions are fixed by the left row, so this order is key order.
    positions = f"l.{number}" if stage.kind == "anti" else f"l.{number}, r.{number}"
    matches = select(
        f"SELECT {positions} FROM l {stage.kind} JOIN r ON {' AND '.join(conditions) or 'true'} "
        "ORDER BY ALL",
        {"l": numbered_table(sides[0]), "r": numbered_table(sides[1])},
    )
    left = left.take(one_chunk(matches.column(0)))
    if stage.kind == "anti":
        return left
    right = right.take(one_chunk(matches.column(1)))
    value = struct_column({stage.left_name: left.value, stage.right_name: right.value}, len(left))
    return replace(left, keys=[*left.keys, *(right.keys[i] for i in stage.right_dims)], value=value)


def _whole_numbers(column: pa.Array) -> pa.Array:
    """Numbers as ints, so that they compare exactly. A float that equals no int becomes null."""
    if pa.types.is_integer(column.type):
        return column
    numbers = column.to_numpy(zero_copy_only=False)
    is_int = (numbers == np.trunc(numbers)) & (numbers >= -(2.0**63)) & (numbers < 2.0**63)
    return pa.array(np.where(is_int, numbers, 0).astype(np.int64), mask=~is_int)
