"""The values that one call received, found from the job's graph and records.

The cache keeps only a token for each argument, so the values are cut again from the arrays that
the call read, then checked against the tokens.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.schema import ArrayType
from fxtr.experiment.addresses import Key
from fxtr.project.job_calls import CallRecord
from fxtr.project.job_nodes import Node
from fxtr.project.jobs import Job
from fxtr.runner import cells


@dataclass(frozen=True)
class CallInput:
    name: str
    source: Node
    value: Array[Any] | None  # None if the job's record does not have it


def call_inputs(job: Job, call: CallRecord) -> list[CallInput]:
    """What a call of a step was given, by argument name."""
    types = call.recipe.arguments
    tokens = dict(zip(sorted(types), cells.split_tokens(call.request, len(types)), strict=True))
    return [
        _received(job, call, name, types[name], tokens[name])
        for name in call.node.info.inputs
        if name in types
    ]


def inputs_at(job: Job, node: Node, key: Key) -> list[CallInput]:
    """What the graph gives a step or child workflow at a key."""
    return [_input(job, node, key, name, _source(job, node, name)) for name in node.info.inputs]


def value_in_run(job: Job, node: Node, run: Key) -> Array[Any] | None:
    """A node's array under the key of one run: of the workflow that has it, or of its own."""
    if node.info.kind == "input" and node.parent is not None and node.info.inputs:
        name = node.info.name
        return _input(job, node.parent, run, name, _source(job, node, name)).value
    array = job.finished_rows(node)
    if array is None or node.type is None or (own := node.own_type) is None:
        return None
    array = cells.conform(array, node.type)  # an unfinished workflow lends its last node's rows
    left = own.dims[len(run) - (node.key_length - node.info.call_dims) :]
    return rows_at(array, dict(enumerate(run)), ArrayType(left, own.schema))


def rows_at(
    array: Array[Any], fixed: Mapping[int, int | str], type: ArrayType | None = None
) -> Array[Any] | None:
    """The rows with these keys at these positions, without those dimensions.

    None if that leaves a single value which the array lacks. `type` renames what is left.
    """
    import pyarrow.compute as pc

    table, position = array.table, 0
    while position in fixed:  # rows are in key order, so leading keys need no scan
        column = table[f"d{position}"]
        start = bisect_left(column, fixed[position], key=_as_python)
        end = bisect_right(column, fixed[position], lo=start, key=_as_python)
        table, position = table.slice(start, end - start), position + 1
    for later in sorted(each for each in fixed if each > position):
        table = table.filter(pc.equal(table[f"d{later}"], fixed[later]))
    kept = [each for each in range(len(array.type.dims)) if each not in fixed]
    if not kept and not len(table):
        return None
    table = table.select([*(f"d{each}" for each in kept), "value"])
    table = table.rename_columns([*(f"d{each}" for each in range(len(kept))), "value"])
    type = type or ArrayType(tuple(array.type.dims[each] for each in kept), array.type.schema)
    return Array.from_table(type, table, trusted=True).with_entities(array.entities)


def _as_python(scalar: Any) -> Any:
    return scalar.as_py()


def _source(job: Job, node: Node, name: str) -> Node:
    return next(each for each in job.nodes() if each.info.id == node.info.inputs[name])


def _received(job: Job, call: CallRecord, name: str, type_text: str, token: bytes) -> CallInput:
    """The graph describes a mapped workflow's first run. Others may read another of its nodes."""
    source = _source(job, call.node, name)
    siblings = [
        each
        for each in job.nodes()
        if each.info.parent == source.info.parent and each.info.type == source.info.type
    ]
    is_mapped = call.node.key_length > call.node.info.call_dims
    for each in [source, *(siblings if is_mapped else ())]:
        found = _input(job, call.node, call.key, name, each).value
        if found is not None and (value := _confirmed(found, type_text, token)) is not None:
            return CallInput(name, each, value)
    if source.type is None or cells.is_digest(token) or not type_text.startswith("[]"):
        return CallInput(name, source, None)
    scalar = ArrayType((), source.type.schema)  # a short value is its own token
    return CallInput(name, source, cells.cell_array(scalar, token, job.store.objects))


def _input(job: Job, node: Node, key: Key, name: str, source: Node) -> CallInput:
    outer = node.key_length - node.info.call_dims
    whole = value_in_run(job, source, key[:outer])
    if whole is None or node.own_type is None:
        return CallInput(name, source, None)
    mapped = dict(zip(node.own_type.names, key[outer:], strict=False))
    fixed = {at: mapped[dim] for at, dim in enumerate(whole.type.names) if dim in mapped}
    return CallInput(name, source, rows_at(whole, fixed))


def _confirmed(found: Array[Any], type_text: str, token: bytes) -> Array[Any] | None:
    """The value, with its dimensions as the step had them, if it is what the token stands for."""
    listed = f", {type_text[1:]}"
    dims = tuple(sorted(found.type.dims, key=lambda dim: listed.find(f", {dim}")))
    value = cells.conform(found, ArrayType(dims, found.type.schema))
    if len(value) > cells.INLINE_ROWS and str(value.type) != type_text:
        return value  # its token is the ID that it had under a wider type, which is not on record
    cell = cells.array_cell(value, lambda array: array.entity_id.raw)
    return value if token in (cell, cells.digest_token(cell)) else None
