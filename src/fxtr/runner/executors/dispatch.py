"""Gathering a step's ready calls into errands, within the job's and the step's limits."""

import math
from abc import ABC, abstractmethod
from collections import deque
from time import perf_counter
from typing import TYPE_CHECKING

from fxtr.experiment.steps import Step
from fxtr.runner.calls import Call
from fxtr.runner.executors.errands import Batch, Errand
from fxtr.runner.scheduler import MAX_PARKED, Backlog
from fxtr.store.records import INTERRUPTED

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun
    from fxtr.runner.tasks import Task

LINGER_SECONDS = 0.05  # how long a partial batch waits for more calls


class TaskQueue:
    """The calls of one task that wait to start. Only those can share a batch."""

    def __init__(self, dispatcher: "Dispatcher", task: "Task") -> None:
        self.task = task
        self.calls: deque[Call] = deque()
        self.backlogs: deque[Backlog] = deque()
        self.unadmitted = 0
        self.returned: deque[tuple[Batch, bool]] = deque()  # each with whether it is a suspect
        self.reach = 1  # how many batches its next errand may have
        self.due_at: float | None = None  # when a partial batch goes as it is
        self._dispatcher = dispatcher

    def __len__(self) -> int:
        return len(self.calls) + self.unadmitted + len(self.returned)

    @property
    def next_is_suspect(self) -> bool:
        return bool(self.returned) and self.returned[0][1]

    def put_back(self, batches: list[Batch], suspect: bool) -> None:
        self.returned.extendleft((batch, suspect) for batch in reversed(batches))
        self.reach = 1
        self._dispatcher.activate(self)

    def take(self, count: int) -> list[Call]:
        while len(self.calls) < count and self.backlogs:
            backlog = self.backlogs[0]
            share = min(count - len(self.calls), backlog.size - backlog.admitted)
            self.unadmitted -= share
            backlog.admit_next(share)
            if backlog.admitted == backlog.size:
                self.backlogs.popleft()
        self.due_at = None
        calls = [self.calls.popleft() for _ in range(min(count, len(self.calls)))]
        self._dispatcher.queued -= len(calls)
        return calls

    def interrupt_returned(self) -> None:
        while self.returned:
            for call in self.returned.popleft()[0]:
                call.end(b"", INTERRUPTED)

    def discard(self) -> None:
        self.interrupt_returned()
        self.task.site.unfinished -= len(self)
        self._dispatcher.queued -= len(self.calls)
        self.calls.clear()
        self.backlogs.clear()
        self.unadmitted = 0


