"""One run of a workflow's body, for the root or for one key of a child."""

import asyncio
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fxtr.entity_defns.array import Array
from fxtr.experiment.addresses import Address
from fxtr.experiment.definitions import Definition
from fxtr.experiment.graph import Handle, Operation
from fxtr.experiment.storage import Objects
from fxtr.runner.alignment import JoinError
from fxtr.runner.body import RESULT, Body, DeterminismError, Replay
from fxtr.runner.cells import stored_cell
from fxtr.runner.child_node import ChildNode
from fxtr.runner.failures import describe, storable
from fxtr.runner.nodes import Node, start_node
from fxtr.runner.rows import Rows, conformed
from fxtr.runner.tally import Tally

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun

_INLINE_BYTES = 2048  # larger values are stored once, under their IDs, however many jobs have them


class Invocation:
    def __init__(
        self,
        run: "JobRun",
        workflow: Definition,
        tally: Tally,
        address: Address,
        inputs: dict[str, Rows],
        parent: tuple[ChildNode, int] | None = None,
    ) -> None:
        self.run = run
        self.tally = tally
        self.address = address
        self.key = parent[0].keys[parent[1]] if parent else b""
        self.nodes: dict[str, Node] = {}
        self.result: Rows | None = None
        self.unsettled = 1  # the body, and each unfinished node and child
        self._workflow = workflow
        self._parent = parent
        self._inputs = inputs
        self._digests: dict[str, str] = {}
        self._unrecorded: dict[str, str] = {}
        self._expected = run.earlier.graph(tally, self.key) if run.earlier else {}
        self._ordinal = tally.started
        tally.started += 1
        self._waits = 0
        self._settled: asyncio.Future[None] | None = None
        run.unstarted += 1
        run.busy += 1
        run.invocations[self] = run.agenda.loop.create_task(self._live())

    @property
    def objects(self) -> Objects:
        return self.run.objects

    @property
    def siblings(self) -> Sequence[bytes]:
        """The address keys of this invocation and the others mapped beside it."""
        return self._parent[0].address_keys if self._parent else [self.address.key]

    def add(self, handle: Handle, operation: Operation, digest: str) -> None:
        self._note(handle.identity, digest)
        node = self.nodes[handle.identity] = start_node(self, handle, operation)
        self._track(node.rows, node.tally if node.tally.keeps_values else None)

    async def observe(self, handle: Handle) -> Array[Any]:
        rows = self.nodes[handle.identity].rows
        if not rows.done:
            self._record_graph()
            await self._wait(rows)
        return rows.array().with_entities(self.run.objects)

    def log(self, text: str) -> None:
        line = (time.time(), storable(str(text)))
        self.run.journal.add_record(self.tally, "log", [self.key], [line])

    def invoke(self, node: ChildNode, call: int, address: Address, inputs: dict[str, Rows]) -> None:
        Invocation(self.run, node.mapped.function, node.tally, address, inputs, (node, call))

    def fail_node(self, tally: Tally, error: Exception) -> None:
        error.args = (f"In {tally.info.name!r}: {error}",)
        self._fail(error, doomed=isinstance(error, JoinError))

    def record_unfinished(self) -> None:
        """Keep the rows that a stopped job had, of the arrays that it records whole."""
        self._record_graph()
        kept = [node for node in self.nodes.values() if node.tally.keeps_values]
        for rows, tally in [*kept, *([Node(self.result, self.tally)] if self.result else [])]:
            if rows.keyed and not rows.done and rows.present():
                self._record_value(Rows(rows.agenda, rows.type).set_array(rows.array()), tally)

    async def _live(self) -> None:
        run = self.run
        run.unstarted -= 1
        run.agenda.wake()
        try:
            for name, rows in self._inputs.items():
                self._add_input(name, rows)
            body = Body(self._workflow, {name: rows.type for name, rows in self._inputs.items()})
            self._deliver(*await body.run(self))
            await self._settle()
            replay = Replay(self, self._digests)
            replay.finish((await body.run(replay))[1])
        except BaseException as error:
            if not run.is_over:
                self._fail(error, doomed=self._parent is None)
        else:
            self._finish()
        finally:
            run.busy -= not self._waits
            self._waits = -1  # so that waits which outlive the body no longer count

    def _add_input(self, name: str, rows: Rows) -> None:
        shape = (name, rows.type)
        tally = self.tally.children.get(shape)
        if tally is None:
            outer = self._parent and self._parent[0]
            source = (
                {name: outer.owner.nodes[outer.mapped.inputs[name].identity].tally} if outer else {}
            )
            tally = self.run.tallies.add(self.tally, name, "input", rows.type, source)
            self.tally.children[shape] = tally
        if self._parent is None:
            if limited := self.run.trial.introduced(rows.type, ()):
                rows = self.run.trial.cut(rows, limited)
            self._track(rows, tally)
        self.nodes[f"[{name}]"] = Node(rows, tally)

    def _deliver(self, returned: Handle | Array[Any], digest: str) -> None:
        self._note(RESULT, digest)
        if lost := self._expected.keys() - self._digests.keys():
            raise DeterminismError.missing(lost, resumed=True)
        self._record_graph()
        if isinstance(returned, Array):
            rows = Rows(self.run.agenda, returned.type).set_array(returned)
        else:
            rows, tally = self.nodes[returned.identity]
            self.tally.progress.result = tally.info.id
        self.result = conformed(rows, self._workflow.signature.output or rows.type)
        self._track(self.result, self.tally)
        if self._parent is None:
            self.run.tallies.note_result_type(self.result.type)
        else:
            self._parent[0].stacker.attach(self._parent[1], self.result)

    def _finish(self) -> None:
        del self.run.invocations[self]
        self.tally.progress.done += 1
        self.run.journal.touch(self.tally)
        self.run.agenda.wake()
        if self._parent is not None:
            self._parent[0].owner.settle_one()

    def _fail(self, error: BaseException, doomed: bool) -> None:
        address = str(self.address)
        if address not in self.run.errors:
            failure = self.run.errors[address] = describe(error, self._workflow.function)
            if self.run.earlier is None:
                self.tally.note_failure(self._ordinal, failure)
            self.tally.progress.failed += 1
            self.run.journal.touch(self.tally)
        if doomed:
            self.run.halt_if_unopened()

    def _note(self, identity: str, digest: str) -> None:
        if self._expected.get(identity, digest) != digest:
            raise DeterminismError.different(identity, resumed=True)
        self._digests[identity] = self._unrecorded[identity] = digest

    def _record_graph(self) -> None:
        if self._unrecorded:
            self.run.journal.add_record(self.tally, "graph", [self.key], [self._unrecorded])
            self._unrecorded = {}

    def _track(self, rows: Rows, record_as: Tally | None) -> None:
        def finished() -> None:
            if record_as is not None:
                self._record_value(rows, record_as)
            self.settle_one()

        self.unsettled += 1
        rows.when_done(finished)

    def _record_value(self, rows: Rows, tally: Tally) -> None:
        save = self.run.objects.save
        cell = rows.whole_cell(save)
        if len(cell) > _INLINE_BYTES:
            cell = stored_cell(save(rows.array()))
        self.run.journal.add_record(tally, "values", [self.key], [cell])

    def settle_one(self) -> None:
        self.unsettled -= 1
        if not self.unsettled and self._settled is not None and not self._settled.done():
            self._settled.set_result(None)

    async def _settle(self) -> None:
        self.unsettled -= 1
        if self.unsettled:
            self._settled = self.run.agenda.loop.create_future()
            await self._idle_until(self._settled)

    async def _wait(self, rows: Rows) -> None:
        arrived: asyncio.Future[None] = self.run.agenda.loop.create_future()
        rows.when_done(lambda: None if arrived.done() else arrived.set_result(None))
        await self._idle_until(arrived)

    async def _idle_until(self, event: asyncio.Future[None]) -> None:
        """A body that waits on the job is not busy: if nothing else is either, the job is stuck."""
        if self._waits < 0:
            return await event
        self.run.busy -= not self._waits
        self._waits += 1
        try:
            await event
        finally:
            if self._waits > 0:
                self._waits -= 1
                self.run.busy += not self._waits
