"""A job as one request sees it."""

import time
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fxtr.entity_defns.array import Array
from fxtr.experiment.addresses import Key, key_texts
from fxtr.project.job_calls import CallRecord, FailureGroup, group_failures, read_call
from fxtr.project.job_nodes import Node
from fxtr.project.jobs import Job
from fxtr.store.records import JobRow
from fxtr.store.store import Store
from fxtr.viewer.data.cache import Cache
from fxtr.viewer.data.call_index import CallIndex
from fxtr.viewer.data.scores import node_of, wide_score
from fxtr.viewer.data.sheet import Column, Sheet

T = TypeVar("T")


class Snapshot(Job):
    """Its state and graph are read once, and its arrays are kept from one request to the next."""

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

    def steps(self) -> list[Node]:
        return [node for node in self.nodes() if node.info.kind == "step"]

    def named_nodes(self) -> list[Node]:
        return [node for node in self.nodes() if node.is_named]

    def remember(self, what: Hashable, compute: Callable[[], T]) -> T:
        """Something worked out from the job, kept for as long as the job stays as it is."""
        return self.cache.get((self.job_id, what), compute, self.version, changing=self._running)

    def finished_rows(self, node: Node) -> Array[Any] | None:
        if node.info.kind == "step" and 0 < node.key_length == len(node.dims):
            index = self.index(node)
            return self.cache.get((self.job_id, "array", node.info.id), index.array, index)
        return self.remember(("array", node.info.id), partial(super().finished_rows, node))

    def sheet(self, node: Node) -> Sheet | None:
        array = self.finished_rows(node)
        return None if array is None else Sheet.of(array, self.cache, (self.job_id, node.info.id))

    def wide_sheet(self, nodes: Sequence[Node]) -> Sheet:
        """`table`, with its columns in the order for reading."""
        name = ("table", *(node.info.id for node in nodes))
        table = self.remember(name, partial(self.table, nodes))
        return Sheet.of(table, self.cache, (self.job_id, name), partial(self._arranged, nodes))

    def _arranged(self, nodes: Sequence[Node], columns: list[Column]) -> list[Column]:
        """The score, the largest input (the cases), the steps, then the other inputs."""
        given = [node for node in nodes if node.info.kind in ("input", "source")]
        echoes = [node for node in given if self._repeats_its_keys(node)]
        given = [node for node in given if node not in echoes]
        columns = [column for column in columns if node_of(column, nodes) not in echoes]
        cases = max(given, key=lambda node: len(self.finished_rows(node) or ()), default=None)
        score = wide_score(columns, nodes)

        def place(column: Column) -> tuple[bool, bool, bool, int]:
            node = node_of(column, nodes)
            return column is not score, node is not cases, node in given, nodes.index(node)

        return sorted(columns, key=place)

    def _repeats_its_keys(self, node: Node) -> bool:
        array = self.finished_rows(node) if len(node.dims) == 1 else None
        return array is not None and bool(array.table["d0"].equals(array.table["value"]))

    def index(self, node: Node) -> CallIndex:
        def read() -> CallIndex:
            records = self.store.jobs.records(
                self.job_id, node.info.id, "calls", self._first_attempt()
            )
            return CallIndex(self.store, node, records)

        progress, key = node.progress, (self.job_id, "calls", node.info.id)
        ended = progress.done + progress.cached + progress.failed + progress.nulled
        version = self.row.attempt, self.state, ended, progress.executed
        index = self.cache.get(key, read, version, changing=self._running)
        if self._running and len(index) < ended:  # progress may be saved ahead of its calls
            self.cache.outdate(key)
        return index

    def call(self, node: "str | Node", key: Key = ()) -> CallRecord:
        node = self.node(node)
        index = self.index(node)
        if (position := index.find(key)) is None:
            return super().call(node, key)  # which reads what has ended since
        return read_call(
            self.store, node, index.recorded(np.array([position])), key_texts([key])[0]
        )

    def has_failed(self, node: Node, key: Key) -> bool:
        if not (node.info.kind == "step" and (node.progress.failed or node.progress.nulled)):
            return False
        index = self.index(node)
        position = index.find(key)
        return position is not None and bool(index.failed[position])

    def failures(self) -> list[FailureGroup]:
        def group(node: Node) -> list[FailureGroup]:
            index = self.index(node)
            return group_failures(node, index.recorded(np.flatnonzero(index.failed)))

        failing = [node for node in self.steps() if node.progress.failed or node.progress.nulled]
        return self.remember("failures", lambda: [g for node in failing for g in group(node)])
