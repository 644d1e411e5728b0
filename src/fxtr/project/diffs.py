"""What differs between two jobs: code, settings, inputs and values."""

import difflib
import operator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import int_column, one_chunk
from fxtr.entity_defns.array.flat import flat_schemas
from fxtr.entity_defns.schema import ArrayType, Struct
from fxtr.experiment.code import CodeIdentity
from fxtr.project.job_nodes import Node, unused_name
from fxtr.project.jobs import Job
from fxtr.project.key_sets import KeySet
from fxtr.store.records import JobSpec


@dataclass(frozen=True)
class SymbolChange:
    """A function, class or constant. Its source is None in the job that lacks it."""

    name: str
    file: str
    old: str | None
    new: str | None

    def lines(self) -> list[str]:
        """A unified diff without its header."""
        old, new = (self.old or "").splitlines(), (self.new or "").splitlines()
        return list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:]


@dataclass(frozen=True)
class NodeDiff:
    """The finished rows of one node in two jobs. If its dimensions differ, no row is shared."""

    added_rows: Array[Any]
    removed_rows: Array[Any]
    changed_rows: Array[Any]  # structs of `old` and `new`
    unchanged: int

    @property
    def added(self) -> pa.Table:
        return self.added_rows.to_arrow()

    @property
    def removed(self) -> pa.Table:
        return self.removed_rows.to_arrow()

    @property
    def changed(self) -> pa.Table:
        """The dimensions, then `old` and `new`."""
        *dims, new, old = flat_schemas(self.changed_rows.type)
        return self.changed_rows.to_arrow().select([*dims, old, new])

    @property
    def differs(self) -> bool:
        return bool(len(self.added_rows) or len(self.removed_rows) or len(self.changed_rows))


@dataclass(frozen=True)
class JobDiff:
    """Nodes go by their paths, and the root workflow and its result by "result"."""

    code: dict[str, list[SymbolChange]]  # by step or workflow
    options: dict[str, tuple[Any, Any]]  # old and new; also the workflow, root and commit
    inputs: list[str]  # those that were changed, added or removed; their rows are in `nodes`
    nodes: dict[str, NodeDiff]  # the named nodes that both jobs have, whether or not they differ
    added_nodes: list[str]
    removed_nodes: list[str]

    @property
    def edits(self) -> dict[SymbolChange, list[str]]:
        """Each change of code once, with the nodes that it reaches."""
        reached: dict[SymbolChange, list[str]] = {}
        for name, changes in self.code.items():
            for change in changes:
                reached.setdefault(change, []).append(name)
        return reached

    @property
    def differs(self) -> bool:
        changes = (self.code, self.options, self.inputs, self.added_nodes, self.removed_nodes)
        return any(changes) or any(node.differs for node in self.nodes.values())


def compare(old: Job, new: Job) -> JobDiff:
    before, after = _named_nodes(old), _named_nodes(new)
    shared = {name: (before[name], node) for name, node in after.items() if name in before}
    nodes = {}
    for name, (earlier, later) in shared.items():
        if (diff := compare_rows(old.finished_rows(earlier), new.finished_rows(later))) is not None:
            nodes[name] = diff
    return JobDiff(
        code=_code_changes(shared),
        options=_changed(_options(old.spec), _options(new.spec)),
        inputs=list(_changed(old.spec.inputs, new.spec.inputs)),
        nodes=nodes,
        added_nodes=[name for name in after if name not in before],
        removed_nodes=[name for name in before if name not in after],
    )


def compare_rows(old: Array[Any] | None, new: Array[Any] | None) -> NodeDiff | None:
    """None stands for an array that has no value yet."""
    if old is None or new is None:
        if (known := new if old is None else old) is None:
            return None
        old, new = (known.take([]), known) if old is None else (known, known.take([]))
    keys, partners = KeySet.of(new), np.full(len(new), -1)
    if set(old.type.dims) == set(new.type.dims):
        partners = keys.positions_in(KeySet.of(old))
    paired, kept = np.flatnonzero(partners >= 0), np.zeros(len(old), np.bool_)
    kept[partners[paired]] = True
    before = one_chunk(old.table["value"]).take(int_column(partners[paired]))
    after = one_chunk(new.table["value"]).take(int_column(paired))
    flipped = np.flatnonzero(_differ(before, after))
    pairs = pa.StructArray.from_arrays([after, before], ["new", "old"]).take(int_column(flipped))
    pair = Struct((("new", new.type.schema), ("old", old.type.schema)))
    changed = keys.take(paired[flipped]).with_values(pairs)
    return NodeDiff(
        added_rows=new.take(np.flatnonzero(partners < 0).tolist()),
        removed_rows=old.take(np.flatnonzero(~kept).tolist()),
        changed_rows=Array.from_table(ArrayType(new.type.dims, pair), changed, trusted=True),
        unchanged=len(paired) - len(flipped),
    )


def _differ(old: pa.Array, new: pa.Array) -> Any:
    if old.equals(new):
        return np.zeros(len(old), np.bool_)
    if old.type == new.type and not pa.types.is_nested(old.type):
        one_is_null = pc.not_equal(old.is_null(), new.is_null())
        return pc.coalesce(pc.not_equal(old, new), one_is_null).to_numpy(zero_copy_only=False)
    # Arrow has no kernel that compares lists or structs.
    return np.fromiter(map(operator.ne, old.to_pylist(), new.to_pylist()), np.bool_, len(old))


def _named_nodes(job: Job) -> dict[str, Node]:
    """Queries are numbered as they come, so theirs are not names that two jobs share."""
    nodes = job.nodes()
    named = {node.path: node for node in nodes if node.is_named}
    return named | {unused_name(root.name, set(named)): root for root in nodes[:1]}


def _options(spec: JobSpec) -> dict[str, Any]:
    launch = {"workflow": spec.workflow, "root": spec.root, "commit": spec.commit}
    return launch | msgspec.structs.asdict(spec.options)


def _changed(old: dict[str, Any], new: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    pairs = {name: (old.get(name), new.get(name)) for name in old | new}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _code_changes(shared: dict[str, tuple[Node, Node]]) -> dict[str, list[SymbolChange]]:
    """A workflow reaches the code of its steps too, but is listed only for the rest."""
    code = {name: _symbols(old.info.code, new.info.code) for name, (old, new) in shared.items()}
    steps = {name for name, (_, node) in shared.items() if node.info.kind == "step"}
    of_steps = {change for name in steps for change in code[name]}
    for name in code.keys() - steps:
        code[name] = [change for change in code[name] if change not in of_steps]
    return {name: changes for name, changes in code.items() if changes}


def _symbols(old: CodeIdentity | None, new: CodeIdentity | None) -> list[SymbolChange]:
    if old is None or new is None or old.digest == new.digest:
        return []
    changes = []
    for key, symbol in (old.symbols | new.symbols).items():
        before, after = old.symbols.get(key), new.symbols.get(key)
        if not (before and after and before.digest == after.digest):
            sources = (before.source if before else None, after.source if after else None)
            changes.append(SymbolChange(symbol.name, symbol.file, *sources))
    return changes
