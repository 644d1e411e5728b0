"""The launcher's side of one worker: what it has been sent, and what its messages mean."""

import asyncio
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from fxtr.runner.calls import call_here
from fxtr.runner.conversion import Result
from fxtr.runner.executors.cargo import Hold
from fxtr.runner.executors.errands import RemoteErrand
from fxtr.runner.executors.hosts import Message
from fxtr.runner.failures import describe, storable
from fxtr.store.records import CallNotes, Failure

if TYPE_CHECKING:
    from fxtr.runner.executors.pool import Pool


class WorkerCrashError(Exception):
    """A worker died while it was making a call."""


class Connection:
    def __init__(self, pool: "Pool") -> None:
        self.pool = pool
        self.errands: dict[int, RemoteErrand] = {}
        self.awaiting: set[int] = set()  # the errands that have left the processor free
        self.parcels = 0  # how many it has been sent
        self.tasks: set[object] = set()  # those that it has been told of
        self.is_ready = False
        self.is_thread_busy = False  # with a `def` step, behind which loading would have to wait
        self.is_retiring = False
        self.idle_since = 0.0
        self.hold = Hold(pool.cargo, self.send)
        self._run = pool.run
        self._loop = pool.run.agenda.loop
        self._prepared: set[object] = set()  # the tasks that it has finished loading
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._is_gone = False
        self._link = pool.host.start(self._receive, self._lose)

    def send(self, *message: Any) -> None:
        if not self._is_gone:
            self._link.send(message)

    def assign(self, errand: RemoteErrand, contents: Message, is_heavy: bool) -> None:
        """The worker first loads a new task or heavy cargo, outside the step's timeout."""
        self.errands[errand.number] = errand
        self.is_thread_busy |= not errand.task.step.is_async
        self.send("assign", errand.number, *contents)
        if is_heavy or errand.task not in self._prepared:
            self.send("prepare", errand.number)
        else:
            self._on_prepared(errand.number)
        self.pool.update(self)

    def release(self, errand: RemoteErrand) -> None:
        del self.errands[errand.number]
        self.awaiting.discard(errand.number)
        self.is_thread_busy &= errand.task.step.is_async
        if self.is_retiring and not self.errands:
            self.end(None)
        self.pool.update(self)

    def blame(self, errand: RemoteErrand, failure: Failure) -> None:
        if self._link.is_prompt or len(errand.batches) == 1:
            errand.abandon(failure)
        else:  # any of them may be the one that was running
            errand.give_back(errand.remaining, suspect=True)

    def _lose(self, why: str) -> None:
        if self._is_gone:
            return
        if not self.is_ready:
            self.pool.note_failed_start(why)
        failure = None
        # A whole machine may have gone, so there a call is blamed only on a second try by itself.
        if self._link.is_prompt or any(errand.is_suspect for errand in self.errands.values()):
            step = next((errand.task.step.function for errand in self.errands.values()), None)
            failure = describe(WorkerCrashError(f"Its worker {why}"), step)
        self.end(failure)

    def end(self, failure: Failure | None) -> None:
        """Stop the worker. An errand that was alone is to blame; several must each try alone."""
        if self._is_gone:
            return
        self._is_gone = True
        self._link.kill()
        for task in self._answering.values():
            task.cancel()
        self.pool.remove(self)
        is_alone = len(self.errands) == 1 and not self.is_retiring
        for errand in list(self.errands.values()):
            if failure and is_alone and (errand.has_started or errand.is_suspect):
                self.blame(errand, failure)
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
        self.pool.update(self)

    def _on_unusable(self, why: str) -> None:
        self._run.scheduler.halt(storable(why))
        self.end(None)

    def _on_prepared(self, number: int) -> None:
        if errand := self.errands.get(number):
            errand.has_started = True
            self._prepared.add(errand.task)
            self.send("start", number)
            # Once the message has left: a step in the launcher may block the loop before then.
            self._loop.call_soon(errand.start_clock)

    def _on_awaiting(self, number: int) -> None:
        if number in self.errands:
            self.awaiting.add(number)
            self.pool.update(self)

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
            errand.abandon(errand.timed_out())

    def _on_object(self, data: bytes) -> None:
        self._run.objects.put(data)

    def _on_notes(self, number: int, position: int, notes: CallNotes) -> None:
        if errand := self.errands.get(number):
            errand.may_chain &= not notes.usage  # so that the budget stops the next call
            errand.batches[position][0].add_notes(notes)
        else:
            self._run.budget.spend(notes.usage)

    def _on_charge(self, cost: float) -> None:
        self._run.budget.add_possible(cost)

    def _on_park(self, number: int, position: int, reason: str) -> None:
        if (errand := self.errands.get(number)) and errand.position == position:
            errand.park(reason)

    def _on_reclaim(self, question: int, number: int) -> None:
        answer = partial(self.send, "answer", question, None)
        if errand := self.errands.get(number):
            errand.reclaim(answer)
        else:
            answer()

    def _on_fetch(self, question: int, ids: list[bytes]) -> None:
        self.hold.open()
        self.send("answer", question, self.hold.load_entities(set(ids), self._run.objects.get_many))

    def _on_budget(self, question: int, model: str, priced: bool) -> None:
        self._answer(question, partial(self._run.budget.check, model, priced))

    def _on_call(self, question: int, pickled: bytes) -> None:
        self._answer(question, lambda: pickle.loads(pickled)())

    def _on_withdraw(self, question: int) -> None:
        if task := self._answering.get(question):
            self._loop.call_soon(task.cancel)  # once it has started, so that it answers

    def _answer(self, question: int, work: Callable[[], Any]) -> None:
        async def answer() -> None:
            try:
                pickled = pickle.dumps((await call_here(work), None))
            except BaseException as error:
                pickled = pickle.dumps((None, RuntimeError(repr(error))))
                with suppress(Exception):  # not every exception survives the trip
                    pickle.loads(exact := pickle.dumps((None, error)))
                    pickled = exact
            del self._answering[question]
            self.send("answer", question, pickled)

        context = self._run.agenda.context.copy()
        self._answering[question] = self._loop.create_task(answer(), context=context)
