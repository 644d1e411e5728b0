"""A job as one page that needs no server, no script and no network."""

import base64
import hashlib
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from markupsafe import Markup

from fxtr.core.atomic_files import replacing
from fxtr.project.errors import ProjectClientError
from fxtr.project.jobs import Job
from fxtr.project.settings import Project
from fxtr.project.summaries import total_progress
from fxtr.project.tables import default_nodes
from fxtr.viewer.app import STATIC, import_views
from fxtr.viewer.data.cache import Cache
from fxtr.viewer.data.snapshot import Snapshot
from fxtr.viewer.data.wide_table import wide_score, wide_sheet
from fxtr.viewer.pages.failures import SHOWN_KEYS, troubles
from fxtr.viewer.pages.overview import result_of, whole_graph
from fxtr.viewer.pages.rows import cards_of, mark_unfinished
from fxtr.viewer.render.tables import table_of
from fxtr.viewer.render.templates import render
from fxtr.viewer.render.values import Values

RESULT_ROWS = 200
TABLE_ROWS = 100
OPENED_ROWS = 20


def write_report(project: Project, job: Job, path: str | os.PathLike[str]) -> None:
    """Write the job's result, notes, graph, failures, lowest-scoring rows and code as HTML."""
    broken = import_views(project)
    snapshot = Snapshot(job.store, job.row, Cache())
    values = partial(Values, job.store.objects, report_of=project.directory)
    style = (STATIC / "viewer.css").read_text("utf-8")
    html = render(
        "report.html",
        report_of=project.directory,
        project=project.directory.name,
        broken=broken,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        written=time.time(),
        job=snapshot,
        overall=total_progress(snapshot),
        result=result_of(snapshot, values(), RESULT_ROWS),
        graph=whole_graph(snapshot),
        shown_keys=SHOWN_KEYS,
        **troubles(snapshot),
        **_rows(snapshot, values),
    )
    target = Path(path).expanduser()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as unfinished:
            unfinished.write_text(html, "utf-8")
    except OSError as error:
        raise ProjectClientError(
            f"The report cannot be written to {target}: {error.strerror}. Choose another path."
        ) from None


def _rows(job: Snapshot, values: Callable[[], Values]) -> dict[str, Any]:
    nodes = default_nodes(job)
    if not any(node.dims for node in nodes):
        return {"rows": None}
    sheet = wide_sheet(job, nodes)
    score = wide_score(sheet.measures(), nodes)
    table = table_of(sheet, sheet.order(score)[:TABLE_ROWS])
    mark_unfinished(job, nodes, table)
    dims = sheet.array.type.dims
    opened = {}
    for row in table.rows[:OPENED_ROWS]:
        keys = dict(zip(dims, row.key, strict=True))
        opened[row.key] = cards_of(job, nodes, keys, values())
    return {"rows": table, "score": score, "dims": dims, "opened": opened}
