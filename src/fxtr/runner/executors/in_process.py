"""Calls in the launcher's own process: `async def` steps on its loop, `def` steps in threads."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from fxtr.experiment.steps import Step
from fxtr.runner.calls import LocalContext
from fxtr.runner.contexts import Invoke, Write, batch_work
from fxtr.runner.conversion import Result
from fxtr.runner.executors.base import Executor
from fxtr.runner.executors.errands import Errand
from fxtr.runner.executors.threads import Threads
from fxtr.runner.queues import MAX_PARKED, TaskQueue
from fxtr.runner.slots import SlotHolder
from fxtr.store.records import CallNotes, Failure

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun

MAX_PARKED_THREADS = 250  # each has an event loop, which keeps three files open


class LocalExecutor(Executor):
    def __init__(self, run: "JobRun", step: Step, threads: Threads) -> None:
        super().__init__(run, step)
        self.parked_weight = 1 if step.is_async else MAX_PARKED // MAX_PARKED_THREADS
        self._batches: set[SlotHolder] = set()
        self._threads = threads

    def start(self, queue: TaskQueue, slots: int) -> int:
        caller = queue.task.caller
        if self.step.options.batch_size is not None:
            batch = _LocalBatch(queue, self._batches)
            self._execute(batch, *batch_work(caller, [call.cells for call in batch.batches[0]]))
            return batch.width
        calls, invoke, write = queue.take(slots), caller.call, caller.write
        queue.count_slots(len(calls))
        for call in calls:
            call.holds_slot = True
            self._execute(call, invoke, call.cells, write)
        return len(calls)

    def _execute(self, context: LocalContext, invoke: Invoke, cells: object, write: Write) -> None:
        if self.step.is_async:
            work = context.execute_async(invoke, cells, write)
            context.runner = asyncio.Task(work, loop=self.loop, name="fxtr-call")
        else:
            if self.timeout is not None:  # a thread cannot set a timer
                context.start_clock()
            self._threads.run(partial(context.execute, invoke, cells, write))

    def close(self) -> None:
        for batch in list(self._batches):
            self.run.scheduler.abort(batch)


class _LocalBatch(LocalContext, Errand):
    """An errand of one batch, which is also its step's context."""

    def __init__(self, queue: TaskQueue, running: set[SlotHolder]) -> None:
        super().__init__(queue, 1)
        self.index = self.batches[0][0].index
        self._running = running
        running.add(self)

    def add_notes(self, notes: CallNotes) -> None:
        self.batches[0][0].add_notes(notes)

    def finish(self, results: list[Result]) -> None:
        self.on_loop(self._unless_abandoned, self.finish_batch, results, self.elapsed)

    def fail(self, failure: Failure, fatal: bool) -> None:
        self.on_loop(self._unless_abandoned, self.fail_batch, failure, self.elapsed, fatal)

    def _unless_abandoned(self, conclude: Callable[..., None], *arguments: object) -> None:
        if self.remaining:
            conclude(*arguments)

    def forget(self) -> None:
        self.runner = None
        self._running.remove(self)
