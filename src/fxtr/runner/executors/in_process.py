"""Calls in the launcher's own process: `async def` steps on its loop, `def` steps in threads."""

import asyncio
import threading
from queue import SimpleQueue
from time import perf_counter
from typing import TYPE_CHECKING

from fxtr.experiment.steps import CURRENT_CONTEXT, CallDeferred
from fxtr.runner.calls import Call

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun

_CLEAN_UP_SECONDS = 1.0


class LoopExecutor:
    def __init__(self, run: "JobRun") -> None:
        self._loop = run.agenda.loop
        self._scheduler = run.scheduler
        self._tasks: dict[Call, asyncio.Task[None]] = {}

    def submit(self, call: Call) -> None:
        self._tasks[call] = asyncio.Task(self._execute(call), loop=self._loop, name="fxtr-call")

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
            del self._tasks[call]

    def abort(self, call: Call) -> None:
        if call in self._tasks:
            self._tasks[call].cancel()

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=_CLEAN_UP_SECONDS)


class ThreadExecutor:
    """Daemon threads, unlike the standard pool's, so an endless call cannot block an exit."""

    def __init__(self, run: "JobRun") -> None:
        self._context = run.agenda.context
        self._scheduler = run.scheduler
        self._queue: SimpleQueue[Call | None] = SimpleQueue()
        self._busy: set[Call] = set()
        self._threads = 0

    def submit(self, call: Call) -> None:
        self._busy.add(call)
        self._scheduler.start_timer(call)
        if len(self._busy) > self._threads:
            self._threads += 1
            threading.Thread(target=self._work, name="fxtr-step", daemon=True).start()
        self._queue.put(call)

    def _work(self) -> None:
        for call in iter(self._queue.get, None):
            self._context.copy().run(self._execute, call)

    def _execute(self, call: Call) -> None:
        caller = call.task.caller
        CURRENT_CONTEXT.set(call)
        try:
            result = caller.write(caller.call(call, call.cells))
        except BaseException as error:
            self._busy.discard(call)
            call.end_with_error(error)
        else:
            self._busy.discard(call)
            call.end(result)

    def abort(self, call: Call) -> None:
        """A thread cannot be stopped. It runs on, and its result is ignored."""

    async def close(self) -> None:
        for _ in range(self._threads):
            self._queue.put(None)
