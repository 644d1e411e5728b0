"""Run a plan, one stage after another.

No stage is merged with or moved past another, so each sees exactly the rows of the one before.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fxtr.core.entity_data import EntitySource
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import int_column
from fxtr.entity_defns.query import stages
from fxtr.entity_defns.query.columns import constant
from fxtr.entity_defns.query.entity_fields import merged_source
from fxtr.entity_defns.query.errors import QueryError
from fxtr.entity_defns.query.plan import Plan, shared_stages
from fxtr.entity_defns.query.rows import Rows
from fxtr.entity_defns.query.trampoline import Recursion, unwind
from fxtr.entity_defns.schema import INT, STR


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
                wanted = constant(key, STR if isinstance(key, str) else INT)
                rows = rows.where(pc.equal(rows.keys[position], wanted))
            return replace(rows, keys=[k for i, k in enumerate(rows.keys) if i not in stage.keys])
        case stages.Limit():
            return _limit(stage, rows.compact())
        case stages.Unnest():
            return _unnest(rows.compact())
        case stages.Nest():
            return _nest(stage.position, rows.compact())
        case stages.Transform():
            return Rows.of(_transform(stage, inputs, node), entities)
        case stages.Aggregate():
            from fxtr.entity_defns.query.relational import aggregate

            return aggregate(stage, rows, node.type)
        case stages.Join():
            from fxtr.entity_defns.query.relational import join

            return join(stage, rows.compact(), inputs[1].compact())
    assert_never(stage)


def _limit(stage: stages.Limit, rows: Rows) -> Rows:
    count = min(stage.count, len(rows))
    if not stage.order or count in (0, len(rows)):
        return rows.take(int_column(np.arange(count)))
    columns = [rows.evaluate(key) for key, _ in stage.order]
    chosen = _sorted_positions(columns, [descending for _, descending in stage.order])[:count]
    if stage.keep_ties:
        lasts = [(column, column[chosen[-1].as_py()]) for column in columns]
        same = [pc.equal(each, last) if last.is_valid else each.is_null() for each, last in lasts]
        chosen = pa.concat_arrays([chosen, pc.indices_nonzero(reduce(pc.and_, same))]).unique()
    return rows.take(chosen.sort())


def _sorted_positions(columns: list[pa.Array], descending: list[bool]) -> pa.Array:
    """A stable sort with nulls last, so that ties stay in key order."""
    names = [str(position) for position in range(len(columns))]
    orders = ["descending" if flag else "ascending" for flag in descending]
    batch = pa.RecordBatch.from_arrays(columns, names)
    return pc.sort_indices(batch, list(zip(names, orders, strict=True)))


def _unnest(rows: Rows) -> Rows:
    lengths: Any = np.from_dlpack(pc.list_value_length(rows.value).fill_null(constant(0, INT)))
    parents = np.repeat(np.arange(len(rows)), lengths)
    positions = np.arange(len(parents)) - (np.cumsum(lengths) - lengths)[parents]
    keys = [*(key.take(int_column(parents)) for key in rows.keys), int_column(positions)]
    return replace(rows, keys=keys, value=rows.value.flatten())


def _nest(position: int, rows: Rows) -> Rows:
    is_last = position == len(rows.keys) - 1
    rows = replace(rows, keys=[key for i, key in enumerate(rows.keys) if i != position])
    if not is_last:
        rows = rows.take(_sorted_positions(list(rows.keys), [False] * len(rows.keys)))
    starts = [0] if len(rows) or not rows.keys else []
    if rows.keys and len(rows) > 1:
        changes = reduce(pc.or_, (pc.not_equal(key[1:], key[:-1]) for key in rows.keys))
        starts += [before + 1 for before in pc.indices_nonzero(changes).to_pylist()]
    lists = pa.LargeListArray.from_arrays(int_column([*starts, len(rows)]), rows.value)
    return replace(rows, keys=[key.take(int_column(starts)) for key in rows.keys], value=lists)


def _transform(stage: stages.Transform, inputs: list[Rows], node: Plan) -> Array[Any]:
    first, *others = map(Rows.to_array, inputs, [earlier.type for earlier in node.inputs])
    tables = dict(zip(stage.table_names, others, strict=True))
    result = stage.function(first, **tables, **stage.options)
    if not isinstance(result, Array) or result.type != node.type:
        given = result.type if isinstance(result, Array) else type(result).__name__
        raise QueryError(f"The function of transform() must return {node.type}, not {given}.")
    return result
