"""The list of a project's jobs."""

from dataclasses import dataclass

import pyarrow.compute as pc

from fxtr.core.wording import counted
from fxtr.entity_defns.array.flat import missing_values
from fxtr.entity_defns.display import cell_text
from fxtr.project.summaries import total_progress
from fxtr.store.records import JobRow, Progress
from fxtr.viewer.data.scores import score_of
from fxtr.viewer.data.sheet import Column, Sheet
from fxtr.viewer.data.snapshot import Snapshot
from fxtr.viewer.pages.explorer import PAGE_ROWS
from fxtr.viewer.pages.visit import Page, Visit
from fxtr.viewer.render.figures import number, number_format
from fxtr.viewer.render.tables import table_of

_SUMMARY_ROWS = 24  # a longer result is taken to hold scores rather than their summary
_HEADLINE_CHARACTERS = 90


@dataclass(frozen=True)
class Summary:
    progress: Progress  # of all its steps
    headline: str


def jobs(visit: Visit) -> Page:
    words = visit.url.get("q").lower().split()
    rows = [row for row in visit.store.jobs.find() if all(w in _search_text(row) for w in words)]
    pages = max(1, -(-len(rows) // PAGE_ROWS))
    page = min(visit.url.page, pages)
    shown = [
        Snapshot(visit.store, row, visit.cache)
        for row in rows[(page - 1) * PAGE_ROWS :][:PAGE_ROWS]
    ]
    listed = [(job, summary(job)) for job in shown]
    return Page("jobs.html", live=True, listed=listed, total=len(rows), page=page, pages=pages)


def summary(job: Snapshot) -> Summary:
    def read() -> Summary:
        progress = total_progress(job)
        if job.state != "succeeded":
            return Summary(progress, "" if job.state == "running" else job.reason or "")
        result = job.sheet(job.nodes()[0])
        assert result is not None
        return Summary(progress, cell_text(_headline(result), _HEADLINE_CHARACTERS))

    return job.remember("summary", read)


def _search_text(row: JobRow) -> str:
    spec = row.spec
    return f"{row.id} {spec.label or ''} {spec.workflow} {spec.root} {row.state}".lower()


def _headline(result: Sheet) -> str:
    """A single value, or the range or mean of the score and how many values that lacks."""
    measure = score_of(result.measures())
    if not result.dims:
        table = table_of(result, result.order(None))
        cells = zip(table.columns, table.rows[0].cells, strict=True)
        return ", ".join(f"{'.'.join(column.path)} {cell.text}".strip() for column, cell in cells)
    if measure is None or measure.data.null_count == len(result):
        return counted(len(result), "row")
    missing = missing_values(result.array) or measure.data.null_count
    text = f"{'.'.join(measure.path)} {_spread(result, measure)}".strip()
    return f"{text}, {missing:,} missing" if missing else text


def _spread(result: Sheet, measure: Column) -> str:
    values = measure.floats
    rows = counted(len(values) - values.null_count, "row")
    low, high = pc.min_max(values).as_py().values()
    if low == high:
        return f"{number(low)} in {rows}"
    if len(result) > _SUMMARY_ROWS:
        return f"mean {number(pc.mean(values).as_py())} over {rows}"
    rounded = number_format([low, high])

    def named(end: float) -> str:
        key = result.keys.key(pc.index(values, end).as_py())
        return f"{rounded(end)} ({'/'.join(map(str, key))})"

    return f"{named(low)} to {named(high)}"
