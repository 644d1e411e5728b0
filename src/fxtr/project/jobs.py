"""Reading a past or running job."""

import difflib
import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, overload

import msgspec

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.core.text_tables import html_table, text_table
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.rows import as_key
from fxtr.entity_defns.codec import bind
from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.schema import INT, ArrayType
from fxtr.experiment.addresses import Address, Key, parse_keys
from fxtr.project.errors import JobNotFinishedError, JobNotFoundError, ProjectClientError
from fxtr.project.job_calls import CallRecord, FailureGroup, explain
from fxtr.project.job_nodes import RESULT, Node, read_nodes
from fxtr.project.summaries import headline, progress_rows
from fxtr.store.records import (
    Conflict,
    Failure,
    JobRow,
    JobSpec,
    Record,
    RecordKind,
    Usage,
    add_usage,
)
from fxtr.store.store import Store

if TYPE_CHECKING:
    from fxtr.project.call_index import CallIndex

E = TypeVar("E")
State = Literal["running", "succeeded", "stopped"]

_SHORT_ID = 8
_LISTED_JOBS = 5


class JobID(str):
    """A job's UUID, as text."""

    __slots__ = ()

    def __new__(cls, uuid: object) -> Self:
        return super().__new__(cls, str(uuid))


@dataclass(frozen=True)
class JobStatus:
    job_id: JobID
    state: State
    result: BoundID[Array[Any]] | None
    reason: str | None  # why it stopped
    errors: dict[str, Failure]  # by workflow address
    step_errors: dict[str, Failure]  # by cache address
    cache_conflicts: list[Conflict]

    @property
    def failed(self) -> bool:
        return self.state == "stopped" and bool(self.errors or self.step_errors)