class Dispatcher(ABC):
    """The executor of one step whose calls start in errands."""

    def __init__(self, run: "JobRun", step: Step, uses_job_slots: bool) -> None:
        self.run = run
        self.step = step
        self.loop = run.agenda.loop
        self.queued = 0
        self.errands: set[Errand] = set()
        self.slots_held = 0
        self.batch_size = step.options.batch_size or 1
        self._scheduler = run.scheduler
        self._uses_job_slots = uses_job_slots
        self._queues: dict[Task, TaskQueue] = {}
        self.active: dict[TaskQueue, None] = {}  # those with calls, the longest unserved first
        self._resuming: deque[Errand] = deque()
        run.scheduler.add_gatherer(self)

    @abstractmethod
    def launch(self, queue: TaskQueue) -> bool:
        """Start an errand from `form`, or return False if there is nowhere to run one."""

    @abstractmethod
    def expire(self, errand: Errand) -> None:
        """The errand's running batch has passed the step's timeout."""

    @abstractmethod
    def cancel(self, errand: Errand) -> None:
        """Stop, if that is possible, an errand that is being abandoned."""

    def submit(self, call: Call) -> None:
        self.add_calls([call])

    def abort(self, call: Call) -> None:  # noqa: B027
        """Calls stop with their errands, in `halt` and `close`."""

    @property
    def is_idle(self) -> bool:
        return not self.active

    def add_calls(self, calls: list[Call]) -> None:
        self._queue_of(calls[0].task).calls.extend(calls)
        self.queued += len(calls)

    def add_backlog(self, task: "Task", backlog: Backlog) -> None:
        queue = self._queue_of(task)
        queue.backlogs.append(backlog)
        queue.unadmitted += backlog.size - backlog.admitted

    def _queue_of(self, task: "Task") -> TaskQueue:
        if task not in self._queues:
            self._queues[task] = TaskQueue(self, task)
        self.activate(self._queues[task])
        return self._queues[task]

    def activate(self, queue: TaskQueue) -> None:
        self.active[queue] = None
        self.run.agenda.wake()

    @property
    def free_slots(self) -> float:
        own = (self.step.options.max_concurrency or math.inf) - self.slots_held
        return min(own, self._scheduler.free) if self._uses_job_slots else own

    def start_calls(self) -> bool:
        held = self.slots_held
        while self._resuming and self.free_slots > 0:
            errand = self._resuming.popleft()
            if not errand.is_closed:
                self._take_slot(errand)
                errand.resume()
        lingering = []
        while self.active and self._may_start():
            queue = next(iter(self.active))
            if queue.task.tally.abandoned:
                queue.discard()
            is_due = self._is_due(queue)
            if is_due and not self.launch(queue):
                break
            del self.active[queue]
            if queue and is_due:
                self.active[queue] = None
            elif queue:
                lingering.append(queue)
        self.active.update(dict.fromkeys(lingering))
        return self.slots_held > held

    def _may_start(self) -> bool:
        parked = len(self.errands) - self.slots_held
        return self.free_slots > 0 and parked < MAX_PARKED and not self._scheduler.halted

    def _is_due(self, queue: TaskQueue) -> bool:
        if queue.returned or len(queue) >= self.batch_size:
            return True
        if queue and queue.due_at is None:
            queue.due_at = self.loop.time() + LINGER_SECONDS
            self.loop.call_at(queue.due_at, self.run.agenda.wake)
        # A timer may fire a clock tick early.
        return bool(queue) and self.loop.time() >= (queue.due_at or 0) - LINGER_SECONDS / 2

    def form(self, queue: TaskQueue, most: int) -> Errand:
        """Take up to `most` batches from the queue, and a slot for them."""
        suspect = queue.next_is_suspect
        if suspect:
            batches = [queue.returned.popleft()[0]]
        elif queue.returned:
            batches = []
            while queue.returned and len(batches) < most and not queue.next_is_suspect:
                batches.append(queue.returned.popleft()[0])
        else:
            size = self.batch_size
            calls = queue.take(size * min(most, len(queue) // size or 1))
            self._enrol(calls)
            batches = [calls[first : first + size] for first in range(0, len(calls), size)]
        errand = Errand(self, queue, batches, suspect)
        self.errands.add(errand)
        self._take_slot(errand)
        return errand

    def _enrol(self, calls: list[Call]) -> None:
        tally, live, now = calls[0].task.tally, self._scheduler.live, perf_counter()
        for call in calls:
            if not call.attempt:
                call.ordinal = tally.started
                tally.started += 1
            call.started = now
            live[call] = True

    def _take_slot(self, errand: Errand) -> None:
        errand.holds_slot = True
        self._count_slot(errand, 1)

    def release_slot(self, errand: Errand) -> None:
        errand.holds_slot = False
        self._count_slot(errand, -1)

    def _count_slot(self, errand: Errand, change: int) -> None:
        self.slots_held += change
        self._scheduler.free -= change * self._uses_job_slots
        errand.task.tally.progress.running += change * len(errand.batches[0])
        if change < 0:
            self.run.agenda.wake()

    def queue_for_slot(self, errand: Errand) -> None:
        self._resuming.append(errand)
        self.run.agenda.wake()

    def forget(self, errand: Errand) -> None:
        """The errand has closed."""
        self.errands.remove(errand)
        if errand.holds_slot:
            self.release_slot(errand)

    def halt(self) -> None:
        """Leave the calls that are queued or waiting for a resume. Those that run go on."""
        for errand in [errand for errand in self.errands if not errand.holds_slot]:
            self.cancel(errand)
            errand.abandon(INTERRUPTED)
        for queue in self.active:
            queue.interrupt_returned()

    def close(self) -> None:
        for errand in list(self.errands):
            self.cancel(errand)
            errand.abandon(INTERRUPTED)
