"""One call of a step, or one run of a child workflow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from fxtr.experiment.addresses import Key
from fxtr.project.call_inputs import CallInput, call_inputs, inputs_at, value_in_run
from fxtr.project.job_nodes import Node
from fxtr.project.job_runs import run_errors, run_keys
from fxtr.viewer.data.snapshot import Snapshot
from fxtr.viewer.errors import NotFound
from fxtr.viewer.pages.explorer import Neighbours, neighbours
from fxtr.viewer.pages.overview import SHOWN_LOG_LINES, workflow_logs
from fxtr.viewer.pages.rows import Card, attachments, ended_call
from fxtr.viewer.pages.visit import Page, Visit, job_page
from fxtr.viewer.urls import Url, array_url, call_url, job_url, key_text, slicing

_SHOWN_ATTACHMENTS = 20
_NEARBY_RUNS = 100


class Input(NamedTuple):
    name: str
    source: Node
    value: Markup | None


def call(visit: Visit) -> Page:
    node = visit.node()
    if node.info.kind == "step":
        return _step_call(visit, node)
    if node.is_called:
        return _workflow_run(visit, node)
    raise NotFound(f"{node.name} is not a step or a child workflow, so it has no calls.")


def _step_call(visit: Visit, node: Node) -> Page:
    job, url, values = visit.job, visit.url, visit.values
    key = url.key(node.call_dims)
    record = job.call(node, key)
    attached = attachments(record)
    whole = _rows_under(job, node, node, key)
    return job_page(
        "call.html",
        job,
        node=node,
        key=key,
        call=record,
        why=job.why(record),
        output=None if record.result is None else values.array(record.result, whole),
        attachments=[values.entity(each) for each in attached[:_SHOWN_ATTACHMENTS]],
        other_attachments=attached[_SHOWN_ATTACHMENTS:],
        inputs=_inputs(visit, node, key, call_inputs(job, record)),
        place=_place(job, node, key, url),
        back=array_url(job.job_id, node).but(url.selecting),
        row=_row_url(job, node, key),
    )


def _workflow_run(visit: Visit, node: Node) -> Page:
    job, url = visit.job, visit.url
    keys = job.remember(("runs", node.info.id), lambda: run_keys(job, node))
    key = url.key(node.call_dims) if url.get("key") or not keys.size else keys.key(0)
    order = np.arange(keys.size)
    if (at := keys.find(key)) is None:
        raise NotFound(f"{node.name} has no run with the key {key_text(key)} yet.")
    inside = [each for each in job.named_nodes() if each.parent is node]
    logs = [line for line in workflow_logs(job, node) if line.key == key]
    return job_page(
        "run.html",
        job,
        node=node,
        key=key,
        nearby=keys.take(order[max(0, at - _NEARBY_RUNS) : at + _NEARBY_RUNS]).keys(),
        inputs=_inputs(visit, node, key, inputs_at(job, node, key)),
        cards=[_card(visit, each, node, key) for each in [*inside, node]],
        logs=logs[-SHOWN_LOG_LINES:],
        failure=run_errors(job, node).get(key),
        place=neighbours(keys, order, key),
        back=array_url(job.job_id, node).but(url.selecting),
    )


def _inputs(visit: Visit, node: Node, key: Key, found: Sequence[CallInput]) -> list[Input]:
    def shown(each: CallInput) -> Markup | None:
        href = _rows_under(visit.job, each.source, node, key)
        return None if each.value is None else visit.values.array(each.value, href)

    return [Input(each.name, each.source, shown(each)) for each in found]


def _card(visit: Visit, node: Node, workflow: Node, run: Key) -> Card:
    job = visit.job
    value = value_in_run(job, node, run)
    href = _rows_under(job, node, workflow, run)
    card = Card(node, href, None if value is None else visit.values.array(value, href))
    if node is not workflow and node.is_called and node.key_length == len(run):
        card.href = call_url(job.job_id, node, run)
        card.failure = record.failure if (record := ended_call(job, node, run)) else None
    return card


def _rows_under(job: Snapshot, shown: Node, called: Node, key: Key) -> Url:
    """The rows of one node that share a key with a call of another."""
    pairs = [(dim.name, x) for dim, x in zip(called.dims, key, strict=False) if dim in shown.dims]
    names, parts = [name for name, _ in pairs], tuple(part for _, part in pairs)
    return array_url(job.job_id, shown).but(slicing(names, parts))


def _row_url(job: Snapshot, node: Node, key: Key) -> Url | None:
    if not key or len(key) != len(node.dims):
        return None
    return job_url(job.job_id, "row").but(node=node.path, key=key_text(key))


def _place(job: Snapshot, node: Node, key: Key, url: Url) -> Neighbours | None:
    """Among the rows that the reader selected, or else among all the calls that have ended."""
    sheet = job.sheet(node) if url.selecting and len(key) == len(node.dims) else None
    if sheet is not None and (found := neighbours(sheet.keys, sheet.select(url.selection), key)):
        return found
    index = job.call_index(node)
    if url.get("failed") and (found := neighbours(index.keys, np.flatnonzero(index.failed), key)):
        return found
    return neighbours(index.keys, np.arange(len(index)), key)
