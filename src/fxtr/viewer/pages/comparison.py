"""Two jobs: what changed in code and inputs, how the summaries moved, and which rows flipped."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow.compute as pc

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.schema import FLOAT
from fxtr.experiment.addresses import Key
from fxtr.project.baselines import baseline_for
from fxtr.project.diffs import JobDiff, NodeDiff, compare
from fxtr.project.job_nodes import Node
from fxtr.viewer.data.scores import score_of
from fxtr.viewer.data.sheet import Column, Sheet, estimate_first
from fxtr.viewer.data.snapshot import Snapshot
from fxtr.viewer.pages.explorer import Explorer
from fxtr.viewer.pages.visit import Download, Page, Visit, job_page
from fxtr.viewer.render.tables import Table, table_of
from fxtr.viewer.urls import Url, job_url, key_text

CHOICES = 200
INPUT_ROWS, RESULT_ROWS = 4, 24
KINDS = ("changed", "added", "removed")


class Movement(NamedTuple):
    """A node's rows in the two jobs, with the mean of its score if it has one."""

    name: str
    counts: dict[str, int]
    unchanged: int
    measure: str | None
    old: float | None
    new: float | None


@dataclass(eq=False)
class Comparison:
    diff: JobDiff
    movements: list[Movement]
    nbytes: int


def comparison(visit: Visit) -> Page | Download:
    job, url = visit.job, visit.url
    others = [row for row in visit.store.jobs.find(limit=CHOICES) if row.id != job.job_id]
    default = baseline_for(job.row, others)
    if not (name := url.get("with") or (default and default.id)):
        return job_page("compare.html", job, others=[], old=None)
    old = visit.find_job(name)
    url = url.but({"with": old.short_id})  # so that links stay true when other jobs come
    found = compared(old, job)
    chosen, kind = _chosen(found, url)
    explorer = None
    if chosen is not None:
        explorer = Explorer(_sheet(old, job, found, chosen, kind), url)
        explorer.link = lambda key: _row_url(old, job, chosen, kind, key)
        if download := explorer.download(f"{job.short_id}-{chosen}-{kind}"):
            return download
    return job_page(
        "compare.html",
        job,
        others=others if old.row in others else [old.row, *others],
        old=old,
        found=found,
        inputs=_input_tables(old, job, found),
        result=_result_table(old, job, found),
        base=job_url(job.job_id, "compare").but({"with": old.short_id}),
        chosen=(chosen, kind),
        explorer=explorer,
    )


def compared(old: Snapshot, new: Snapshot) -> Comparison:
    def read() -> Comparison:
        diff = compare(old, new)
        movements = [_movement(old, new, name, rows) for name, rows in diff.nodes.items()]
        arrays = [_rows(rows, kind) for rows in diff.nodes.values() for kind in KINDS]
        return Comparison(diff, movements, sum(array.table.nbytes for array in arrays))

    key, changing = ("compare", old.job_id, new.job_id), "running" in (old.state, new.state)
    return new.cache.get(key, read, (old.version, new.version), changing=changing)


def _node(job: Snapshot, name: str) -> Node:
    return next((node for node in job.named_nodes() if node.path == name), job.nodes()[0])


def _rows(diff: NodeDiff, kind: str) -> Array[Any]:
    rows = {"changed": diff.changed_rows, "added": diff.added_rows, "removed": diff.removed_rows}
    return rows[kind]


def _movement(old: Snapshot, new: Snapshot, name: str, diff: NodeDiff) -> Movement:
    counts = {kind: len(_rows(diff, kind)) for kind in KINDS}
    node = _node(new, name)
    before, after = old.sheet(_node(old, name)), new.sheet(node)
    score = None if after is None or node.is_input else score_of(after.measures())
    twin = None if before is None or score is None else before.columns.get(score.name)
    if score is None or twin is None or not twin.is_measure:
        return Movement(name, counts, diff.unchanged, None, None, None)
    means = (pc.mean(column.floats).as_py() for column in (twin, score))
    return Movement(name, counts, diff.unchanged, ".".join(score.path), *means)


def _chosen(found: Comparison, url: Url) -> tuple[str | None, str]:
    """The rows that the URL names or, by default, those of the node where most scores flipped."""
    if url.get("node") in found.diff.nodes:
        return url.get("node"), url.get("rows") if url.get("rows") in KINDS else KINDS[0]
    for kind in KINDS:
        if having := [each for each in found.movements if each.counts[kind]]:
            best = max(having, key=lambda each: (each.measure is not None, each.counts[kind]))
            return best.name, kind
    return None, KINDS[0]


def _sheet(old: Snapshot, new: Snapshot, found: Comparison, name: str, kind: str) -> Sheet:
    key, rows = (old.job_id, new.job_id, name, kind), _rows(found.diff.nodes[name], kind)
    kept = new.cache.get(key, lambda: rows.with_entities(new.store.objects), found)
    return Sheet.of(kept, new.cache, key, _paired if kind == "changed" else estimate_first)


def _input_tables(old: Snapshot, new: Snapshot, found: Comparison) -> list[tuple[str, str, Table]]:
    """The first rows of each kind of change to each input."""
    return [
        (name, kind, table_of(sheet, sheet.order(None)[:INPUT_ROWS]))
        for name in found.diff.inputs
        for kind in (KINDS if name in found.diff.nodes else ())
        if len(sheet := _sheet(old, new, found, name, kind))
    ]


def _result_table(old: Snapshot, new: Snapshot, found: Comparison) -> Table | None:
    """How the score of a short result moved, key by key."""
    last = found.movements[-1] if found.movements else None
    if last is None or _node(new, last.name).parent:
        return None
    if not 0 < last.counts["changed"] <= RESULT_ROWS:
        return None
    sheet = _sheet(old, new, found, last.name, "changed")
    score = [c for c in sheet.measures() if ".".join(c.path[1:]) == last.measure]
    return table_of(sheet, sheet.order(None), columns=[*sheet.dims, *score] if score else None)


def _row_url(old: Snapshot, new: Snapshot, name: str, kind: str, key: Key) -> Url:
    job, other = (old, None) if kind == "removed" else (new, old.short_id)
    node = _node(job, name).path or "/"
    return job_url(job.job_id, "row").but({"with": other}, node=node, key=key_text(key))


def _paired(columns: list[Column]) -> list[Column]:
    """Each field that changed in some row: old, new and, for numbers, the difference."""
    fields: dict[tuple[str, ...], dict[str, Column]] = {}
    unpaired = estimate_first([replace(c, name=".".join(c.path[1:])) for c in columns])
    for column in unpaired:
        fields.setdefault(column.path[1:], {})[column.path[0]] = column
    paired = []
    for path, sides in fields.items():
        old, new, name = sides.get("old"), sides.get("new"), ".".join(path)
        if old and new and old.data.equals(new.data):
            continue
        paired += [replace(c, name=f"{c.path[0]} {name}".strip()) for c in (old, new) if c]
        if old and new and old.kind == new.kind == "number":
            change = pc.subtract(new.floats, old.floats)
            paired.append(Column(f"Δ {name}".strip(), FLOAT, change, ("change", *path)))
    return paired or columns
