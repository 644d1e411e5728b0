"""A job's first page: its result, beside the graph that made it."""

import inspect
from dataclasses import dataclass
from functools import partial

from markupsafe import Markup

from fxtr.project.job_logs import LogLine, read_logs
from fxtr.project.job_nodes import Node
from fxtr.viewer.custom_views import RESULT_VIEWS
from fxtr.viewer.data.sheet import Selection, Sheet
from fxtr.viewer.data.snapshot import Snapshot
from fxtr.viewer.pages.explorer import chart_of
from fxtr.viewer.pages.failures import next_steps
from fxtr.viewer.pages.visit import Page, Visit, job_page
from fxtr.viewer.render.graph import Graph, graph_of
from fxtr.viewer.render.tables import Table, table_of
from fxtr.viewer.render.values import Values
from fxtr.viewer.urls import item_url

SHOWN_ROWS = 16
SHOWN_LOG_LINES = 200


@dataclass
class Result:
    """The job's result or, until it has one, the rows of the last step that has any."""

    node: Node
    custom: Markup | None = None
    value: Markup | None = None
    chart: str | None = None
    table: Table | None = None


def overview(visit: Visit) -> Page:
    job = visit.job
    return job_page(
        "overview.html",
        job,
        result=result_of(job, visit.values, SHOWN_ROWS),
        graph=whole_graph(job),
        logs=workflow_logs(job, job.nodes()[0])[-SHOWN_LOG_LINES:] if job.nodes() else [],
        next_steps=next_steps(job),
    )


def whole_graph(job: Snapshot) -> Graph:
    return graph_of(job.nodes(), job.nodes()[0]) if job.nodes() else Graph([], 0)


def workflow_logs(job: Snapshot, node: Node) -> list[LogLine]:
    lines = job.remember(("logs", node.info.id), lambda: read_logs(job, node))
    return [line for line in lines if line.failure is None]


def result_of(job: Snapshot, values: Values, rows: int) -> Result | None:
    for node in [*job.nodes()[:1], *reversed(job.steps())]:
        sheet = job.sheet(node)
        if sheet is not None and (len(sheet) or job.state == "succeeded"):
            break
    else:
        return None
    result, replaced = Result(node), False
    if job.state == "succeeded" and job.workflow_name in RESULT_VIEWS:
        result.custom, replaced = job.remember("view", partial(_custom_view, job, sheet, values))
    if not sheet.dims:
        result.value = values.array(sheet.array)
        return result
    result.chart = None if replaced else chart_of(sheet, Selection())[0]
    result.table = table_of(sheet, sheet.order(None)[:rows], partial(item_url, job.job_id, node))
    return result


def _custom_view(job: Snapshot, result: Sheet, values: Values) -> tuple[Markup, bool]:
    view = RESULT_VIEWS[job.workflow_name]
    extra = {"job": job} if "job" in inspect.signature(view).parameters else {}
    return values.view(view, lambda: view(result.array, **extra))
