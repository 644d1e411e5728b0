"""A job's nodes side by side in one wide table."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import arrow_type, struct_column
from fxtr.entity_defns.array.flat import spread_fields
from fxtr.entity_defns.schema import ArrayType, Dim, Nullable, Schema, Struct
from fxtr.project.errors import ProjectClientError
from fxtr.project.job_nodes import Node, unused_name
from fxtr.project.jobs import Job
from fxtr.project.key_sets import KeySet

# Rows that only a node with fewer dimensions has are repeated along the others, up to this many.
_REPEATED_ROWS = 1_000_000


class Column(NamedTuple):
    name: str  # such as "answer" or "verdict.score"
    node: Node
    field: str | None
    schema: Schema


def default_nodes(job: Job) -> list[Node]:
    """The inputs and steps that fit the dimensions along which most of the calls were made.

    A single value would be the same in every row, so it is left out of a table with dimensions.
    """
    nodes = [node for node in job.nodes() if node.type is not None]
    kinds = {node.info.id: node.info.kind for node in nodes}
    shown = [node for node in nodes if _is_original(node, kinds)]
    if not any(node.info.kind == "step" for node in shown):
        shown += [node for node in nodes if node.parent is None]
    calls: dict[frozenset[Dim], int] = {}
    for node in shown:
        dims = frozenset(node.dims)
        calls[dims] = calls.get(dims, 0) + (node.info.kind == "step") * (node.progress.total + 1)
    stepped = [dims for dims, count in calls.items() if count and dims] or list(calls)
    grain = max(
        stepped,
        key=lambda dims: (sum(n for other, n in calls.items() if other <= dims), len(dims)),
        default=frozenset(),
    )
    return [node for node in shown if grain.issuperset(node.dims) and (node.dims or not grain)]


def _is_original(node: Node, kinds: Mapping[str, str]) -> bool:
    """Whether the user named the node, and no other named node has the same values."""
    if node.is_named and node.info.kind == "workflow":
        return kinds.get(node.progress.result or "") not in ("step", "workflow", None)
    return node.is_named


def columns_of(nodes: Sequence[Node]) -> list[Column]:
    """The fields of the nodes' table, in the order of the nodes: a struct gives one per field."""
    columns: list[Column] = []
    taken: set[str] = set()
    for node in nodes:
        assert node.type is not None
        fields = spread_fields(node.type.schema)
        if not fields:
            columns.append(Column(unused_name(node.name, taken), node, None, node.type.schema))
        for field, schema in (fields or {}).items():
            name = unused_name(f"{node.name}.{field}", taken)
            columns.append(Column(name, node, field, schema))
    return columns


def wide_table(job: Job, names: Sequence[str | Node] | None) -> Array[Any]:
    if names is None:
        nodes = default_nodes(job)
    else:
        named = map(job.node, [names] if isinstance(names, str) else names)
        nodes = list({node.info.id: node for node in named}.values())
    if not nodes or any(node.type is None for node in nodes):
        raise ProjectClientError(f"Job {job.short_id} has no values to put in a table yet.")
    return _Aligner(job).table(nodes)


class _Aligner:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._nodes = {node.info.id: node for node in job.nodes()}
        self._rows = cache(job.finished_rows)

    def table(self, nodes: list[Node]) -> Array[Any]:
        keys = self._keys_of_table(nodes)
        values = {n: keys.values_in(rows) for n in nodes if (rows := self._rows(n)) is not None}
        columns = sorted(columns_of(nodes), key=lambda column: column.name)
        fields = {column.name: _cells(column, values.get(column.node), keys) for column in columns}
        schema = Struct(tuple((column.name, Nullable(column.schema)) for column in columns))
        table = keys.with_values(struct_column(fields, keys.size))
        array: Array[Any] = Array.from_table(
            ArrayType(tuple(keys.dims), schema), table, trusted=True
        )
        return array.with_entities(self._job.store.objects)

    def _keys_of_table(self, nodes: list[Node]) -> KeySet:
        """Sorted, and enough for every row and every known call of every node to appear."""
        widest, *others = sorted(nodes, key=lambda node: -len(node.dims))
        for other in others:
            if not set(widest.dims).issuperset(other.dims):
                raise ProjectClientError(
                    f"{widest.name} {list(widest.dims)} and {other.name} {list(other.dims)} cannot"
                    " share rows. Name a node that has all of their dimensions too, or read them"
                    " in separate tables."
                )
        keys = KeySet.listed(widest.dims, [] if widest.dims else [()])
        parts = [self._keys_of(node) for node in (widest, *others)]
        for part in parts:
            keys = keys.union(_unmatched_rows(part, keys, parts))
        return keys

    def _keys_of(self, node: Node) -> KeySet:
        array = self._rows(node)
        keys = KeySet.listed(node.dims, []) if array is None else KeySet.of(array)
        progress = node.progress
        lacks_rows = progress.done + progress.cached < progress.total
        if node.has_a_call_per_row and lacks_rows:
            return keys.union(self._keys_of_calls(node))
        return keys

    def _keys_of_calls(self, node: Node) -> KeySet:
        """The calls that ended somehow, and those that the rows of the step's inputs ask for."""
        ended = self._job.call_index(node).keys
        parts, level = [], node
        while level.parent is not None:
            for source in map(self._nodes.get, level.info.inputs.values()):
                if source is not None and set(level.call_dims).intersection(source.dims):
                    parts.append(self._keys_of(source).over(level.call_dims))
            level = level.parent
        replicas = set(node.dims).difference(*(part.dims for part in parts))
        parts += [ended.over([dim]) for dim in replicas]
        asked = KeySet({}, 1)
        while parts:  # crossing comes last, when joins have narrowed all they can
            parts.sort(key=lambda part: (len(asked.columns.keys() & part.dims), len(part.dims)))
            asked = asked.join(parts.pop())
        return ended.union(asked)


def _unmatched_rows(part: KeySet, keys: KeySet, parts: Sequence[KeySet]) -> KeySet:
    """Keys for the table that make room for the rows of `part` that none of `keys` reaches."""
    if len(part.dims) == len(keys.dims):
        return part
    reached = np.zeros(part.size + 1, np.bool_)
    reached[keys.positions_in(part)] = True
    missing = part.take(np.flatnonzero(~reached[:-1]))
    if not missing.size:
        return keys
    dims = [dim for dim in keys.dims if dim not in part.columns]
    rest = keys.over(dims)
    if not rest.size:  # no call has ended
        rest = KeySet({}, 1)
        for dim in dims:
            known = (each.over([dim]) for each in parts if each.size and dim in each.columns)
            rest = rest.join(next(known, KeySet.listed([dim], [(dim.kind(),)])).take([0]))
    return missing.join(rest if missing.size * rest.size <= _REPEATED_ROWS else rest.take([0]))


def _cells(column: Column, values: Any, keys: KeySet) -> Any:
    if values is None:
        return pa.nulls(keys.size, arrow_type(column.schema))
    if column.field is None:
        return values
    return values.flatten()[values.type.get_field_index(column.field)]
