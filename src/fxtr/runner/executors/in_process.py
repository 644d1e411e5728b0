"""Calls in the launcher's own process: `async def` steps on its loop, `def` steps in threads."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from time import perf_counter
from typing import TYPE_CHECKING

from fxtr.experiment.steps import CURRENT_CONTEXT, CallDeferred, Step
from fxtr.runner.calls import Call, failure_of, timeout_of
from fxtr.runner.conversion import Result
from fxtr.runner.executors.dispatch import Dispatcher, TaskQueue
from fxtr.runner.executors.errands import Errand

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun

_CLEAN_UP_SECONDS = 1.0


class LoopExecutor:
    def __init__(self, run: "JobRun") -> None:
        self.tasks: dict[Call | Errand, asyncio.Task[None]] = {}
        self._loop = run.agenda.loop
        self._scheduler = run.scheduler

    def submit(self, call: Call) -> None:
        self.tasks[call] = asyncio.Task(self._execute(call), loop=self._loop, name="fxtr-call")

    async def _execute(self, call: Call) -> None:
        task = call.task
        CURRENT_CONTEXT.set(call)
        try:
            if self._scheduler.halted:  # by a call that ran since this one was submitted
                raise CallDeferred
            call.started = perf_counter()
            self._scheduler.start_timer(call)
            result = task.caller.write(await task.caller.call(call, call.cells))
        except BaseException as error:
            call.end_with_error(error)
        else:
            call.end(result)
        finally:
            del self.tasks[call]

    def abort(self, call: Call | Errand) -> None:
        if call in self.tasks:
            self.tasks[call].cancel()

    async def let_tasks_clean_up(self) -> None:
        if self.tasks:
            await asyncio.wait(self.tasks.values(), timeout=_CLEAN_UP_SECONDS)


class ThreadExecutor:
    """Daemon threads, unlike the standard pool's, so an endless call cannot block an exit.

    Threads wake one at a time, each rousing the next before it starts a call. Quick calls then
    pass through a few threads, while calls that block soon have one each.
    """

    def __init__(self, run: "JobRun") -> None:
        self._context = run.agenda.context
        self._scheduler = run.scheduler
        self._work: deque[Callable[[], None]] = deque()
        self._alarms: SimpleQueue[bool] = SimpleQueue()
        self._asleep: list[None] = []
        self._rousing = threading.Lock()  # held from when a thread is roused until it is awake
        self._is_closed = False

    def submit(self, call: Call) -> None:
        self._scheduler.start_timer(call)
        self.run(partial(self._execute, call))

    def run(self, work: Callable[[], None]) -> None:
        self._work.append(work)
        self._rouse()

    def _rouse(self) -> None:
        if not self._rousing.acquire(False):
            return
        if self._asleep:
            self._asleep.pop()
            self._alarms.put(True)
        else:
            threading.Thread(target=self._serve, name="fxtr-step", daemon=True).start()

    def _serve(self) -> None:
        roused = True
        while roused:
            self._rousing.release()
            while self._work:
                try:
                    work = self._work.popleft()
                except IndexError:  # another thread was quicker
                    break
                if self._work:
                    self._rouse()
                self._context.copy().run(work)
            self._asleep.append(None)
            roused = not self._is_closed and self._alarms.get()

    def _execute(self, call: Call) -> None:
        caller = call.task.caller
        CURRENT_CONTEXT.set(call)
        try:
            if self._scheduler.halted:
                raise CallDeferred
            call.started = perf_counter()
            result = caller.write(caller.call(call, call.cells))
        except BaseException as error:
            call.end_with_error(error)
        else:
            call.end(result)

    def abort(self, call: Call) -> None:
        """A thread cannot be stopped. It runs on, and its result is ignored."""

    def close(self) -> None:
        self._is_closed = True
        for _ in range(len(self._asleep)):
            self._alarms.put(False)


class LocalBatches(Dispatcher):
    """A step with a `batch_size`, one batch to an errand."""

    def __init__(
        self, run: "JobRun", step: Step, on_loop: LoopExecutor, threads: ThreadExecutor
    ) -> None:
        super().__init__(run, step, uses_job_slots=True)
        self._on_loop = on_loop
        self._threads = threads

    def launch(self, queue: TaskQueue) -> bool:
        errand = self.form(queue, 1)
        errand.batches[0][0].errand = errand
        if self.step.is_async:
            self._on_loop.tasks[errand] = self.loop.create_task(self._execute_on_loop(errand))
        else:
            errand.start_clock()
            self._threads.run(partial(self._execute_in_thread, errand))
        return True

    async def _execute_on_loop(self, errand: Errand) -> None:
        batch, caller = errand.batches[0], errand.task.caller
        CURRENT_CONTEXT.set(batch[0])
        outcome: list[Result] | BaseException
        try:
            if self.run.scheduler.halted:
                raise CallDeferred
            errand.start_clock()
            returned = await caller.call_batch(batch[0], [call.cells for call in batch])
            outcome = caller.write_batch(returned, len(batch))
        except BaseException as error:
            outcome = error
        del self._on_loop.tasks[errand]
        self._conclude(errand, outcome, errand.elapsed)

    def _execute_in_thread(self, errand: Errand) -> None:
        batch, caller = errand.batches[0], errand.task.caller
        CURRENT_CONTEXT.set(batch[0])
        outcome: list[Result] | BaseException
        try:
            returned = caller.call_batch(batch[0], [call.cells for call in batch])
            outcome = caller.write_batch(returned, len(batch))
        except BaseException as error:
            outcome = error
        with suppress(RuntimeError):  # the loop has closed: the job is over
            self.loop.call_soon_threadsafe(self._conclude, errand, outcome, errand.elapsed)

    def _conclude(
        self, errand: Errand, outcome: list[Result] | BaseException, seconds: float
    ) -> None:
        if errand.is_closed:
            return
        if isinstance(outcome, BaseException):
            failure, fatal = failure_of(outcome, self.step)
            errand.fail_batch(failure, seconds, fatal)
        else:
            errand.finish_batch(outcome, seconds)

    def expire(self, errand: Errand) -> None:
        self.cancel(errand)
        errand.abandon(timeout_of(self.step))

    def cancel(self, errand: Errand) -> None:
        self._on_loop.abort(errand)
