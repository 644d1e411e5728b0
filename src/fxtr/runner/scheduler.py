"""Which call starts next: the first that became ready, within the job's and the step's limits."""

import asyncio
import math
import random
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Protocol

from fxtr.runner.agenda import Agenda
from fxtr.runner.calls import Call, timeout_of
from fxtr.runner.journal import Journal
from fxtr.runner.step_node import StepNode
from fxtr.runner.tasks import Task
from fxtr.store.records import INTERRUPTED

MAX_PARKED = 20_000
# A longer queue keeps a job's tail shorter, but delays each key's next stage.
_WINDOW_ROUNDS = 3
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 30.0
_RETRY = "a retry"

Admit = Callable[[slice], None]  # sets going those of the offered things that the slice picks


@dataclass(slots=True)
class Backlog:
    """Calls, or runs of a child workflow, that have been offered and are not all set going yet."""

    admit: Admit
    size: int
    admitted: int
    lane: "Lane | None"  # None for child workflows

    def admit_next(self, count: int) -> None:
        first, self.admitted = self.admitted, min(self.admitted + count, self.size)
        self.admit(slice(first, self.admitted))


@dataclass(eq=False)
class Lane:
    """One step's share of the job's slots."""

    free: float = math.inf
    held: deque[Call] = field(default_factory=deque)
    backlogs: deque[Backlog] = field(default_factory=deque)  # set aside while many are held


class Gatherer(Protocol):
    """An executor that queues its step's calls itself, to start several together."""

    queued: int

    @property
    def is_idle(self) -> bool: ...
    def add_calls(self, calls: list[Call]) -> None: ...
    def add_backlog(self, task: Task, backlog: Backlog) -> None: ...
    def start_calls(self) -> bool: ...
    def halt(self) -> None: ...
    def close(self) -> None: ...


