"""The calls of one task that wait to start."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING

from fxtr.runner.calls import Call
from fxtr.runner.slots import SlotHolder
from fxtr.runner.tasks import Task
from fxtr.store.records import INTERRUPTED

if TYPE_CHECKING:
    from fxtr.runner.scheduler import Scheduler

# Parked calls take memory, so past this many a task starts more only while it has few of its own.
MAX_PARKED = 20_000
FEW_PARKED = 400
_LINGER_SECONDS = 0.05  # how long a partial batch waits for more calls
_MOST_PIECES = 1024

Admit = Callable[[slice], None]  # sets going those of the offered things that the slice picks
Batch = list[Call]  # what one invocation of a step makes; its first call keeps the logs and usage


@dataclass(slots=True)
class Offer:
    """Calls, or runs of a child workflow, that cost no memory until they are set going."""

    admit: Admit
    rest: range

    def admit_next(self, count: int) -> int:
        taken, self.rest = self.rest[:count], self.rest[count:]
        self.admit(slice(taken.start, taken.stop))
        return len(taken)


class TaskQueue:
    def __init__(self, scheduler: "Scheduler", task: Task) -> None:
        self.scheduler = scheduler
        self.task = task
        self.executor = task.executor
        self.offers: deque[Offer] = deque()
        self.calls: deque[Call] = deque()
        self.returned: deque[tuple[Batch, bool]] = deque()  # each with whether it is a suspect
        self.is_in_line = False
        self.turn = 0  # how many more calls it may start before it goes to the back of the line
        self.reach = 1  # how many batches its next errand may have
        self._offered = 0
        self._parked = 0
        self._should_skip = False
        self._skipped_at = 0  # the ordinal of the first call from where it takes them now
        self._due_at: float | None = None  # when a partial batch goes as it is

    def __len__(self) -> int:
        return self._offered + len(self.calls) + len(self.returned)

    def add_offer(self, offer: Offer) -> None:
        self.offers.append(offer)
        self._offered += len(offer.rest)
        self.scheduler.offers += 1

    def is_due(self) -> bool:
        """Whether it has something to start. If that changes, it joins the line again."""
        size, loop = len(self), self.executor.loop
        if not size or (self._parked >= FEW_PARKED and self.scheduler.parked_weight >= MAX_PARKED):
            return False
        if size >= self.executor.batch_size or self.returned:
            return True
        if self._due_at is None:
            self._due_at = loop.time() + _LINGER_SECONDS
            loop.call_at(self._due_at, self.scheduler.line_up, self)
        return loop.time() >= self._due_at - _LINGER_SECONDS / 2  # a timer may fire a tick early

    def take(self, count: int) -> list[Call]:
        """Up to this many new calls, which are live from now on."""
        waiting, offers = self.calls, self.offers
        if self._should_skip and offers:
            self._skip_ahead()
        while len(waiting) < count and offers:
            self._offered -= offers[0].admit_next(count - len(waiting))
            if not offers[0].rest:
                offers.popleft()
                self.scheduler.offers -= 1
        self._due_at = None
        calls = [waiting.popleft() for _ in range(min(count, len(waiting)))]
        tally, live, now = self.task.tally, self.scheduler.live, perf_counter()
        for call in calls:
            if not call.attempt:
                call.ordinal = tally.started
                tally.started += 1
            call.queue, call.started = self, now
            live[call] = True
        return calls

    def _skip_ahead(self) -> None:
        """Neighbouring keys tend to wait for the same thing, such as one model: try others."""
        self._should_skip, self._skipped_at = False, self.task.tally.started
        offer = self.offers.popleft()
        middle = len(offer.rest) // 2
        if middle and len(self.offers) < _MOST_PIECES:
            self.offers.append(Offer(offer.admit, offer.rest[middle:]))
            self.scheduler.offers += 1
            offer.rest = offer.rest[:middle]
        self.offers.append(offer)

    @property
    def next_is_suspect(self) -> bool:
        return bool(self.returned) and self.returned[0][1]

    def take_batches(self, most: int) -> list[Batch]:
        """Those that were put back go first, and a suspect goes alone."""
        if not self.returned:
            size = self.executor.batch_size
            calls = self.take(size * min(most, len(self) // size or 1))
            return [calls[first : first + size] for first in range(0, len(calls), size)]
        batch, is_suspect = self.returned.popleft()
        batches = [batch]
        while len(batches) < most and self.returned and not (is_suspect or self.next_is_suspect):
            batches.append(self.returned.popleft()[0])
        return batches

    def put_back(self, batches: list[Batch], suspect: bool) -> None:
        self.returned.extendleft((batch, suspect) for batch in reversed(batches))
        self.reach = 1
        self.scheduler.line_up(self)

    def interrupt_returned(self) -> None:
        while self.returned:
            for call in self.returned.popleft()[0]:
                call.abandon(INTERRUPTED)

    def discard(self) -> None:
        self.interrupt_returned()
        self.task.site.unfinished -= len(self)
        self.scheduler.offers -= len(self.offers)
        self.calls.clear()
        self.offers.clear()
        self._offered = 0

    def count_slots(self, count: int, calls_each: int = 1) -> None:
        """Slots have been taken or, if the count is negative, freed."""
        self.executor.slots_held += count
        self.scheduler.free -= count * self.executor.uses_job_slots
        self.task.tally.progress.running += count * calls_each

    def add_parked(self, holder: SlotHolder) -> None:
        scheduler = self.scheduler
        scheduler.parked.add(holder)
        scheduler.parked_weight += self.executor.parked_weight
        self.executor.parked += 1
        self._parked += self.executor.parked_weight
        if scheduler.parked_weight >= MAX_PARKED // 4 and holder.ordinal >= self._skipped_at:
            self._should_skip = True
        scheduler.line_up(self)

    def remove_parked(self, holder: SlotHolder) -> None:
        scheduler = self.scheduler
        scheduler.parked.remove(holder)
        scheduler.parked_weight -= self.executor.parked_weight
        self.executor.parked -= 1
        self._parked -= self.executor.parked_weight
        scheduler.line_up(self)
