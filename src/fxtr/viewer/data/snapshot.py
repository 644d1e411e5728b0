"""A job as one request sees it."""

import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from fxtr.entity_defns.array import Array
from fxtr.experiment.addresses import Key
from fxtr.project.call_index import CallIndex
from fxtr.project.errors import ProjectClientError
from fxtr.project.job_calls import CallRecord, FailureGroup
from fxtr.project.job_nodes import Node
from fxtr.project.jobs import Job
from fxtr.store.records import JobRow
from fxtr.store.store import Store
from fxtr.viewer.data.cache import Cache
from fxtr.viewer.data.sheet import Sheet

T = TypeVar("T")


class Snapshot(Job):
    """Its state and graph are read once, and what else is read is kept between requests.

    It is a `Job` so that the project's readers, such as tables and comparisons, use what is kept.
    """

    def __init__(self, store: Store, row: JobRow, cache: Cache) -> None:
        super().__init__(store, row)
        self.cache = cache
        self._nodes: list[Node] | None = None
        self._running = row.state == "running"
        # Only a step's progress tells when its rows change. All else goes by the clock.
        self.version = row.attempt, row.state, int(time.monotonic()) if self._running else None

    @property
    def row(self) -> JobRow:
        return self._row

    def nodes(self) -> list[Node]:
        if self._nodes is None:
            self._nodes = super().nodes()
        return self._nodes

    def named_nodes(self) -> list[Node]:
        return [node for node in self.nodes() if node.is_named]

    def remember(self, what: Hashable, compute: Callable[[], T]) -> T:
        """Something worked out from the job, kept for as long as the job stays as it is."""
        return self.cache.get((self.job_id, what), compute, self.version, changing=self._running)

    def call_index(self, step: Node) -> CallIndex:
        progress, key = step.progress, (self.job_id, "calls", step.info.id)
        ended = progress.done + progress.cached + step.failed_calls
        version = self.row.attempt, self.state, ended, progress.executed
        read = partial(super().call_index, step)
        index = self.cache.get(key, read, version, changing=self._running)
        if self._running and len(index) < ended:  # progress may be saved ahead of its calls
            self.cache.outdate(key)
        return index

    def finished_rows(self, node: Node) -> Array[Any] | None:
        if node.info.kind == "step":
            index = self.call_index(node)
            return self.cache.get((self.job_id, "array", node.info.id), index.array, index)
        return self.remember(("array", node.info.id), partial(super().finished_rows, node))

    def call(self, node: "str | Node", key: Key = ()) -> CallRecord:
        with suppress(ProjectClientError):
            return super().call(node, key)
        return Job(self.store, self.row).call(node, key)  # it may have ended since the last reading

    def failures(self) -> list[FailureGroup]:
        return self.remember("failures", super().failures)

    def sheet(self, node: Node) -> Sheet | None:
        array = self.finished_rows(node)
        return None if array is None else Sheet.of(array, self.cache, (self.job_id, node.info.id))
