"""A step whose calls run in a pool's workers."""

import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fxtr.core.entity_data import referenced_ids
from fxtr.experiment.signatures import Form
from fxtr.experiment.steps import Step
from fxtr.runner.cells import TOKEN_BYTES
from fxtr.runner.executors.base import Executor
from fxtr.runner.executors.cargo import SMALLEST_BYTES
from fxtr.runner.executors.connection import Connection
from fxtr.runner.executors.errands import RemoteErrand
from fxtr.runner.executors.pool import Pool
from fxtr.runner.executors.shipping import ShippingError
from fxtr.runner.failures import storable
from fxtr.runner.queues import TaskQueue

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun
    from fxtr.runner.tasks import Task

CALLS_PER_WORKER = 32  # async calls at once, where nothing else sets a limit
_SLOW_CARGO_BYTES = 1 << 20
_PASSED_ON = ("FXTR_MODEL_OPTIONS",)  # a cluster gets no other variable, so no credential


class RemoteExecutor(Executor):
    def __init__(self, run: "JobRun", step: Step, pool: Pool) -> None:
        super().__init__(run, step)
        self.uses_job_slots = run.spec.options.max_concurrency is not None
        self._pool = pool
        self._parcel: int | None = None  # its position, once it has been packed
        pool.executors.append(self)

    @property
    def limit(self) -> float:
        if self.uses_job_slots or self.step.options.max_concurrency:
            return super().limit
        return CALLS_PER_WORKER * max(self._pool.size, 1)

    def start(self, queue: TaskQueue, slots: int) -> int:
        try:
            if self._parcel is None:
                self._parcel = self._pool.shipper.add(self.step)
        except ShippingError as error:
            self.run.scheduler.halt(storable(str(error)))
            return 0
        batches = math.ceil(len(queue) / self.batch_size)
        worker = self._pool.pick(self.step.is_async, alone=queue.next_is_suspect)
        if worker is None:
            self._pool.want(min(batches, self.run.scheduler.room(self)))
            return 0
        share = math.ceil(batches / len(self._pool.ready))
        errand = RemoteErrand(queue, min(queue.reach, share), worker)
        self._send(errand, worker)
        return sum(map(len, errand.batches))

    def _introduce(self, task: "Task", worker: Connection) -> None:
        assert self._parcel is not None
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        while worker.parcels <= self._parcel:
            worker.send("step", worker.parcels, self._pool.parcel(worker.parcels), environment)
            worker.parcels += 1
        types = (dict(task.wiring.arguments), task.wiring.output)
        has_budget = self.run.spec.options.max_cost is not None
        worker.send("task", id(task), self._parcel, *types, task.site.name, has_budget)
        worker.tasks.add(task)

    def _send(self, errand: RemoteErrand, worker: Connection) -> None:
        task, hold = errand.task, worker.hold
        if task not in worker.tasks:
            self._introduce(task, worker)
        hold.open()
        sent = hold.sent_bytes
        hold.load_entities(set(self._entities_read_by(errand)), self.run.objects.get_many)
        cells = [cell for batch in errand.batches for call in batch for cell in call.cells]
        has_cargo = max(map(len, cells), default=0) >= SMALLEST_BYTES
        batches = []
        for batch in errand.batches:
            rows: list[Any] = [call.cells for call in batch]
            if has_cargo:
                rows = [
                    [c if len(c) < SMALLEST_BYTES else hold.load_cell(c) for c in r] for r in rows
                ]
            batches.append((batch[0].node.address_keys[batch[0].index], rows))
        is_heavy = hold.sent_bytes - sent > _SLOW_CARGO_BYTES
        worker.assign(errand, (id(task), batches, has_cargo), is_heavy)

    def _entities_read_by(self, errand: RemoteErrand) -> Iterator[bytes]:
        """Those that become arguments. A worker asks for any others when its step loads them."""
        for position, name in enumerate(errand.task.wiring.arguments):
            if self.step.signature.parameters[name].form is not Form.VALUE:
                for cell in {call.cells[position] for batch in errand.batches for call in batch}:
                    if len(cell) <= TOKEN_BYTES:
                        yield from referenced_ids(cell)

    def halt(self) -> None:
        self._pool.halt()

    def close(self) -> None:
        self._pool.close()
