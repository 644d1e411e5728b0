"""The workers that some of a job's steps share: how many there are, and which one has room."""

import asyncio
import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from fxtr.runner.executors.base import Executor
from fxtr.runner.executors.cargo import Cargo
from fxtr.runner.executors.connection import Connection
from fxtr.runner.executors.hosts import Host, Survey
from fxtr.runner.executors.shipping import Shipper
from fxtr.runner.failures import storable
from fxtr.runner.tally import Tally

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun

_LOOK_SECONDS = 1.0
_IDLE_SECONDS = 60.0
_SLOW_START_SECONDS = 10.0
_FAILED_STARTS = 3
_STARTING_AT_ONCE = 256


class Pool:
    """Workers start when calls wait for them, and stop when idle or when the job ends."""

    def __init__(self, run: "JobRun", host: Host, all_pools: "Collection[Pool]") -> None:
        self.run = run
        self.host = host
        self.cargo = Cargo(host.share)
        self.shipper = Shipper()
        self._shared_parcels: list[Any] = []
        self.executors: list[Executor] = []
        self.ready: set[Connection] = set()
        self.size = 0
        self._all_pools = all_pools
        self._loop = run.agenda.loop
        self._starting: set[Connection] = set()
        self._retiring: set[Connection] = set()
        # Those with room, the longest unused first. In the first, nothing is computing.
        self._clear: dict[Connection, None] = {}
        self._roomy: dict[Connection, None] = {}
        self._failed_starts = 0
        self._has_halted = False
        self._watcher: asyncio.Task[None] | None = None
        self._shown: list[tuple[Tally, str, int]] = []

    def parcel(self, position: int) -> Any:
        """The host's handle for one of the shipper's parcels."""
        shared = self._shared_parcels
        shared += map(self.host.share, self.shipper.parcels[len(shared) : position + 1])
        return shared[position]

    def pick(self, is_async: bool, alone: bool) -> Connection | None:
        if alone:
            return next((each for each in self._clear if not each.errands), None)
        return next(iter(self._clear or (self._roomy if is_async else ())), None)

    def update(self, worker: Connection) -> None:
        """A worker takes as many new errands at once as it has errands that merely await."""
        self._clear.pop(worker, None)
        self._roomy.pop(worker, None)
        if worker in self._starting and worker.is_ready:
            self._starting.remove(worker)
            self.ready.add(worker)
            self._failed_starts = 0
        if worker in self.ready and worker.is_retiring:
            self.ready.remove(worker)
            self._retiring.add(worker)
        errands = worker.errands
        if worker in self.ready and not (errands and next(iter(errands.values())).is_suspect):
            computing = len(errands) - len(worker.awaiting)
            if not computing:
                self._clear[worker] = None
            elif computing < len(worker.awaiting) and not worker.is_thread_busy:
                self._roomy[worker] = None
        worker.idle_since = math.inf if errands else self._loop.time()
        self.run.agenda.wake()

    def remove(self, worker: Connection) -> None:
        for group in (self.ready, self._starting, self._retiring):
            group.discard(worker)
        self.update(worker)

    def want(self, count: float) -> None:
        """This many errands could start, if there were workers for them."""
        if self._watcher is None:
            self._watcher = self._loop.create_task(self._watch())
        count = min(count, self.size - len(self.ready), _STARTING_AT_ONCE)
        while len(self._starting) < count:
            self._starting.add(Connection(self))

    def note_failed_start(self, why: str) -> None:
        self._failed_starts += 1
        if self._failed_starts >= _FAILED_STARTS and not self.ready:
            self.run.scheduler.halt(storable(f"Its workers cannot start. The last one {why}"))

    @property
    def is_starved(self) -> bool:
        return not self.ready and any(each.line for each in self.executors)

    async def _watch(self) -> None:
        fed_at = self._loop.time()
        while True:
            try:
                survey = await self.host.survey()
            except Exception as error:
                self.run.scheduler.halt(storable(f"Its workers cannot start. {error}"))
                return
            self.size = survey.size
            self.run.agenda.wake()
            fed_at = fed_at if self.is_starved else self._loop.time()
            self._report(survey, self._loop.time() - fed_at)
            self._stop_idle()
            await asyncio.sleep(_LOOK_SECONDS)

    def _report(self, survey: Survey, starved_seconds: float) -> None:
        for tally, reason, count in self._shown:
            tally.wait(reason, -count)
        queues = [queue for each in self.executors for queue in each.line]
        obstacle = survey.obstacle if self.is_starved else None
        if obstacle and starved_seconds >= survey.patience:
            step = queues[0].task.step.name
            self.run.scheduler.halt(f"{step} needs {obstacle}. Add one, or change resources=.")
        why = obstacle or ("a worker to start" if starved_seconds > _SLOW_START_SECONDS else None)
        touched = [tally for tally, _, _ in self._shown]
        self._shown = [(queue.task.tally, why, len(queue)) for queue in queues if why]
        for tally, reason, count in self._shown:
            tally.wait(reason, count)
            touched.append(tally)
        for tally in touched:
            self.run.journal.touch(tally)

    def _stop_idle(self) -> None:
        """An idle worker may hold what another pool is waiting for."""
        is_needed = any(pool.is_starved for pool in self._all_pools)
        limit = self._loop.time() - (_LOOK_SECONDS if is_needed else _IDLE_SECONDS)
        for worker in [worker for worker in self._clear if worker.idle_since < limit]:
            worker.end(None)
        if is_needed and not any(each.line for each in self.executors):
            for worker in list(self._starting):
                worker.end(None)

    def halt(self) -> None:
        """Take back the calls that workers have not started."""
        if not self._has_halted:
            self._has_halted = True
            for worker in [*self.ready, *self._retiring]:
                for errand in list(worker.errands.values()):
                    errand.recall()

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.cancel()
        for worker in [*self.ready, *self._starting, *self._retiring]:
            worker.end(None)