class Scheduler:
    """Large offers enter the queue a window at a time.

    That bounds memory, and lets a key's next stage start long before the last key's first.
    """

    def __init__(self, agenda: Agenda, journal: Journal, slots: int, first_attempt: bool) -> None:
        self.live: dict[Call, bool] = {}
        self.ended: deque[Call] = deque()
        self.halted: str | None = None  # why nothing new may start
        self._agenda = agenda
        self._journal = journal
        self._slots = self.free = slots
        self._singles: deque[Call] = deque()
        self._gatherers: dict[object, Gatherer] = {}  # by executor, which each of them is
        self._parked: set[Call] = set()
        self._starters: list[Callable[[], bool]] = [self._start_singles]
        self._window = _WINDOW_ROUNDS * slots
        self._first_attempt = first_attempt
        self._backlogs: deque[Backlog] = deque()
        self._paused: list[Backlog] = []
        self._retries: dict[Call, asyncio.TimerHandle] = {}

    @property
    def is_idle(self) -> bool:
        if self.live or self.ended or self.free < self._slots:
            return False
        pending = self.has_ready or self._backlogs or self._paused or self._retries
        return bool(self.halted) or not pending

    @property
    def has_ready(self) -> bool:
        return bool(self._singles) or not all(each.is_idle for each in self._gatherers.values())

    def add_gatherer(self, gatherer: Gatherer) -> None:
        self._gatherers[gatherer] = gatherer
        self._starters.append(gatherer.start_calls)

    def offer(self, task: Task | None, count: int, admit: Admit) -> None:
        """Take calls of a task or, with None, runs of a child workflow."""
        self._agenda.wake()
        if count <= self._slots and len(self._singles) < 2 * self._window:
            admit(slice(count))
            return
        backlog = Backlog(admit, count, 0, task.lane if task else None)
        if task and task.executor in self._gatherers:
            self._gatherers[task.executor].add_backlog(task, backlog)
        else:
            self._backlogs.append(backlog)

    def enqueue(self, task: Task, calls: Iterable[Call]) -> None:
        if task.executor in self._gatherers:
            self._gatherers[task.executor].add_calls(list(calls))
        else:
            self._singles.extend(calls)

    def halt(self, reason: str) -> None:
        """Start nothing new, from any thread. Calls that are running go on."""
        self.halted = self.halted or reason
        self._agenda.wake()

    def admit(self) -> None:
        crowded = any(each.queued > MAX_PARKED for each in self._gatherers.values())
        if self._paused and not crowded:
            self._backlogs += self._paused
            self._paused.clear()
        room = self._window - len(self._singles)
        while room > 0 and self._backlogs and not self.halted:
            backlog = self._backlogs.popleft()
            if backlog.lane is None and crowded:
                self._paused.append(backlog)
            elif backlog.lane is not None and len(backlog.lane.held) >= self._window:
                backlog.lane.backlogs.append(backlog)
            else:
                share = max(1, room // (len(self._backlogs) + 1))
                room -= share
                backlog.admit_next(share)
                if backlog.admitted < backlog.size:
                    self._backlogs.append(backlog)

    def start_calls(self) -> None:
        if self.halted:
            for call in list(self._parked):
                self.abort(call)
            for gatherer in self._gatherers.values():
                gatherer.halt()
        elif not self._journal.congested:  # else the journal wakes us when it has room
            # Those that started something go last next time, so none keeps the slots to itself.
            self._starters = sorted(self._starters, key=lambda start: start())

    def _start_singles(self) -> bool:
        ready, live, free = self._singles, self.live, self.free
        while self.free and ready and not self.halted:
            call = ready.popleft()
            task = call.task
            if call.resumption is not None:
                if call not in live:
                    self._pass_on(task.lane)
                    continue
            elif task.tally.abandoned:
                task.site.unfinished -= 1
                self._pass_on(task.lane)
                continue
            elif len(self._parked) >= MAX_PARKED:
                ready.appendleft(call)
                return self.free < free
            if task.lane.free:
                self._start(call)
            elif call.resumption is None:
                task.lane.held.append(call)
            else:
                task.lane.held.appendleft(call)
        if self._backlogs and self.free:
            self._agenda.wake()
        return self.free < free

    def _start(self, call: Call) -> None:
        task = call.task
        tally = task.tally
        self.free -= 1
        task.lane.free -= 1
        tally.progress.running += 1
        call.holds_slot = True
        if call.resumption is not None:
            call.resumption.set_result(None)
            call.resumption = None
            self._parked.discard(call)
            call.started = perf_counter() - call.seconds
            self.start_timer(call)
            return
        if not call.attempt:
            call.ordinal = tally.started
            tally.started += 1
        self.live[call] = True
        call.started = perf_counter()
        task.executor.submit(call)

    def start_timer(self, call: Call) -> None:
        """Time a call out when it has run, not counting its waits, as long as its step allows."""
        timeout = call.task.step.options.timeout
        if timeout is not None:
            call.timer = self._agenda.loop.call_later(timeout - call.seconds, self._expire, call)

    def _expire(self, call: Call) -> None:
        call.end(b"", timeout_of(call.task.step))
        call.task.executor.abort(call)

    def abort(self, call: Call) -> None:
        call.end(b"", INTERRUPTED)
        call.task.executor.abort(call)

    def park(self, call: Call) -> None:
        if call.holds_slot and call in self.live:
            call.seconds = perf_counter() - call.started
            self._parked.add(call)
            self._release(call)
            self._agenda.wake()

    async def unpark(self, call: Call) -> None:
        if call.resumption is None:
            call.resumption = self._agenda.loop.create_future()
            self._singles.appendleft(call)
            self._agenda.wake()
        await asyncio.shield(call.resumption)

    def _release(self, call: Call) -> None:
        task = call.task
        call.holds_slot = False
        self.free += 1
        task.lane.free += 1
        task.tally.progress.running -= 1
        if task.lane.held or task.lane.backlogs:
            self._pass_on(task.lane)
        if call.timer is not None:
            call.timer.cancel()

    def _pass_on(self, lane: Lane) -> None:
        if lane.held:
            self._singles.appendleft(lane.held.popleft())
        if lane.backlogs and len(lane.held) <= self._window // 2:
            self._backlogs.append(lane.backlogs.popleft())

    def collect(self) -> None:
        """Free the slots of the calls that have ended, and hand their results to their nodes."""
        succeeded: dict[StepNode, list[Call]] = {}
        for _ in range(len(self.ended)):
            call = self.ended.popleft()
            if call.holds_slot:
                self._release(call)
            else:
                self._parked.discard(call)
            if call.failure is None:
                succeeded.setdefault(call.node, []).append(call)
            else:
                self._handle_failure(call)
        for node, calls in succeeded.items():
            node.task.site.journaled += len(calls)
            node.task.site.unfinished -= len(calls)
            node.tally.progress.done += len(calls)
            node.deliver([call.index for call in calls], [call.result for call in calls])

    def _handle_failure(self, call: Call) -> None:
        task, failure = call.task, call.failure
        assert failure is not None
        task.site.journaled += call.is_journaled
        if (
            failure is not INTERRUPTED
            and not call.fatal
            and call.attempt < task.step.options.retries
        ):
            self._retry_later(call.next_attempt())
            return
        task.site.unfinished -= 1
        if call.fatal:
            task.tally.progress.failed += 1
            self.halt(failure.message)
        elif failure is not INTERRUPTED:
            call.node.give_up([call.index])
            if self._first_attempt:  # a resume is the user's word to try the rest
                task.tally.note_failure(call.ordinal, failure)

    def _retry_later(self, call: Call) -> None:
        def retry() -> None:
            del self._retries[call]
            call.node.wait(_RETRY, -1)
            self.enqueue(call.task, [call])
            self._agenda.wake()

        delay = min(_FIRST_RETRY_SECONDS * 2 ** min(call.attempt - 1, 10), _LAST_RETRY_SECONDS)
        call.node.wait(_RETRY, 1)
        # Not the shared generator: steps may have seeded it.
        jitter = random.SystemRandom().uniform(0.5, 1.0)
        self._retries[call] = self._agenda.loop.call_later(delay * jitter, retry)

    def close(self) -> None:
        for timer in self._retries.values():
            timer.cancel()
        for gatherer in self._gatherers.values():
            gatherer.close()
