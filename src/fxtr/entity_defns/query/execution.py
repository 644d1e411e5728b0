"""Run a plan, one stage after another.

No stage is merged with or moved past another, so each sees exactly the rows of the one before.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fxtr.core.entity_data import EntitySource
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import arrow_type
from fxtr.entity_defns.query import stages
from fxtr.entity_defns.query.entity_fields import merged_source
from fxtr.entity_defns.query.errors import QueryError
from fxtr.entity_defns.query.plan import Plan, shared_stages
from fxtr.entity_defns.query.rows import Rows
from fxtr.entity_defns.query.trampoline import Recursion, unwind
from fxtr.entity_defns.schema import ArrayType


def execute(
    plan: Plan, arrays: Mapping[int, Array[Any]], entities: EntitySource | None
) -> Array[Any]:
    """The plan's result, given the array for the `id` of each of its sources."""
    entities = merged_source([entities, *(array.entities for array in arrays.values())])
    shared = shared_stages(plan)
    kept: dict[Plan, Rows] = {}

    def run(node: Plan) -> Recursion[Rows]:
        if node in kept:
            return kept[node]
        if isinstance(node.stage, stages.Source):
            return Rows.of(arrays[id(node.stage.source)], entities)
        inputs = []
        for earlier in node.inputs:
            inputs.append((yield run(earlier)))
        rows = replace(_run_stage(node, inputs, entities), names=node.type.names)
        if not node.type.dims:
            rows = _only_row(rows)
        if node in shared:
            kept[node] = rows
        return rows

    return unwind(run(plan)).to_array(plan.type)


def _run_stage(node: Plan, inputs: list[Rows], entities: EntitySource | None) -> Rows:
    # The stages that need DuckDB import it when they first run.
    stage = node.stage
    if isinstance(stage, stages.Sql):
        from fxtr.entity_defns.query.sql_tables import run_sql

        return Rows.of(run_sql(stage, [rows.compact() for rows in inputs], node.type), entities)
    rows = inputs[0]
    match stage:
        case stages.Source() | stages.Rename():
            return rows
        case stages.Filter():
            return rows.where(rows.evaluate(stage.predicate))
        case stages.Select():
            rows = rows if stage.expression.path is not None else rows.compact()
            return replace(rows, value=rows.evaluate(stage.expression))
        case stages.Sel():
            for position, key in stage.keys.items():
                rows = rows.where(pc.equal(rows.keys[position], key))
            return replace(rows, keys=[k for i, k in enumerate(rows.keys) if i not in stage.keys])
        case stages.Limit():
            return _limit(stage, rows.compact())
        case stages.Unnest():
            return _unnest(rows.compact())
        case stages.Nest():
            return _nest(stage.position, rows.compact(), node.type)
        case stages.Transform():
            return Rows.of(_transform(stage, rows.to_array(node.inputs[0].type), node), entities)
        case stages.Aggregate():
            from fxtr.entity_defns.query.relational import aggregate

            return aggregate(stage, rows, node.type)
        case stages.Join():
            from fxtr.entity_defns.query.relational import join

            return join(stage, rows.compact(), inputs[1].compact(), node.type)
    assert_never(stage)


def _only_row(rows: Rows) -> Rows:
    rows = rows.compact()
    if len(rows) != 1:
        raise QueryError(
            f"An array with no dimensions has exactly one row, but the query gives {len(rows)}. "
            "Check the keys given to sel(), or keep a dimension."
        )
    return rows


def _limit(stage: stages.Limit, rows: Rows) -> Rows:
    count = min(stage.count, len(rows))
    if not stage.order or count in (0, len(rows)):
        return rows.take(pa.array(np.arange(count)))
    columns = [rows.evaluate(key) for key, _ in stage.order]
    chosen = _sorted_positions(columns, [descending for _, descending in stage.order])[:count]
    keep = np.zeros(len(rows), bool)
    keep[chosen.to_numpy()] = True
    if stage.keep_ties:
        tied = np.ones(len(rows), bool)
        for column in columns:
            last = column[chosen[-1].as_py()]
            same = pc.equal(column, last).fill_null(False) if last.is_valid else column.is_null()
            tied &= same.to_numpy(zero_copy_only=False)
        keep |= tied
    return rows.where(pa.array(keep))


def _sorted_positions(columns: list[pa.Array], descending: list[bool]) -> pa.Array:
    """A stable sort with nulls last, so that ties stay in key order."""
    names = [str(position) for position in range(len(columns))]
    orders = ["descending" if flag else "ascending" for flag in descending]
    batch = pa.RecordBatch.from_arrays(columns, names)
    return pc.sort_indices(batch, list(zip(names, orders, strict=True)))


def _unnest(rows: Rows) -> Rows:
    lengths = pc.list_value_length(rows.value).fill_null(0).to_numpy().astype(np.int64)
    parents = np.repeat(np.arange(len(rows)), lengths)
    positions = np.arange(len(parents)) - (np.cumsum(lengths) - lengths)[parents]
    keys = [*(key.take(parents) for key in rows.keys), pa.array(positions)]
    return replace(rows, keys=keys, value=rows.value.flatten())


def _nest(position: int, rows: Rows, type: ArrayType) -> Rows:
    is_last = position == len(rows.keys) - 1
    rows = replace(rows, keys=[key for i, key in enumerate(rows.keys) if i != position])
    if rows.keys and not is_last:
        rows = rows.take(_sorted_positions(list(rows.keys), [False] * len(rows.keys)))
    opens_list = np.arange(len(rows)) == 0
    for key in rows.keys:
        opens_list[1:] |= pc.not_equal(key[1:], key[:-1]).to_numpy(zero_copy_only=False)
    starts = np.flatnonzero(opens_list) if rows.keys else np.zeros(1, np.int64)
    lists = pa.LargeListArray.from_arrays(np.append(starts, len(rows)), rows.value)
    keys = [key.take(starts) for key in rows.keys]
    return replace(rows, keys=keys, value=lists.cast(arrow_type(type.schema)))


def _transform(stage: stages.Transform, array: Array[Any], node: Plan) -> Array[Any]:
    result = stage.function(array, **stage.options)
    if not isinstance(result, Array) or result.type != node.type:
        given = result.type if isinstance(result, Array) else type(result).__name__
        raise QueryError(f"The function of transform() must return {node.type}, not {given}.")
    return result
