"""Batches and errands: how calls that start together hold a slot, and end.

A *batch* is the calls that one invocation of a step's function makes: one, unless the step has a
`batch_size`. An *errand* is batches that run one after another, and so need only one slot.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from time import perf_counter
from typing import TYPE_CHECKING

from fxtr.runner.calls import Call
from fxtr.runner.conversion import Result
from fxtr.store.records import INTERRUPTED, Failure

if TYPE_CHECKING:
    from fxtr.runner.executors.dispatch import Dispatcher, TaskQueue

Batch = list[Call]  # its first call is the step's context, and so keeps the logs and usage


class Errand:
    """The launcher's view of an errand. Used on the job's loop only."""

    def __init__(
        self, dispatcher: "Dispatcher", queue: "TaskQueue", batches: list[Batch], suspect: bool
    ) -> None:
        self.queue = queue
        self.task = queue.task
        self.batches = batches
        self.position = 0  # of the batch that is running
        self.is_suspect = suspect  # of having brought a worker down, so it has one to itself
        self.is_closed = False
        self.may_chain = True  # whether calls like these may share an errand
        self.holds_slot = False
        self.seconds = 0.0  # of the batches that have ended
        self._dispatcher = dispatcher
        self._end = len(batches)  # those from here on have been given back
        self._started = perf_counter()
        self._spent = 0.0  # by the running batch, before its present wait
        self._timer: asyncio.TimerHandle | None = None
        self._resumption: asyncio.Future[None] | None = None

    @property
    def remaining(self) -> int:
        return self._end - self.position

    @property
    def elapsed(self) -> float:
        """How long the present batch has run, not counting its waits."""
        return perf_counter() - self._started if self.holds_slot else self._spent

    def start_clock(self, spent: float = 0.0) -> None:
        self._started, self._spent = perf_counter() - spent, spent
        timeout = self.task.step.options.timeout
        if timeout is not None:
            self._stop_clock()
            if self.holds_slot:
                dispatcher = self._dispatcher
                self._timer = dispatcher.loop.call_later(timeout - spent, dispatcher.expire, self)

    def _stop_clock(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def finish_batch(self, results: Sequence[Result], seconds: float) -> None:
        batch = self.batches[self.position]
        started = perf_counter() - seconds / len(batch)
        for call, result in zip(batch, results, strict=True):
            call.started = started
            if isinstance(result, Failure):
                call.end(b"", INTERRUPTED if result.is_interruption else result)
            else:
                call.end(result)
        self._advance(seconds)

    def fail_batch(self, failure: Failure, seconds: float, fatal: bool = False) -> None:
        """Halves are tried again until the calls to blame stand alone, and only those fail."""
        batch = self.batches[self.position]
        if len(batch) == 1 or fatal or failure.is_interruption:
            for call in batch:
                call.fatal = fatal
            self.finish_batch([failure] * len(batch), seconds)
        else:
            middle = len(batch) // 2
            self.queue.put_back([batch[:middle], batch[middle:]], self.is_suspect)
            self._advance(seconds)

    def _advance(self, seconds: float) -> None:
        self.position += 1
        self.seconds += seconds
        if self.position < self._end:
            self.start_clock()
        else:
            self._close()

    def give_back(self, count: int, suspect: bool = False) -> None:
        """Queue the last `count` batches again. It does not count as an attempt."""
        if count:
            self.queue.put_back(self.batches[self._end - count : self._end], suspect)
            self._end -= count
            if not self.remaining:
                self._close()

    def abandon(self, failure: Failure) -> None:
        """Fail the running batch without hearing from it, and give back the rest."""
        self.give_back(self.remaining - 1)
        self.fail_batch(failure, self.elapsed)

    def _close(self) -> None:
        self.is_closed = True
        self._stop_clock()
        self._dispatcher.forget(self)
        self._wake_waiters()

    @asynccontextmanager
    async def waiting(self, reason: str) -> AsyncIterator[None]:
        node = self.batches[0][0].node
        node.wait(reason, 1)
        if self.holds_slot:
            self._spent = self.elapsed
            self._stop_clock()
            self._dispatcher.release_slot(self)
        try:
            yield
        finally:
            node.wait(reason, -1)
            if not self.is_closed and not self.holds_slot:
                if self._resumption is None:
                    self._resumption = self._dispatcher.loop.create_future()
                    self._dispatcher.queue_for_slot(self)
                await asyncio.shield(self._resumption)

    def resume(self) -> None:
        """It has been given a slot again."""
        self.start_clock(self._spent)
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        if self._resumption is not None:
            self._resumption.set_result(None)
            self._resumption = None
