"""What holds one of the job's slots, and the clock that runs only while it does."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING

from fxtr.runner.failures import describe
from fxtr.store.records import Failure

if TYPE_CHECKING:
    from fxtr.runner.queues import TaskQueue
    from fxtr.runner.step_node import StepNode


class SlotHolder(ABC):
    """A call, or an errand of several. Used on the job's loop only.

    It is *parked* from when it lends out its slot until it has one again.
    """

    node: "StepNode"
    queue: "TaskQueue"
    # A job makes very many of these, so what is rarely set stays on the class.
    ordinal = 0  # its place among the calls of its node, in the order that they started
    width = 1  # how many of its calls run at once
    holds_slot = False
    started = 0.0
    spent = 0.0  # the seconds that it had run when it last held a slot
    timer: asyncio.TimerHandle | None = None
    _parked_for: str | None = None
    _waiters: tuple[Callable[[], object], ...] = ()

    @abstractmethod
    def cancel(self) -> None:
        """Stop its step, if that is possible, and ignore whatever comes of it."""

    @abstractmethod
    def abandon(self, failure: Failure, /) -> None:
        """End it without hearing from its step."""

    @property
    def elapsed(self) -> float:
        return perf_counter() - self.started if self.holds_slot else self.spent

    def start_clock(self, spent: float = 0.0) -> None:
        self.started, self.spent = perf_counter() - spent, spent
        executor = self.queue.executor
        if executor.timeout is not None and self.holds_slot:
            if self.timer is not None:
                self.timer.cancel()
            self.timer = executor.loop.call_later(executor.timeout - spent, self.expire)

    def expire(self) -> None:
        self.cancel()
        self.abandon(self.timed_out())

    def timed_out(self) -> Failure:
        step = self.queue.task.step
        error = TimeoutError(f"{step.name} did not end within {step.options.timeout:g} s.")
        return describe(error, step.function)

    def take_slot(self) -> None:
        self.holds_slot = True
        self.queue.count_slots(1, self.width)

    def park(self, reason: str) -> None:
        if self.holds_slot:
            self.spent = self.elapsed
            self.leave()
            self._parked_for = reason
            self.node.wait(reason, 1)
            self.queue.add_parked(self)

    def reclaim(self, then: Callable[[], object]) -> None:
        """Call back once it has a slot again, or has ended."""
        if self._parked_for is None:
            then()
            return
        if not self._waiters:
            self.queue.scheduler.queue_for_slot(self)
        self._waiters += (then,)

    def resume(self) -> None:
        if self._parked_for is not None:  # else it ended while it queued
            self.take_slot()
            self.start_clock(self.spent)
            self._unpark(self._parked_for)

    def leave(self) -> None:
        """Give up its slot, or its place among the parked."""
        if self.holds_slot:
            self.holds_slot = False
            self.queue.count_slots(-1, self.width)
            if self.timer is not None:
                self.timer.cancel()
        elif self._parked_for is not None:
            self._unpark(self._parked_for)

    def _unpark(self, reason: str) -> None:
        self.node.wait(reason, -1)
        self.queue.remove_parked(self)
        waiters, self._waiters, self._parked_for = self._waiters, (), None
        for then in waiters:
            then()
