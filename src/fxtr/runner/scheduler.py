"""Which call starts next: tasks take turns in line, within the job's and the step's limits."""

import asyncio
import random
from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from fxtr.runner.agenda import Agenda
from fxtr.runner.calls import Call
from fxtr.runner.journal import Journal
from fxtr.runner.queues import Admit, Offer, TaskQueue
from fxtr.runner.slots import SlotHolder
from fxtr.runner.step_node import StepNode
from fxtr.runner.tasks import Task
from fxtr.store.records import INTERRUPTED

if TYPE_CHECKING:
    from fxtr.runner.executors.base import Executor

# Longer turns keep a job's tail shorter, but delay each key's next stage.
_WINDOW_ROUNDS = 3
_MAX_OFFERS = 20_000  # past this many, no more child workflows start: each would add its own
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 30.0
_RETRY = "a retry"


class Scheduler:
    """The tasks in line share a window of calls, each starting its part before the next does.

    So a key's next stage starts long before the last key's first. A task that its executor has no
    room for steps aside into that executor's own line, and holds up no other.
    """

    def __init__(self, agenda: Agenda, journal: Journal, slots: int, first_attempt: bool) -> None:
        self.live: dict[Call, bool] = {}
        self.ended: deque[Call] = deque()
        self.halted: str | None = None  # why nothing new may start
        self.executors: list[Executor] = []
        self.parked: set[SlotHolder] = set()
        self.parked_weight = 0
        self.offers = 0  # in all the queues
        self._slots = self.free = slots
        self._agenda = agenda
        self._journal = journal
        self._window = _WINDOW_ROUNDS * slots
        self._first_attempt = first_attempt
        self._queues: dict[Task, TaskQueue] = {}
        self._filled: set[TaskQueue] = set()
        self._line: deque[TaskQueue] = deque()
        self._behind: dict[Executor, None] = {}  # those with a line, the longest unserved first
        self._children: deque[Offer] = deque()
        self._retries: dict[Call, asyncio.TimerHandle] = {}

    @property
    def is_idle(self) -> bool:
        if self.live or self.ended or self.free < self._slots:
            return False
        return bool(self.halted) or not (self._filled or self._children or self._retries)

    @property
    def has_ready(self) -> bool:
        return bool(self._filled)

    def offer(self, task: Task | None, count: int, admit: Admit) -> None:
        """Take calls of a task or, with None, runs of a child workflow."""
        offer = Offer(admit, range(count))
        if task is not None:
            queue = self._queues.get(task)
            if queue is None:
                queue = self._queues[task] = TaskQueue(self, task)
            queue.add_offer(offer)
            self.line_up(queue)
            return
        if self._room_for_children() > -self._window:
            offer.admit_next(self._slots)
        if offer.rest:
            self._children.append(offer)
        self._agenda.wake()

    def enqueue(self, task: Task, calls: Iterable[Call]) -> None:
        """What an offer does with the calls that are admitted."""
        self._queues[task].calls.extend(calls)

    def line_up(self, queue: TaskQueue) -> None:
        self._join_line(queue)
        self._agenda.wake()

    def _join_line(self, queue: TaskQueue) -> None:
        if queue.is_in_line or not queue:
            return
        queue.is_in_line = True
        self._filled.add(queue)
        line = self._line if queue.executor.uses_job_slots else queue.executor.line
        # Calls that become ready later wait for its next turn, behind those that were before them.
        queue.turn = min(len(queue), max(1, self._window // (len(line) + 1)))
        if line is self._line:
            line.append(queue)
        else:
            self._step_aside(queue)

    def _step_aside(self, queue: TaskQueue) -> None:
        queue.executor.line.append(queue)
        self._behind[queue.executor] = None

    def queue_for_slot(self, holder: SlotHolder) -> None:
        holder.queue.executor.resuming.append(holder)
        self._behind[holder.queue.executor] = None
        self._agenda.wake()

    def halt(self, reason: str) -> None:
        """Start nothing new, from any thread. Calls that are running go on."""
        self.halted = self.halted or reason
        self._agenda.wake()

    def admit(self) -> None:
        """Start child workflows, if their calls will soon be needed."""
        room = self._room_for_children() if self._children and not self.halted else 0
        while room > 0 and self._children:
            offer = self._children.popleft()
            room -= offer.admit_next(max(1, room // (len(self._children) + 1)))
            if offer.rest:
                self._children.append(offer)

    def _room_for_children(self) -> int:
        in_line = sum(len(queue.offers) for queue in islice(self._line, 2 * self._window))
        return min(self._window - in_line, _MAX_OFFERS - self.offers)

    def start_calls(self) -> None:
        if self.halted:
            self._wind_down()
        elif not self._journal.congested:  # else the journal wakes us when it has room
            for executor in list(self._behind):
                self._catch_up(executor)
            self._serve(self._line)
            if self._children and self._room_for_children() > 0:
                self._agenda.wake()

    def room(self, executor: "Executor", resuming: bool = False) -> float:
        """How many more slots the job's and the step's limits let it take.

        The last is kept for the parked: new calls could all block on a lock that one of them holds.
        """
        limit = executor.limit
        own = limit - executor.slots_held - (not resuming and executor.parked > 0 and limit > 1)
        if not executor.uses_job_slots:
            return own
        return min(own, self.free if resuming else self._free_for_new)

    @property
    def _free_for_new(self) -> int:
        return self.free - (bool(self.parked) and self._slots > 1)

    def _catch_up(self, executor: "Executor") -> None:
        held = executor.slots_held
        while executor.resuming and self.room(executor, resuming=True) > 0:
            executor.resuming.popleft().resume()
        self._serve(executor.line)
        if executor.slots_held > held:  # it goes last next time, so as not to keep all the room
            del self._behind[executor]
        if executor.line or executor.resuming:
            self._behind[executor] = None
        else:
            self._behind.pop(executor, None)

    def _serve(self, line: deque[TaskQueue]) -> None:
        is_shared = line is self._line
        while line and not self.halted and (not is_shared or self._free_for_new > 0):
            queue = line[0]
            if queue.task.tally.abandoned:
                queue.discard()
            is_due = queue.is_due()
            if is_due and not self._start(queue):
                if not is_shared:
                    return
                self._step_aside(line.popleft())
            elif not is_due or queue.turn <= 0 or not queue:
                line.popleft()
                queue.is_in_line = False
                if not queue:
                    self._filled.remove(queue)
                elif is_due:
                    self._join_line(queue)

    def _start(self, queue: TaskQueue) -> bool:
        slots = int(min(self.room(queue.executor), queue.turn))
        started = queue.executor.start(queue, slots) if slots > 0 else 0
        queue.turn -= started
        return started > 0

    def _wind_down(self) -> None:
        """Leave the calls that are queued or parked for a resume."""
        for holder in list(self.parked):
            self.abort(holder)
        for executor in self.executors:
            executor.halt()
        for queue in self._filled:
            queue.interrupt_returned()

    def abort(self, holder: SlotHolder) -> None:
        holder.cancel()
        holder.abandon(INTERRUPTED)

    def collect(self) -> None:
        """Free the slots of the calls that have ended, and hand their results to their nodes."""
        succeeded: dict[StepNode, list[Call]] = defaultdict(list)
        for _ in range(len(self.ended)):
            call = self.ended.popleft()
            call.leave()
            if call.failure is None:
                succeeded[call.node].append(call)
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
            self.line_up(self._queues[call.task])

        delay = min(_FIRST_RETRY_SECONDS * 2 ** min(call.attempt - 1, 10), _LAST_RETRY_SECONDS)
        call.node.wait(_RETRY, 1)
        # Not the shared generator: steps may have seeded it.
        jitter = random.SystemRandom().uniform(0.5, 1.0)
        self._retries[call] = self._agenda.loop.call_later(delay * jitter, retry)

    def close(self) -> None:
        for timer in self._retries.values():
            timer.cancel()
        for executor in self.executors:
            executor.close()
        for holder in list(self.parked):  # whose threads may be waiting for a slot
            holder.leave()
        self._queues.clear()  # through their tasks they hold every saved result
