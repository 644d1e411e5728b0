"""Errands: batches that run one after another, and so need only one slot.

A *batch* is the calls that one invocation of a step's function makes: one, unless the step has a
`batch_size`.
"""

import asyncio
import itertools
import math
from abc import abstractmethod
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING

from fxtr.runner.conversion import Result
from fxtr.runner.executors.hosts import round_seconds
from fxtr.runner.queues import TaskQueue
from fxtr.runner.slots import SlotHolder
from fxtr.store.records import Failure

if TYPE_CHECKING:
    from fxtr.runner.executors.connection import Connection

_ANSWER_SECONDS = 2.0  # a loop that takes longer than this to cancel a call is stuck
_RETIRING_SECONDS = 60.0  # for the neighbours of an endless call to finish
_MOST_CALLS = 1000  # in one errand
_GROWTH = 4

_numbers = itertools.count()


class Errand(SlotHolder):
    """The launcher's view of an errand. Its clock is that of the batch that is running."""

    def __init__(self, queue: TaskQueue, most: int) -> None:
        """Take up to `most` batches from the queue, and a slot for them."""
        self.queue = queue
        self.task = queue.task
        self.is_suspect = queue.next_is_suspect  # of having brought a worker down: it goes alone
        self.batches = queue.take_batches(most)
        first = self.batches[0]
        self.node, self.ordinal, self.width = first[0].node, first[0].ordinal, len(first)
        self.position = 0  # of the batch that is running
        self.seconds = 0.0  # of the batches that have ended
        self._end = len(self.batches)  # those from here on have been given back
        self.started = perf_counter()
        self.take_slot()

    @abstractmethod
    def forget(self) -> None:
        """It has no batches left."""

    @property
    def remaining(self) -> int:
        return self._end - self.position

    def finish_batch(self, results: Sequence[Result], seconds: float, fatal: bool = False) -> None:
        batch = self.batches[self.position]
        for call, result in zip(batch, results, strict=True):
            call.spent = seconds / len(batch)
            call.end(result, fatal)
        self._advance(seconds)

    def fail_batch(self, failure: Failure, seconds: float, fatal: bool = False) -> None:
        """Halves are tried again until the calls to blame stand alone, and only those fail."""
        batch = self.batches[self.position]
        if len(batch) == 1 or fatal or failure.is_interruption:
            self.finish_batch([failure] * len(batch), seconds, fatal)
        else:
            middle = len(batch) // 2
            self.queue.put_back([batch[:middle], batch[middle:]], self.is_suspect)
            self._advance(seconds)

    def _advance(self, seconds: float) -> None:
        self.position += 1
        self.seconds += seconds
        if self.position == self._end:
            self._close()
            return
        self.start_clock()
        if not self.holds_slot:  # the last batch ended while a task of its own still waited
            self.reclaim(lambda: None)

    def give_back(self, count: int, suspect: bool = False) -> None:
        """Queue the last `count` batches again. It does not count as an attempt."""
        if count:
            self.queue.put_back(self.batches[self._end - count : self._end], suspect)
            self._end -= count
            if not self.remaining:
                self._close()

    def abandon(self, failure: Failure) -> None:
        """Fail the running batch, and give back the rest."""
        self.give_back(self.remaining - 1)
        self.fail_batch(failure, self.elapsed)

    def _close(self) -> None:
        self.leave()
        self.forget()


class RemoteErrand(Errand):
    def __init__(self, queue: TaskQueue, most: int, worker: "Connection") -> None:
        super().__init__(queue, most)
        self.number = next(_numbers)
        self.has_started = False
        self.may_chain = True  # whether calls like these may share an errand
        self._worker = worker
        self._round = round_seconds(len(worker.pool.ready))
        self._recall: asyncio.TimerHandle | None = None
        if self.remaining > 1:  # if its calls turn out slow, the rest must not wait behind them
            overdue = min(4 * self._round, (queue.executor.timeout or math.inf) / 2)
            self._recall = queue.executor.loop.call_later(overdue, self.recall)

    def recall(self) -> None:
        """Take back the batches that have not started."""
        if not self.has_started:
            self.give_back(self.remaining)
        elif self.remaining > 1:
            self._worker.send("recall", self.number)

    def cancel(self) -> None:
        self._worker.send("drop", self.number)

    def expire(self) -> None:
        worker, loop = self._worker, self.queue.executor.loop
        if self.task.step.is_async:
            worker.send("expire", self.number, self.position)
            loop.call_later(_ANSWER_SECONDS, self._end_if_stuck, self.position)
            return
        # Only the end of its process stops a thread.
        worker.is_retiring = True
        loop.call_later(_RETIRING_SECONDS, worker.end, None)
        self.cancel()
        worker.blame(self, self.timed_out())

    def _end_if_stuck(self, position: int) -> None:
        if self.remaining and self.position == position:
            self._worker.end(self.timed_out())

    def forget(self) -> None:
        if self._recall is not None:
            self._recall.cancel()
        if not self.has_started:
            self.cancel()
        self._worker.release(self)
        self.queue.reach = self._next_reach()

    def _next_reach(self) -> int:
        """Size the next errands to take about one round, growing with the evidence."""
        queue, count = self.queue, len(self.batches)
        if not self.may_chain or self.position < count:
            return 1
        fitting = self._round * count / max(self.seconds, 1e-6)
        limit = min(max(queue.reach, _GROWTH * count), _MOST_CALLS // queue.executor.batch_size)
        return max(1, int(min(fitting, limit)))
