"""A step whose calls run in a pool's workers."""

import asyncio
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fxtr.core.entity_data import referenced_ids
from fxtr.experiment.signatures import Form
from fxtr.experiment.steps import Step
from fxtr.runner.cells import TOKEN_BYTES
from fxtr.runner.executors.cargo import SMALLEST_BYTES
from fxtr.runner.executors.connection import Connection
from fxtr.runner.executors.dispatch import Dispatcher, TaskQueue
from fxtr.runner.executors.errands import Errand
from fxtr.runner.executors.hosts import round_seconds
from fxtr.runner.executors.pool import Pool
from fxtr.runner.executors.shipping import ShippingError
from fxtr.runner.failures import storable

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun
    from fxtr.runner.tasks import Task

CALLS_PER_WORKER = 32  # async calls at once, where nothing else sets a limit
_MOST_CALLS = 1000
_GROWTH = 4
_SLOW_CARGO_BYTES = 1 << 20
_PASSED_ON = ("FXTR_MODEL_OPTIONS",)  # a cluster gets no other variable, so no credential


class RemoteStep(Dispatcher):
    def __init__(self, run: "JobRun", step: Step, pool: Pool) -> None:
        super().__init__(run, step, uses_job_slots=run.spec.options.max_concurrency is not None)
        self._pool = pool
        self._is_limited = bool(run.spec.options.max_concurrency or step.options.max_concurrency)
        self._workers: dict[Errand, Connection] = {}
        self._recalls: dict[Errand, asyncio.TimerHandle] = {}
        self._parcel: int | None = None  # its position, once it has been packed
        self._has_halted = False
        pool.dispatchers.append(self)

    @property
    def free_slots(self) -> float:
        if self._is_limited:
            return super().free_slots
        return CALLS_PER_WORKER * max(self._pool.size, 1) - self.slots_held

    @property
    def _errand_seconds(self) -> float:
        return round_seconds(len(self._pool.ready))

    def launch(self, queue: TaskQueue) -> bool:
        try:
            if self._parcel is None:
                self._parcel = self._pool.shipper.add(self.step)
        except ShippingError as error:
            self.run.scheduler.halt(storable(str(error)))
            return False
        batches = math.ceil(len(queue) / self.batch_size)
        worker = self._pool.pick(self.step.is_async, alone=queue.next_is_suspect)
        if worker is None:
            self._pool.want(min(batches, self.free_slots))
            return False
        errand = self.form(queue, min(queue.reach, math.ceil(batches / len(self._pool.ready))))
        self._workers[errand] = worker
        self._send(errand, worker)
        if errand.remaining > 1:
            # If its calls turn out slow, the rest must not wait behind them.
            overdue = min(4 * self._errand_seconds, (self.step.options.timeout or math.inf) / 2)
            self._recalls[errand] = self.loop.call_later(overdue, worker.recall, errand)
        return True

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

    def _send(self, errand: Errand, worker: Connection) -> None:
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

    def _entities_read_by(self, errand: Errand) -> Iterator[bytes]:
        """Those that become arguments. A worker asks for any others when its step loads them."""
        for position, name in enumerate(errand.task.wiring.arguments):
            if self.step.signature.parameters[name].form is not Form.VALUE:
                for cell in {call.cells[position] for batch in errand.batches for call in batch}:
                    if len(cell) <= TOKEN_BYTES:
                        yield from referenced_ids(cell)

    def forget(self, errand: Errand) -> None:
        super().forget(errand)
        if recall := self._recalls.pop(errand, None):
            recall.cancel()
        self._workers.pop(errand).release(errand)
        self._fit_reach(errand)

    def _fit_reach(self, errand: Errand) -> None:
        """Size the next errands to take about `_errand_seconds`, growing with the evidence."""
        queue, count = errand.queue, len(errand.batches)
        if not errand.may_chain or errand.position < count:
            queue.reach = 1
            return
        fitting = self._errand_seconds * count / max(errand.seconds, 1e-6)
        limit = min(max(queue.reach, _GROWTH * count), _MOST_CALLS // self.batch_size)
        queue.reach = max(1, int(min(fitting, limit)))

    def expire(self, errand: Errand) -> None:
        self._workers[errand].expire(errand)

    def cancel(self, errand: Errand) -> None:
        self._workers[errand].drop(errand)

    def halt(self) -> None:
        if not self._has_halted:
            self._has_halted = True
            for errand, worker in list(self._workers.items()):
                worker.recall(errand)
        super().halt()

    def close(self) -> None:
        super().close()
        self._pool.close()