class Job:
    """A job as its store has it. One that has not succeeded is read afresh each time."""

    def __init__(self, store: Store, row: JobRow) -> None:
        self.store = store
        self.job_id = JobID(row.id)
        self.short_id = row.id[:_SHORT_ID]
        self.spec: JobSpec = row.spec
        self._row = row
        self._final_calls: dict[str, CallIndex] = {}

    @classmethod
    def find(cls, store: Store, name: object = "latest") -> "Job":
        """By "latest", or by the start of its ID or by its label if only one job fits."""
        given = str(name).strip()
        text = given.lower()
        rows = store.jobs.find("", 1) if text == "latest" else store.jobs.find(text or "?")
        # An ID as it is printed names its job, whatever the labels. A shorter one may be chance.
        if text != "latest" and not (rows and len(text) >= _SHORT_ID):
            rows += [r for r in store.jobs.find() if r.spec.label == given and r not in rows]
        if len(rows) > 1:
            listing = ", ".join(row.id[:13] for row in rows[:_LISTED_JOBS])
            listing += ", …" * (len(rows) > _LISTED_JOBS)
            raise JobNotFoundError(f"{given!r} fits several jobs. Give one of their IDs: {listing}")
        if not rows:
            what = f"No job ID starts with {given!r}, and no job has that label,"
            what = "There is no job yet" if text == "latest" else what
            raise JobNotFoundError(f"{what} in {store.database.description}. See: fxtr jobs list")
        return cls(store, rows[0])

    @property
    def row(self) -> JobRow:
        if self._row.state != "succeeded":
            self._row = Job.find(self.store, self.job_id)._row
        return self._row

    @property
    def workflow_name(self) -> str:
        return self.spec.workflow

    @property
    def root(self) -> str:
        return self.spec.root

    @property
    def state(self) -> State:
        return self.row.state

    @property
    def reason(self) -> str | None:
        row = self.row
        if row.outcome is None:
            return None if row.alive else "Its process ended without warning."
        return row.outcome.reason

    @property
    def status(self) -> JobStatus:
        row = self.row
        outcome = row.outcome
        step_errors = {
            str(call.address): call.failure
            for node in self.steps()
            if node.progress.failed
            for call in self.call_index(node).failed_calls()
            if call.failure and not call.failure.is_interruption
        }
        result = bind(outcome.result, Array) if outcome and outcome.result else None
        errors = outcome.errors if outcome else {}
        return JobStatus(
            self.job_id, row.state, result, self.reason, errors, step_errors, self.conflicts()
        )

    @property
    def result(self) -> Array[Any]:
        """What the workflow returned. Raises JobNotFinishedError until the job has succeeded."""
        outcome = self.row.outcome
        if outcome is None or outcome.result is None:
            raise JobNotFinishedError(self)
        result: Array[Any] = self.store.objects.load(EntityID(outcome.result), Array)
        return result

    @property
    def usage(self) -> dict[str, Usage]:
        """Requests, tokens and cost by model, over all attempts."""
        total: dict[str, Usage] = {}
        for _, progress, _ in self.store.jobs.nodes(self.job_id):
            add_usage(total, progress.usage)
        return total

    @overload
    def load(self, reference: EntityID, as_type: type[E]) -> E: ...
    @overload
    def load(self, reference: BoundID[E]) -> E: ...
    @overload
    def load(self, reference: EntityID) -> Any: ...
    def load(self, reference: EntityID, as_type: type | None = None) -> Any:
        """The entity behind a reference in one of the job's arrays."""
        return self.store.objects.load(reference, as_type)

    def nodes(self) -> list[Node]:
        """The root workflow, then every node in the order that it was added."""
        return read_nodes(self.store.jobs.nodes(self.job_id), self._first_attempt())

    def steps(self) -> list[Node]:
        return [node for node in self.nodes() if node.info.kind == "step"]

    def node(self, name: "str | Node") -> Node:
        """By its path, such as "each/answer", or by its name if only one node has that."""
        if isinstance(name, Node):
            return name
        nodes = self.nodes()
        found = [node for node in nodes if node.path == name]
        found = found or [node for node in nodes if node.path.endswith(f"/{name}")]
        found = found or (nodes[:1] if name == RESULT else [])
        if len(found) == 1:
            return found[0]
        paths = [node.name for node in found or nodes]
        listing = ", ".join(difflib.get_close_matches(name, paths, n=30, cutoff=0))
        problem = "several nodes" if found else "no node"
        raise ProjectClientError(
            f"Job {self.short_id} has {problem} named {name!r}. Try: {listing}"
        )

    def array(self, name: "str | Node") -> Array[Any]:
        """The finished rows of a node or input."""
        node = self.node(name)
        rows = self.finished_rows(node)
        if rows is None:
            raise ProjectClientError(f"{node.path or 'The result'} has no value yet in this job.")
        return rows

    def table(self, nodes: Sequence["str | Node"] | None = None) -> Array[Any]:
        """Nodes side by side, with a nullable field for each, or for each field of a struct.

        A node with fewer dimensions is repeated, and what is unfinished is null. By default these
        are the inputs and steps that fit the dimensions along which most calls were made.
        """
        from fxtr.project.tables import wide_table

        return wide_table(self, nodes)

    def finished_rows(self, node: Node) -> Array[Any] | None:
        """`array`, but None for a single value or a result that is not known yet."""
        if node.info.kind == "step":
            return self.call_index(node).array()
        cells: dict[Key, bytes] = {}
        for record in self._records(node, "values"):
            cells.update(zip(parse_keys(record.keys), record.items, strict=True))
        if not cells and (source := self._stand_in(node)):
            return self.finished_rows(source)
        return node.stack(cells, self.store.objects)

    def call_index(self, step: Node) -> "CallIndex":
        """The calls of a step that have ended."""
        from fxtr.project.call_index import CallIndex

        if (index := self._final_calls.get(step.info.id)) is None:
            is_final = self.state == "succeeded"
            index = CallIndex(self.store, step, self._records(step, "calls"))
            if is_final:
                self._final_calls[step.info.id] = index
        return index

    def call(self, node: "str | Node", key: Key = ()) -> CallRecord:
        """The result or failure, logs, time and source of one call of a step."""
        node = self.node(node)
        index = self.call_index(node)
        try:
            position = index.keys.find(as_key(ArrayType(node.call_dims, INT), key))
        except Misfit as misfit:
            raise ProjectClientError(f"{key!r} is no key of {node.name}: {misfit}") from None
        if position is None:
            raise ProjectClientError(f"{node.name} has no finished call with the key {key!r}.")
        return index.records([position])[0]

    def call_at(self, address: str) -> CallRecord:
        parsed = Address.parse(address)
        for index in map(self.call_index, self.steps()):
            if (position := index.position_at(parsed)) is not None:
                return index.records([position])[0]
        raise ProjectClientError(
            f"Job {self.short_id} has no finished call at {address}. See: fxtr cache list"
        )

    def why(self, call: "str | CallRecord") -> str:
        """Why the call at an address ran, or which job it was reused from."""
        if isinstance(call, str):
            for conflict in self.conflicts():
                if Address.parse(conflict.cache_address) == Address.parse(call):
                    return f"Held back, since it would replace a saved result: {conflict.reason}."
            call = self.call_at(call)
        return explain(self.store, self.job_id, call)

    def failures(self) -> list[FailureGroup]:
        """Failed calls by node and cause, including those that were given None."""
        failing = [node for node in self.nodes() if node.failed_calls]
        return [group for node in failing for group in self.call_index(node).failures()]

    def conflicts(self, of: Node | None = None) -> list[Conflict]:
        """The calls that were held back, in one node or in all."""
        return [
            conflict
            for node in (self.nodes() if of is None else [of])
            if node.progress.held
            for record in self.store.jobs.records(
                self.job_id, node.info.id, "conflicts", self._row.attempt
            )
            for conflict in msgspec.convert(record.items, list[Conflict])
        ]

    def _records(self, node: Node, kind: RecordKind) -> list[Record]:
        return self.store.jobs.records(self.job_id, node.info.id, kind, self._first_attempt())

    def _first_attempt(self) -> int:
        """A job is its last attempt, unless that was cut short: then earlier ones may know more."""
        row = self.row
        outcome = row.outcome
        is_whole = outcome and (outcome.result or (outcome.exhausted and not outcome.errors))
        return row.attempt if is_whole else 1

    def _stand_in(self, node: Node) -> Node | None:
        """A child's input is a node of its parent; a workflow's result is one of its own."""
        source = node.progress.result or (
            node.info.kind == "input" and node.info.inputs.get(node.info.name)
        )
        return next((each for each in self.nodes() if each.info.id == source), None)

    def __repr__(self) -> str:
        lines = [headline(self.row), text_table(progress_rows(self.steps()))]
        lines.append(repr(self.result) if self.state == "succeeded" else self.reason or "")
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        table = html_table(headline(self.row), progress_rows(self.steps()))
        if self.state == "succeeded":
            return table + self.result._repr_html_()
        return f"{table}<p>{html.escape(self.reason or '')}</p>"
