"""One attempt at one call. Made in the launcher by itself, it is also its step's context."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from fxtr.experiment.addresses import Address
from fxtr.experiment.steps import CallDeferred, Step
from fxtr.experiment.storage import Objects
from fxtr.runner.branches import promise
from fxtr.runner.cells import encode
from fxtr.runner.contexts import CallContext
from fxtr.runner.conversion import Result
from fxtr.runner.slots import SlotHolder
from fxtr.store.records import INTERRUPTED, CallNotes, Failure, add_usage

if TYPE_CHECKING:
    from fxtr.runner.step_node import StepNode


async def call_here(function: Callable[..., Any], *arguments: Any) -> Any:
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


class LocalContext(CallContext, SlotHolder):
    """The context of a step that runs in the launcher."""

    index: int
    runner: asyncio.Task[None] | None = None  # that of an async step

    @property
    def step(self) -> Step:
        return self.node.task.step

    @property
    def objects(self) -> Objects:
        return self.node.run.objects

    @property
    def address(self) -> Address:
        return Address(self.node.site, self.node.address_keys[self.index])

    @property
    def cache_address(self) -> str:
        return str(self.address)

    def begin(self) -> None:
        if self.node.run.scheduler.halted:  # by a call that ran since this one was started
            raise CallDeferred
        self.started = perf_counter()
        if self.runner is not None and self.queue.executor.timeout is not None:
            self.start_clock()  # only now, since the calls before it may have blocked the loop

    def cancel(self) -> None:
        self.is_stopped = True
        if self.runner is not None:
            self.runner.cancel()
            self.node.run.tasks.executors.keep_until_done(self.runner)

    def ask_budget(self, model: str, priced: bool) -> None:
        self.node.run.budget.check(model, priced)

    def charge_budget(self, cost: float) -> None:
        self.node.run.budget.add_possible(cost)

    def lend_slot(self, reason: str) -> None:
        self.on_loop(self.park, reason)

    def reclaim_slot(self) -> Future[None]:
        regained = promise()
        if self.is_stopped or self.node.run.is_over:  # the loop may never turn again
            regained.set_result(None)
        else:
            self.on_loop(self.reclaim, partial(regained.set_result, None))
        return regained

    async def in_launcher(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await call_here(function, *arguments)

    def on_loop(self, action: Callable[..., object], *arguments: object) -> None:
        agenda = self.node.run.agenda
        if agenda.is_own_thread():
            action(*arguments)
        else:
            with suppress(RuntimeError):  # the loop has closed: the job is over
                agenda.loop.call_soon_threadsafe(action, *arguments)


class Call(LocalContext):
    attempt = 0
    seconds = 0.0
    result = b""
    failure: Failure | None = None
    fatal = False
    notes: CallNotes | None = None
    is_journaled = True

    def __init__(
        self, node: "StepNode", index: int, request: bytes, cells: Sequence[bytes]
    ) -> None:
        self.node = node
        self.task = node.task
        self.index = index
        self.key = node.keys[index]
        self.request = request
        self.cells = cells

    def end(self, result: Result, fatal: bool = False) -> None:
        """From any thread. Only the first ending counts: a timeout may have come before it."""
        run = self.node.run
        if run.scheduler.live.pop(self, None) is None:
            return
        self.runner = None  # which refers back to it
        self.seconds = perf_counter() - self.started if self.holds_slot else self.spent
        if not isinstance(result, bytes):
            self.failure, self.fatal = INTERRUPTED if result.is_interruption else result, fatal
            self.is_journaled = self.failure is not INTERRUPTED or self.notes is not None
            result = encode(result)
        self.result = result
        if self.is_journaled:
            run.journal.unsaved_bytes += len(result)
            run.journal.calls.append(self)
        run.scheduler.ended.append(self)
        run.agenda.wake()

    finish = fail = abandon = end

    def add_notes(self, notes: CallNotes) -> None:
        if self.notes is None:
            self.notes = CallNotes()
        self.notes.logs += notes.logs
        self.notes.attachments += notes.attachments
        add_usage(self.notes.usage, notes.usage)
        self.node.run.budget.spend(notes.usage)

    def next_attempt(self) -> "Call":
        again = Call(self.node, self.index, self.request, self.cells)
        again.attempt, again.ordinal = self.attempt + 1, self.ordinal
        return again
