"""One attempt at a job: the parts of the runner, and the loop that turns them until it is over."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from fxtr.entity_defns.array import Array
from fxtr.experiment.addresses import Address
from fxtr.experiment.workflows import Workflow
from fxtr.runner.agenda import Agenda
from fxtr.runner.budget import Budget
from fxtr.runner.earlier import EarlierAttempts
from fxtr.runner.failures import describe_bug, storable
from fxtr.runner.forecast import Forecast
from fxtr.runner.guard import Guard
from fxtr.runner.interpreter import tuned_interpreter
from fxtr.runner.invocation import Invocation
from fxtr.runner.journal import Journal, SavingJournal
from fxtr.runner.objects import JobObjects
from fxtr.runner.reasons import why_stuck
from fxtr.runner.rows import Rows
from fxtr.runner.scheduler import Scheduler
from fxtr.runner.sites import Site
from fxtr.runner.tallies import Tallies
from fxtr.runner.task_maker import TaskMaker
from fxtr.runner.trial import Trial
from fxtr.store.database import StoreError
from fxtr.store.owners import Owner
from fxtr.store.records import Failure, JobSpec, Outcome
from fxtr.store.store import Store

T = TypeVar("T")

DEFAULT_CONCURRENCY = 32
GRACE_SECONDS = 5.0
_TICK_SECONDS = 0.02
_POLL_SECONDS = 0.2


class JobRun:
    def __init__(
        self,
        store: Store,
        workflow: Workflow,
        inputs: Mapping[str, Array[Any]],
        spec: JobSpec,
        guard: Guard,
        saving: SavingJournal | None,
    ) -> None:
        """Without a journal that saves, it is a plan: no call is made and nothing is written."""
        self.store = store
        self.spec = spec
        self.guard = guard
        self.slots = spec.options.max_concurrency or DEFAULT_CONCURRENCY
        self.is_plan = saving is None
        self.forecast = Forecast() if self.is_plan else None
        self.journal = saving or Journal()
        self.attempt_id = (saving.owner.job, saving.attempt) if saving else None
        resumed = saving is not None and saving.attempt > 1
        self.earlier = EarlierAttempts(store, saving.owner.job) if saving and resumed else None
        self.agenda = Agenda(self._turn)
        self.objects = JobObjects(store.objects, self.journal, spec.inputs.values())
        self.scheduler = Scheduler(self.agenda, self.journal, self.slots, not resumed)
        spent = self.earlier.cost if self.earlier else 0.0
        self.budget = Budget(spec.options.max_cost, spent, self.scheduler.halt)
        self.trial = Trial(spec.options.limit, list(inputs.values()))
        self.tasks = TaskMaker(self)
        self.tallies = Tallies(self.journal, self.earlier, self.tasks.code_of)
        self.errors: dict[str, Failure] = {}
        self.invocations: dict[Invocation, asyncio.Task[None]] = {}  # those that are unfinished
        self.watched: set[Site] = set()  # those that hold a claim or wait for something
        self.busy = 0  # workflow bodies and queries that are computing
        self.unstarted = 0  # of those, the ones whose findings the first call should wait for
        self.is_over = False
        self._workflow = workflow
        self._inputs = inputs
        self._saving = saving
        self._opened = False
        self._deadline = math.inf
        self._changed = asyncio.Event()
        self._root: Invocation | None = None

    def interrupt(self, reason: str, at_once: bool = False) -> None:
        """Start nothing new, and give running calls a little time. From any thread or handler."""
        self._deadline = min(self._deadline, time.monotonic() + (0 if at_once else GRACE_SECONDS))
        self.scheduler.halt(reason)

    async def run(self) -> Outcome:
        with tuned_interpreter():
            if self._saving is not None:
                self._saving.start(
                    live=lambda: list(self.scheduler.live),
                    on_room=self.agenda.wake,
                    on_stop=self.interrupt,
                    on_error=self._crash,
                    edited_file=lambda task: self.tasks.survey.edited_file(task.recipe.code),
                )
            try:
                self._start_root()
                await self._supervise()
            except asyncio.CancelledError:
                self.interrupt("It was interrupted.", at_once=True)
                raise
            except Exception as error:
                self._crash(error)
            finally:
                outcome = self._conclude()
                self.tasks.survey.close()
            await self.tasks.executors.close()
        if not self.is_plan:  # these hold every result, and would wait for the cycle collector
            self._root = self.earlier = None
            self.tasks.forget()
            self.watched.clear()
            self.invocations.clear()
        return outcome

    def _start_root(self) -> None:
        self.budget.halt_if_spent()
        workflow = self._workflow
        output = workflow.signature.output
        tally = self.tallies.add(None, "", "workflow", output, {}, workflow)
        tally.progress.total = 1
        inputs = {n: Rows(self.agenda, a.type).set_array(a) for n, a in self._inputs.items()}
        self._root = Invocation(self, workflow, tally, Address.parse(self.spec.root), inputs)

    def _turn(self) -> None:
        if self.is_over:
            return
        try:
            self.scheduler.collect()
            self.agenda.drain()
            # Mistakes that the inputs alone reveal come to light before the first call is paid for.
            if not self._opened and not self.unstarted and self.scheduler.has_ready:
                self._opened = True
                if self.trial.unseen:
                    self.scheduler.halt(self.trial.explain_unseen())
            if self._opened or not self.unstarted:
                self.scheduler.admit()
            if self._opened:
                self.scheduler.start_calls()
            elif self.scheduler.has_ready and not self.unstarted and not self.scheduler.halted:
                self.agenda.wake()
        except Exception as error:
            self._crash(error)
        if not self.invocations:
            self._changed.set()

    async def _supervise(self) -> None:
        polled, quiet_at = time.monotonic(), None
        while self.invocations:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS):
                    await self._changed.wait()
            now, scheduler = time.monotonic(), self.scheduler
            if now >= self._deadline:
                return
            if now - polled >= _POLL_SECONDS and not scheduler.halted:
                self._poll_sites()
                polled = time.monotonic()
            waiting = self.busy or any(site.is_waiting for site in self.watched)
            if not scheduler.is_idle or (waiting and not scheduler.halted):
                quiet_at = None
            elif quiet_at == self.agenda.events:  # a whole tick has passed with nothing to do
                return
            else:
                quiet_at = self.agenda.events

    def _poll_sites(self) -> None:
        for site in [site for site in self.watched if site.is_waiting]:
            site.poll()
        idle = [site for site in self.watched if site.is_idle and not site.is_waiting]
        if self._saving is not None and (claimed := [site.name for site in idle if site.claimed]):
            self.store.owners.release(self._saving.owner, claimed)
        for site in idle:
            site.claimed = False
            self.watched.remove(site)

    def _crash(self, error: Exception) -> None:
        if not isinstance(error, StoreError):
            self.errors[self.spec.root] = describe_bug(error)
        self.interrupt(storable(str(error)), at_once=True)

    def _conclude(self) -> Outcome:
        """Stop what still runs and save the rest. It awaits nothing, so no cancellation cuts it."""
        self.is_over = True
        for call in list(self.scheduler.live):
            self.scheduler.abort(call)
        self.scheduler.close()
        for invocation, task in self.invocations.items():
            task.cancel()
            invocation.record_unfinished()
        for tally in self.tallies:
            tally.progress.running, tally.progress.waiting = 0, {}
            self.journal.touch(tally)
        outcome = self._outcome()
        if self._saving is not None:
            try:
                outcome = self._saving.finish(outcome)
            except StoreError as error:
                outcome = Outcome(time.time(), None, str(error), self.errors)
            finally:
                self.store.owners.leave(self._saving.owner)
        return outcome

    def _outcome(self) -> Outcome:
        if self.invocations or self.errors or not (self._root and self._root.result):
            reason = self.scheduler.halted or why_stuck(list(self.tallies), self.errors, self.guard)
            return Outcome(time.time(), None, reason, self.errors, not self.scheduler.halted)
        if self.trial.unseen:  # the whole must not pass for a trial because it was cached
            return Outcome(time.time(), None, self.trial.explain_unseen(), exhausted=True)
        return Outcome(time.time(), self.objects.save(self._root.result.array()))

    # What nodes ask of the job.

    def halt_if_unopened(self) -> None:
        """The job cannot succeed. If it has spent nothing yet, it need not spend anything."""
        if not self._opened and not self.is_plan:
            self.scheduler.halt("Its workflow has an error, so no call was made.")

    def claim(self, site: Site) -> Owner | None:
        assert self._saving is not None
        self.watched.add(site)
        return self.store.owners.claim(self._saving.owner, site.name)

    def in_thread(
        self,
        work: Callable[[], T],
        on_result: Callable[[T], object],
        on_error: Callable[[Exception], object],
    ) -> None:
        def finished(future: asyncio.Future[T]) -> None:
            self.busy -= 1
            self.unstarted -= 1
            try:
                self.agenda.defer(on_result, future.result())
            except Exception as error:
                self.agenda.defer(on_error, error)

        self.busy += 1
        self.unstarted += 1
        self.agenda.loop.run_in_executor(None, work).add_done_callback(finished)
