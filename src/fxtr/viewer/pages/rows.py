"""Rows across the experiment: every node's value for a key, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.schema import Dim
from fxtr.experiment.addresses import Key
from fxtr.project.call_inputs import rows_at
from fxtr.project.job_calls import CallRecord
from fxtr.project.job_nodes import Node
from fxtr.project.tables import default_nodes
from fxtr.store.records import Failure
from fxtr.viewer.data.snapshot import Snapshot
from fxtr.viewer.data.wide_table import node_of, wide_score, wide_sheet
from fxtr.viewer.errors import NotFound
from fxtr.viewer.pages.explorer import Explorer, neighbours
from fxtr.viewer.pages.visit import Download, Page, Visit, job_page
from fxtr.viewer.render.tables import Cell, Table
from fxtr.viewer.render.values import Values
from fxtr.viewer.urls import Url, array_url, call_url, job_url, key_text, slicing

_SHOWN_ATTACHMENTS = 3


@dataclass
class Card:
    """One node's part in a row."""

    node: Node
    href: Url
    value: Markup | None
    failure: Failure | None = None
    attached: Sequence[Markup] = ()
    earlier: Markup | None = None  # its value in another job, if that differs


def rows(visit: Visit) -> Page | Download:
    job, url = visit.job, visit.url
    nodes = _chosen_nodes(job, url)
    if not nodes:
        return job_page("rows.html", job, explorer=None)
    row_url = job_url(job.job_id, "row").but(url.selecting, along=url.get("along"))
    explorer = Explorer(wide_sheet(job, nodes), url, lambda key: row_url.but(key=key_text(key)))
    if download := explorer.download(f"{job.short_id}-rows"):
        return download
    explorer.score = wide_score(explorer.sheet.measures(), nodes)
    if explorer.mode == "table":
        mark_unfinished(job, nodes, explorer.table)
    return job_page("rows.html", job, explorer=explorer, grains=_grains(job))


def row(visit: Visit) -> Page:
    """A row of the wide table or, if the URL names a node, of that node's array."""
    job, url = visit.job, visit.url
    if url.get("node"):
        node = visit.node()
        sheet, back, own = job.sheet(node), array_url(job.job_id, node), [node]
    else:
        own = _chosen_nodes(job, url)
        sheet = wide_sheet(job, own) if own else None
        back = job_url(job.job_id, "rows").but(along=url.get("along"))
    if sheet is None:
        raise NotFound("There are no rows here yet.")
    dims = sheet.array.type.dims
    key = url.key(dims)
    other = visit.find_job(url.get("with")) if url.get("with") else None
    nodes = [node for node in _fitting(job, dims) if node not in own] + own
    nodes.sort(key=lambda node: (node.parent is None, job.nodes().index(node)))
    cards = cards_of(job, nodes, dict(zip(dims, key, strict=True)), visit.values, other)
    if all(card.value is None and card.failure is None for card in cards):
        raise NotFound(f"There is no row with the key {key_text(key)}.")
    return job_page(
        "row.html",
        job,
        dims=dims,
        key=key,
        cards=cards,
        other=other,
        place=None if other else neighbours(sheet.keys, sheet.select(url.selection), key),
        back=back.but(url.selecting),
        finer=_finer_rows(job, dims, key),
    )


def _chosen_nodes(job: Snapshot, url: Url) -> list[Node]:
    """Those that fit the dimensions of the step that the URL names, or else of most calls."""
    if url.get("along"):
        return _fitting(job, job.node(url.get("along")).dims)
    return default_nodes(job)


def mark_unfinished(job: Snapshot, nodes: Sequence[Node], table: Table) -> None:
    """Tell the cells of calls that failed, or were not made, from those whose value is null."""
    names = [column.name for column in table.columns if column.is_key]
    for at, column in enumerate(table.columns):
        node = None if column.is_key else node_of(column, nodes)
        if node is None or node.info.kind != "step" or not column.data.null_count:
            continue
        index = job.call_index(node)
        for each in table.rows:
            key = tuple(each.key[names.index(dim.name)] for dim in node.call_dims)
            if (position := index.keys.find(key)) is None:
                each.cells[at] = Cell("–", f"absent {column.kind}", tip="No call has ended")
            elif index.failed[position]:
                href = call_url(job.job_id, node, key)
                each.cells[at] = Cell("failed", f"failed {column.kind}", href)


def cards_of(
    job: Snapshot,
    nodes: Sequence[Node],
    keys: dict[Dim, int | str],
    values: Values,
    other: Snapshot | None = None,
) -> list[Card]:
    cards = []
    for node in nodes:
        call = tuple(keys[dim] for dim in node.call_dims)
        href = call_url(job.job_id, node, call) if node.is_called else array_url(job.job_id, node)
        value = _value_at(job, node, keys)
        card = Card(node, href, None if value is None else values.array(value))
        if record := ended_call(job, node, call):
            card.failure = record.failure
            card.attached = [values.entity(id) for id in attachments(record)[:_SHOWN_ATTACHMENTS]]
        twins = (each for each in other.nodes() if each.path == node.path) if other else iter(())
        if other and (twin := next(twins, None)) and set(twin.dims) == set(node.dims):
            earlier = _value_at(other, twin, keys)
            if earlier is not None and earlier != value:
                card.earlier = values.array(earlier)
        cards.append(card)
    return cards


def ended_call(job: Snapshot, node: Node, key: Key) -> CallRecord | None:
    if node.info.kind != "step" or job.call_index(node).keys.find(key) is None:
        return None
    return job.call(node, key)


def attachments(record: CallRecord) -> list[EntityID]:
    """What a call attached, other than what it returned."""
    returned = record.result.item() if record.result and not record.result.type.dims else None
    return [id for id in map(EntityID, record.notes.attachments) if id != returned]


def _value_at(job: Snapshot, node: Node, keys: dict[Dim, int | str]) -> Array[object] | None:
    array = job.finished_rows(node)
    if array is None:
        return None
    return rows_at(array, {at: keys[dim] for at, dim in enumerate(array.type.dims)})


def _fitting(job: Snapshot, dims: Sequence[Dim]) -> list[Node]:
    """The inputs and steps that have a value for each key of these dimensions."""
    return [
        node
        for node in job.named_nodes()
        if node.info.kind != "workflow" and set(node.dims) <= set(dims) and (node.dims or not dims)
    ]


def _grains(job: Snapshot) -> list[Node]:
    """One step for each set of dimensions that steps have."""
    return list({frozenset(node.dims): node for node in job.steps() if node.dims}.values())


def _finer_rows(job: Snapshot, dims: Sequence[Dim], key: Key) -> Url | None:
    """The rows of the wide table that lie under this one."""
    wide = {dim for node in default_nodes(job) for dim in node.dims}
    if not set(dims) < wide:
        return None
    return job_url(job.job_id, "rows").but(slicing([dim.name for dim in dims], key))
