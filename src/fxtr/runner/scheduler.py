"""Which call starts next: the first that became ready, within the job's and the step's limits."""

import asyncio
import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

from fxtr.runner.agenda import Agenda
from fxtr.runner.calls import Call
from fxtr.runner.failures import describe
from fxtr.runner.journal import Journal
from fxtr.runner.step_node import StepNode
from fxtr.store.records import INTERRUPTED

MAX_PARKED = 20_000
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 30.0
_RETRY = "a retry"

Admit = Callable[[slice], None]  # sets going those of the offered things that the slice picks


@dataclass(eq=False)
class Lane:
    """One step's share of the job's slots."""

    free: float = math.inf
    held: deque[Call] = field(default_factory=deque)


@dataclass(slots=True)
class _Backlog:
    admit: Admit
    size: int
    admitted: int = 0


class Scheduler:
    """Large offers enter the queue a window at a time.

    That bounds memory, and lets a key's next stage start long before the last key's first.
    """

    def __init__(self, agenda: Agenda, journal: Journal, slots: int, first_attempt: bool) -> None:
        self.ready: deque[Call] = deque()
        self.live: dict[Call, bool] = {}
        self.ended: deque[Call] = deque()
        self.halted: str | None = None  # why nothing new may start
        self._agenda = agenda
        self._journal = journal
        self._slots = self._free = slots
        self._window = max(4 * slots, 128)
        self._first_attempt = first_attempt
        self._backlogs: deque[_Backlog] = deque()
        self._retries: dict[Call, asyncio.TimerHandle] = {}

    @property
    def is_idle(self) -> bool:
        pending = not self.halted and (self.ready or self._backlogs or self._retries)
        return not (self.live or self.ended or pending or self._free < self._slots)

    def offer(self, count: int, admit: Admit) -> None:
        if count <= self._slots and len(self.ready) < 2 * self._window:
            admit(slice(count))
        else:
            self._backlogs.append(_Backlog(admit, count))
        self._agenda.wake()

    def halt(self, reason: str) -> None:
        """Start nothing new, from any thread. Calls that are running go on."""
        self.halted = self.halted or reason
        self._agenda.wake()

    def admit(self) -> None:
        room = self._window - len(self.ready)
        while room > 0 and self._backlogs and not self.halted:
            backlog = self._backlogs.popleft()
            share = max(1, room // (len(self._backlogs) + 1))
            first, backlog.admitted = backlog.admitted, backlog.admitted + share
            room -= share
            if backlog.admitted < backlog.size:
                self._backlogs.append(backlog)
            backlog.admit(slice(first, backlog.admitted))

    def start_calls(self) -> None:
        if self.halted:
            for call in list(self.live):
                if not call.holds_slot:
                    self.abort(call)
            return
        if self._journal.congested:
            return  # the next commit wakes us
        ready, live = self.ready, self.live
        while self._free and ready and not self.halted:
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
            elif len(live) >= self._slots + MAX_PARKED:
                ready.appendleft(call)
                return
            if task.lane.free:
                self._start(call)
            else:
                task.lane.held.append(call)
        if self._backlogs and self._free:
            self._agenda.wake()

    def _start(self, call: Call) -> None:
        task = call.task
        tally = task.tally
        self._free -= 1
        task.lane.free -= 1
        tally.progress.running += 1
        call.holds_slot = True
        if call.resumption is not None:
            call.resumption.set_result(None)
            call.resumption = None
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
        step = call.task.step
        error = TimeoutError(f"{step.name} did not end within {step.options.timeout:g} s.")
        call.end(b"", describe(error, step.function))
        call.task.executor.abort(call)

    def abort(self, call: Call) -> None:
        call.end(b"", INTERRUPTED)
        call.task.executor.abort(call)

    def park(self, call: Call) -> None:
        if call.holds_slot and call in self.live:
            call.seconds = perf_counter() - call.started
            self._release(call)
            self._agenda.wake()

    async def unpark(self, call: Call) -> None:
        if call.resumption is None:
            call.resumption = self._agenda.loop.create_future()
            self.ready.appendleft(call)
            self._agenda.wake()
        await asyncio.shield(call.resumption)

    def _release(self, call: Call) -> None:
        task = call.task
        call.holds_slot = False
        self._free += 1
        task.lane.free += 1
        task.tally.progress.running -= 1
        if task.lane.held:
            self._pass_on(task.lane)
        if call.timer is not None:
            call.timer.cancel()

    def _pass_on(self, lane: Lane) -> None:
        if lane.held:
            self.ready.appendleft(lane.held.popleft())

    def collect(self) -> None:
        """Free the slots of the calls that have ended, and hand their results to their nodes."""
        succeeded: dict[StepNode, list[Call]] = {}
        for _ in range(len(self.ended)):
            call = self.ended.popleft()
            if call.holds_slot:
                self._release(call)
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
            self.ready.append(call)
            self._agenda.wake()

        delay = min(_FIRST_RETRY_SECONDS * 2 ** min(call.attempt - 1, 10), _LAST_RETRY_SECONDS)
        call.node.wait(_RETRY, 1)
        # Not the shared generator: steps may have seeded it.
        jitter = random.SystemRandom().uniform(0.5, 1.0)
        self._retries[call] = self._agenda.loop.call_later(delay * jitter, retry)

    def close(self) -> None:
        for timer in self._retries.values():
            timer.cancel()
