"""Errands: batches that run one after another, and so need only one slot.

A *batch* is the calls that one invocation of a step's function makes: one, unless the step has a
`batch_size`.
"""

from abc import abstractmethod
from collections.abc import Sequence
from time import perf_counter

from fxtr.runner.conversion import Result
from fxtr.runner.queues import TaskQueue
from fxtr.runner.slots import SlotHolder
from fxtr.store.records import Failure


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
