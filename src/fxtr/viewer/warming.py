"""Reading ahead, in the background, what a reader of a job is likely to open next."""

import logging
import queue
import threading
from collections.abc import Iterator

from fxtr.entity_defns.array import Array
from fxtr.project.baselines import baseline_for
from fxtr.project.tables import default_nodes
from fxtr.store.records import JobRow
from fxtr.store.store import Store
from fxtr.viewer.data.cache import MAX_BYTES, Cache
from fxtr.viewer.data.sheet import Sheet
from fxtr.viewer.data.snapshot import Snapshot
from fxtr.viewer.data.wide_table import wide_sheet
from fxtr.viewer.pages.comparison import CHOICES, compared
from fxtr.viewer.render.charts import plot_image

_LARGE_ROWS = 20_000  # a smaller sheet sorts too quickly to be worth it
_BUDGET_BYTES = MAX_BYTES // 8  # of rows; their orders and indexes take a few times more


class Warmer:
    """Works only while no job is running, since the two would share processors."""

    def __init__(self, store: Store, cache: Cache) -> None:
        self._store, self._cache = store, cache
        self._wanted: queue.LifoQueue[JobRow] = queue.LifoQueue()
        self._last: tuple[str, int] | None = None

    def start(self) -> None:
        threading.Thread(target=self._work, name="fxtr-warmer", daemon=True).start()
        for row in self._store.jobs.find(limit=1):
            self.want(row)

    def want(self, row: JobRow) -> None:
        if row.state != "running" and self._last != (row.id, row.attempt):
            self._last = row.id, row.attempt
            self._wanted.put(row)

    def wait(self) -> None:
        """Until there is nothing left to read."""
        self._wanted.join()

    def _work(self) -> None:
        # The first chart starts a JavaScript engine, which takes about a second.
        plot_image(Array.from_items([((0,), 0.0), ((1,), 1.0)], ("[x: int]", float)))
        while True:
            row = self._wanted.get()
            try:
                self._warm(row)
            except Exception:  # the page that needs it will report the same error
                logging.getLogger(__name__).debug("Could not read ahead", exc_info=True)
            self._wanted.task_done()

    def _warm(self, row: JobRow) -> None:
        for _ in _read_ahead(Snapshot(self._store, row, self._cache)):
            if self._last != (row.id, row.attempt):
                return
            if self._store.owners.live_jobs(self._store.database):
                self._last = None
                return


def _read_ahead(job: Snapshot) -> Iterator[None]:
    """Yields before each piece of work."""
    sheets: list[Sheet] = []
    for node in [*job.nodes()[:1], *reversed(job.named_nodes())]:
        yield
        if (sheet := job.sheet(node)) is not None:
            sheets.append(sheet)
        if sum(each.table.nbytes for each in sheets) > _BUDGET_BYTES:
            return
    yield
    if nodes := default_nodes(job):
        sheets.insert(0, wide_sheet(job, nodes))
    columns = [(s, c) for s in sheets if len(s) > _LARGE_ROWS for c in s.columns.values()]
    for sheet, column in columns:
        yield
        if column.is_key:
            sheet.ranks(column)
        if column.kind == "text":
            sheet.lowered(column)
    for sheet, column in sorted(columns, key=lambda each: not each[1].is_measure):
        for descending in (False, True) if column.is_sortable else ():
            yield
            sheet.order(column, descending)
    yield
    row = baseline_for(job.row, job.store.jobs.find(limit=CHOICES))
    if row and row.spec.workflow == job.workflow_name:
        compared(Snapshot(job.store, row, job.cache), job)
