"""The far end, in a worker process or a Ray actor: it runs errands and reports on them.

`def` steps run in the thread that calls `serve`, and `async def` steps on one loop beside it.
"""

import asyncio
import contextvars
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from queue import SimpleQueue
from typing import Any

from fxtr.entity_defns.schema import ArrayType
from fxtr.experiment.steps import Step
from fxtr.runner.branches import promise
from fxtr.runner.contexts import Work, batch_work
from fxtr.runner.conversion import Caller, Row
from fxtr.runner.executors.hosts import Message, Port
from fxtr.runner.executors.shells import Unpacker
from fxtr.runner.executors.worker_calls import WorkerCall, WorkerObjects

_AWAITING_SECONDS = 0.001


@dataclass
class _Task:
    step: Step
    caller: Caller
    site: str
    has_budget: bool


@dataclass
class WorkerErrand:
    number: int
    task: _Task
    batches: deque[tuple[bytes, list[Row]]]  # those not yet started: a key, and the calls' cells
    running: WorkerCall | None = None
    runner: asyncio.Task[None] | None = None


class Worker:
    def __init__(self, port: Port) -> None:
        self.port = port
        self.objects = WorkerObjects(self)
        self._cargo: dict[int, bytes] = {}
        self._unpacker = Unpacker()
        self._steps: dict[int, Step] = {}
        self._tasks: dict[int, _Task] = {}
        self._assigned: dict[int, tuple[int, list[Any]]] = {}  # whose tasks may still be loading
        self._errands: dict[int, WorkerErrand] = {}
        self._work: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._questions: dict[int, tuple[Future[Any], Callable[[Any], Any] | None]] = {}
        self._numbers = itertools.count()

    def serve(self) -> None:
        self.port.post(("ready",), True)
        while True:
            self._work.get()()

    def receive(self, message: Message) -> None:
        """Called for each message in order, from a thread that runs no step."""
        getattr(self, f"_on_{message[0]}")(*message[1:])

    def ask(
        self, name: str, *arguments: Any, read: Callable[[Any], Any] | None = None
    ) -> tuple[int, Future[Any]]:
        """`read` is applied to the answer before any later message is handled."""
        number, answer = next(self._numbers), promise()
        self._questions[number] = (answer, read)
        self.port.post((name, number, *arguments), True)
        return number, answer

    def fetch_entities(self, ids: list[bytes]) -> dict[bytes, bytes]:
        def read(tokens: dict[bytes, int]) -> dict[bytes, bytes]:
            return {raw: self._cargo[token] for raw, token in tokens.items()}

        found: dict[bytes, bytes] = self.ask("fetch", ids, read=read)[1].result()
        return found

    def _on_answer(self, number: int, value: Any) -> None:
        answer, read = self._questions.pop(number)
        answer.set_result(read(value) if read else value)

    def _on_cargo(self, token: int, handle: Any, entity_id: bytes | None) -> None:
        data = self._cargo[token] = self.port.fetch(handle)
        if entity_id is not None:
            self.objects.held[entity_id] = data

    def _on_forget(self) -> None:
        self._cargo.clear()
        self.objects.held.clear()

    def _on_step(self, number: int, parcel: Any, environment: dict[str, str]) -> None:
        def load() -> None:
            os.environ.update(environment)
            try:
                self._steps[number] = self._unpacker.unpack(self.port.fetch(parcel))
            except BaseException as error:
                why = f"A step cannot be loaded in a worker. {type(error).__name__}: {error}"
                self.port.post(("unusable", why), True)

        self._work.put(load)

    def _on_task(
        self,
        number: int,
        step_number: int,
        arguments: dict[str, ArrayType],
        output: ArrayType,
        site: str,
        has_budget: bool,
    ) -> None:
        def load() -> None:
            if step := self._steps.get(step_number):
                caller = Caller(step, arguments, output, self.objects)
                self._tasks[number] = _Task(step, caller, site, has_budget)

        self._work.put(load)

    def _on_assign(self, number: int, task: int, batches: list[Any], has_cargo: bool) -> None:
        if has_cargo:
            cargo = self._cargo
            batches = [
                (key, [[cargo[c] if type(c) is int else c for c in row] for row in rows])
                for key, rows in batches
            ]
        self._assigned[number] = task, batches

    def _on_prepare(self, number: int) -> None:
        self._work.put(partial(self.port.post, ("prepared", number), True))

    def _on_start(self, number: int) -> None:
        task, batches = self._assigned.pop(number)
        errand = self._errands[number] = WorkerErrand(number, self._tasks[task], deque(batches))
        if errand.task.step.is_async:
            self.loop.call_soon_threadsafe(self._start_on_loop, errand)
        else:
            self._work.put(partial(self._run_in_thread, errand))

    def _on_recall(self, number: int) -> None:
        """Give back the batches that have not started."""
        count = 0
        with suppress(KeyError, IndexError):
            while self._errands[number].batches.pop():
                count += 1
        self.port.post(("returned", number, count), True)

    def _on_drop(self, number: int) -> None:
        """The launcher has closed the errand, and will ignore its results."""
        self._assigned.pop(number, None)
        if errand := self._errands.pop(number, None):
            errand.batches.clear()
            if errand.running is not None:
                errand.running.is_stopped = True
            if errand.runner is not None:
                self.loop.call_soon_threadsafe(errand.runner.cancel)

    def _on_expire(self, number: int, position: int) -> None:
        """Answered from the loop, so that the launcher learns whether that is stuck."""

        def expire() -> None:
            errand = self._errands.get(number)
            if errand and errand.running and errand.running.position == position:
                self._on_drop(number)
                self.port.post(("overran", number), True)

        self.loop.call_soon_threadsafe(expire)

    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()

        def turn() -> None:
            while True:
                with suppress(SystemExit, KeyboardInterrupt):  # from a task that a step started
                    loop.run_forever()

        threading.Thread(target=turn, name="fxtr-loop", daemon=True).start()
        return loop

    def _calls(self, errand: WorkerErrand) -> Iterator[tuple[WorkerCall, Work]]:
        while True:
            try:
                key, rows = errand.batches.popleft()
            except IndexError:
                break
            position = errand.running.position + 1 if errand.running else 0
            errand.running = WorkerCall(self, errand, position, key)
            yield errand.running, batch_work(errand.task.caller, rows)
        self._errands.pop(errand.number, None)

    def _run_in_thread(self, errand: WorkerErrand) -> None:
        for call, work in self._calls(errand):
            contextvars.copy_context().run(call.execute, *work)

    def _start_on_loop(self, errand: WorkerErrand) -> None:
        errand.runner = self.loop.create_task(
            self._run_on_loop(errand), context=contextvars.Context()
        )

    async def _run_on_loop(self, errand: WorkerErrand) -> None:
        # It fires only if the step awaits. One that computes gets no company on this worker.
        awaiting = self.loop.call_later(
            _AWAITING_SECONDS, self.port.post, ("awaiting", errand.number), True
        )
        for call, work in self._calls(errand):
            await call.execute_async(*work)
            if len(contextvars.copy_context()) > 1:  # it set one that the next must not see
                self._start_on_loop(errand)
                break
        awaiting.cancel()
