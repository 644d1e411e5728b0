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
from fxtr.experiment.steps import CURRENT_CONTEXT, Step
from fxtr.runner.calls import failure_of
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
class _Errand:
    number: int
    task: int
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
        self._errands: dict[int, _Errand] = {}
        self._work: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._questions: dict[int, tuple[Future[Any], Callable[[Any], Any] | None]] = {}
        self._numbers = itertools.count()
        self.loop_thread: threading.Thread | None = None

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
        number, answer = next(self._numbers), Future[Any]()
        answer.set_running_or_notify_cancel()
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
        self._errands[number] = _Errand(number, task, deque(batches))

    def _on_prepare(self, number: int) -> None:
        self._work.put(partial(self.port.post, ("prepared", number), True))

    def _on_start(self, number: int) -> None:
        errand = self._errands[number]
        if self._tasks[errand.task].step.is_async:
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
        if errand := self._errands.pop(number, None):
            errand.batches.clear()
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

        self.loop_thread = threading.Thread(target=turn, name="fxtr-loop", daemon=True)
        self.loop_thread.start()
        return loop

    def _calls(self, errand: _Errand) -> Iterator[tuple[WorkerCall, list[Row]]]:
        task = self._tasks[errand.task]
        for position in itertools.count():
            try:
                key, rows = errand.batches.popleft()
            except IndexError:
                break
            errand.running = WorkerCall(
                self, errand.number, position, task.site, key, task.has_budget
            )
            yield errand.running, rows
        self._errands.pop(errand.number, None)

    def _run_in_thread(self, errand: _Errand) -> None:
        for call, rows in self._calls(errand):
            contextvars.copy_context().run(self._call_in_thread, errand, call, rows)

    def _call_in_thread(self, errand: _Errand, call: WorkerCall, rows: list[Row]) -> None:
        caller = self._tasks[errand.task].caller
        CURRENT_CONTEXT.set(call)
        try:
            results = caller.write_batch(caller.call_batch(call, rows), len(rows))
        except BaseException as error:
            self._report_error(errand, call, error)
        else:
            self._report(errand, call, results)

    def _start_on_loop(self, errand: _Errand) -> None:
        errand.runner = self.loop.create_task(self._run_on_loop(errand))

    async def _run_on_loop(self, errand: _Errand) -> None:
        # It fires only if the step awaits. One that computes gets no company on this worker.
        awaiting = self.loop.call_later(
            _AWAITING_SECONDS, self.port.post, ("awaiting", errand.number), True
        )
        caller = self._tasks[errand.task].caller
        for call, rows in self._calls(errand):
            CURRENT_CONTEXT.set(call)
            try:
                results = caller.write_batch(await caller.call_batch(call, rows), len(rows))
            except BaseException as error:
                self._report_error(errand, call, error)
            else:
                self._report(errand, call, results)
        awaiting.cancel()

    def _report(self, errand: _Errand, call: WorkerCall, results: list[Any]) -> None:
        self.objects.send_named_in(results)
        self._post_ending(errand, ("done", errand.number, results, call.seconds))

    def _report_error(self, errand: _Errand, call: WorkerCall, error: BaseException) -> None:
        failure, fatal = failure_of(error, self._tasks[errand.task].step)
        self._post_ending(errand, ("failed", errand.number, failure, call.seconds, fatal))

    def _post_ending(self, errand: _Errand, message: Message) -> None:
        if errand.number in self._errands:
            self.port.post(message, not errand.batches)
