"""The launcher's side of one worker: what it has been sent, and what its messages mean."""

import asyncio
import itertools
import pickle
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from fxtr.runner.calls import Call, call_here, timeout_of
from fxtr.runner.conversion import Result
from fxtr.runner.executors.cargo import Hold
from fxtr.runner.executors.errands import Errand
from fxtr.runner.executors.hosts import Message
from fxtr.runner.failures import describe, storable
from fxtr.store.records import Failure, Usage

if TYPE_CHECKING:
    from fxtr.runner.executors.pool import Pool

_ANSWER_SECONDS = 2.0  # a loop that takes longer than this to cancel a call is stuck
_RETIRING_SECONDS = 60.0  # for the neighbours of an endless call to finish


class WorkerCrashError(Exception):
    """A worker died while it was making a call."""


class Connection:
    def __init__(self, pool: "Pool") -> None:
        self.errands: dict[int, Errand] = {}
        self.awaiting: set[int] = set()  # the errands that have left the processor free
        self.parcels = 0  # how many it has been sent
        self.tasks: set[object] = set()  # those that it has been told of
        self.is_ready = False
        self.is_retiring = False
        self.idle_since = 0.0
        self.hold = Hold(pool.cargo, self.send)
        self._pool = pool
        self._run = pool.run
        self._loop = pool.run.agenda.loop
        self._numbers: dict[Errand, int] = {}
        self._counter = itertools.count()
        self._unstarted: set[int] = set()
        self._prepared: set[object] = set()  # the tasks that it has finished loading
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._waits: dict[int, asyncio.Event] = {}
        self._is_gone = False
        self._link = pool.host.start(self._receive, self._lose)

    def send(self, *message: Any) -> None:
        if not self._is_gone:
            self._link.send(message)

    def assign(self, errand: Errand, contents: Message, is_heavy: bool) -> None:
        """The worker first loads a new task or heavy cargo, outside the step's timeout."""
        number = self._numbers[errand] = next(self._counter)
        self.errands[number] = errand
        self.send("assign", number, *contents)
        self._unstarted.add(number)
        if is_heavy or errand.task not in self._prepared:
            self.send("prepare", number)
        else:
            self._on_prepared(number)
        self._pool.update(self)

    def release(self, errand: Errand) -> None:
        """The errand has closed."""
        number = self._numbers.pop(errand)
        del self.errands[number]
        self.awaiting.discard(number)
        if number in self._unstarted:
            self._unstarted.remove(number)
            self.send("drop", number)
        if self.is_retiring and not self.errands:
            self.stop()
        self._pool.update(self)

    def recall(self, errand: Errand) -> None:
        """Take back the batches that have not started."""
        if self._numbers[errand] in self._unstarted:
            errand.give_back(errand.remaining)
        elif errand.remaining > 1:
            self.send("recall", self._numbers[errand])

    def drop(self, errand: Errand) -> None:
        self.send("drop", self._numbers[errand])

    def expire(self, errand: Errand) -> None:
        if errand.task.step.is_async:
            self.send("expire", self._numbers[errand], errand.position)
            self._loop.call_later(_ANSWER_SECONDS, self._end_if_stuck, errand, errand.position)
            return
        # Only the end of its process stops a thread.
        self.is_retiring = True
        self._loop.call_later(_RETIRING_SECONDS, self._end, None)
        self.drop(errand)
        self._blame(errand, timeout_of(errand.task.step))

    def _end_if_stuck(self, errand: Errand, position: int) -> None:
        if not errand.is_closed and errand.position == position:
            self._end(timeout_of(errand.task.step))

    def _blame(self, errand: Errand, failure: Failure) -> None:
        if self._link.is_prompt or len(errand.batches) == 1:
            errand.abandon(failure)
        else:  # any of them may be the one that was running
            errand.give_back(errand.remaining, suspect=True)

    def stop(self) -> None:
        if not self._is_gone:
            self._is_gone = True
            self._link.kill()
            for task in self._answering.values():
                task.cancel()
            self._pool.remove(self)

    def _lose(self, why: str) -> None:
        if self._is_gone:
            return
        if not self.is_ready:
            self._pool.note_failed_start(why)
        failure = None
        # A whole machine may have gone, so there a call is blamed only on a second try by itself.
        if self._link.is_prompt or any(errand.is_suspect for errand in self.errands.values()):
            step = next((errand.task.step.function for errand in self.errands.values()), None)
            failure = describe(WorkerCrashError(f"Its worker {why}"), step)
        self._end(failure)

    def _end(self, failure: Failure | None) -> None:
        """Stop the worker. An errand that was alone is to blame; several must each try alone."""
        errands, unstarted = dict(self.errands), set(self._unstarted)
        self.stop()
        for number, errand in errands.items():
            is_alone = len(errands) == 1 and not self.is_retiring
            if failure and is_alone and (number not in unstarted or errand.is_suspect):
                self._blame(errand, failure)
            else:
                errand.give_back(errand.remaining, suspect=not self.is_retiring)

    def _receive(self, messages: list[Message]) -> None:
        try:
            for message in messages:
                if not self._is_gone:
                    getattr(self, f"_on_{message[0]}")(*message[1:])
        except Exception as error:  # such as a store that cannot be read
            self._run.interrupt(storable(f"{type(error).__name__}: {error}"), at_once=True)

    def _on_ready(self) -> None:
        self.is_ready = True
        self._pool.update(self)

    def _on_unusable(self, why: str) -> None:
        self._run.scheduler.halt(storable(why))
        self._end(None)

    def _on_prepared(self, number: int) -> None:
        if errand := self.errands.get(number):
            self._unstarted.remove(number)
            self._prepared.add(errand.task)
            self.send("start", number)
            errand.start_clock()

    def _on_awaiting(self, number: int) -> None:
        if number in self.errands:
            self.awaiting.add(number)
            self._pool.update(self)

    def _on_done(self, number: int, results: list[Result], seconds: float) -> None:
        if errand := self.errands.get(number):
            errand.finish_batch(results, seconds)

    def _on_failed(self, number: int, failure: Failure, seconds: float, fatal: bool) -> None:
        if errand := self.errands.get(number):
            errand.may_chain &= errand.task.tally.progress.done > 0  # the node may stop early
            errand.fail_batch(failure, seconds, fatal)

    def _on_returned(self, number: int, count: int) -> None:
        if errand := self.errands.get(number):
            errand.give_back(count)

    def _on_overran(self, number: int) -> None:
        if errand := self.errands.get(number):
            errand.abandon(timeout_of(errand.task.step))

    def _on_object(self, data: bytes) -> None:
        self._run.objects.put(data)

    def _lead(self, number: int, position: int) -> Call | None:
        errand = self.errands.get(number)
        return errand.batches[position][0] if errand else None

    def _on_log(self, number: int, position: int, text: str) -> None:
        if call := self._lead(number, position):
            call.log(text)

    def _on_attach(self, number: int, position: int, raw: bytes) -> None:
        if call := self._lead(number, position):
            call.own_notes().attachments.append(raw)

    def _on_usage(self, number: int, position: int, model: str, usage: Usage) -> None:
        if call := self._lead(number, position):
            self.errands[number].may_chain = False  # so that the budget stops the next call
            call.add_usage(model, usage)
        else:
            self._run.budget.spend(model, usage)

    def _on_fetch(self, question: int, ids: list[bytes]) -> None:
        self.hold.open()
        self.send("answer", question, self.hold.load_entities(set(ids), self._run.objects.get_many))

    def _on_budget(self, question: int, model: str, priced: bool) -> None:
        self._answer(question, lambda: call_here(self._run.budget.check, model, priced))

    def _on_call(self, question: int, pickled: bytes) -> None:
        self._answer(question, lambda: call_here(*pickle.loads(pickled)))

    def _on_withdraw(self, question: int) -> None:
        if task := self._answering.get(question):
            self._loop.call_soon(task.cancel)  # once it has started, so that it answers

    def _on_wait(self, question: int, number: int, reason: str) -> None:
        errand, is_over = (
            self.errands.get(number),
            self._waits.setdefault(question, asyncio.Event()),
        )

        async def wait() -> None:
            if errand is not None:
                async with errand.waiting(reason):
                    await is_over.wait()

        self._answer(question, wait)

    def _on_proceed(self, question: int) -> None:
        self._waits.pop(question).set()

    def _answer(self, question: int, work: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        async def answer() -> None:
            try:
                pickled = pickle.dumps((await work(), None))
            except BaseException as error:
                pickled = pickle.dumps((None, RuntimeError(repr(error))))
                with suppress(Exception):
                    pickled = pickle.dumps((None, error))
            del self._answering[question]
            self.send("answer", question, pickled)

        context = self._run.agenda.context.copy()
        self._answering[question] = self._loop.create_task(answer(), context=context)
