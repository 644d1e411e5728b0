"""One attempt at one call, which is also the context that its step sees."""

import asyncio
import inspect
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar

from fxtr.core.entities import BoundID
from fxtr.experiment.addresses import Address
from fxtr.experiment.steps import CallDeferred, FatalStepError, Step, StepContext
from fxtr.experiment.storage import Objects
from fxtr.runner.cells import encode
from fxtr.runner.failures import describe, storable
from fxtr.store.records import INTERRUPTED, CallNotes, Failure, Usage, add_usage

if TYPE_CHECKING:
    from fxtr.runner.executors.errands import Errand
    from fxtr.runner.step_node import StepNode

E = TypeVar("E")

MAX_LOG_LINES = 10_000


def failure_of(error: BaseException, step: Step) -> tuple[Failure, bool]:
    """What a step's exception means for its call, and whether it is fatal to the job."""
    if isinstance(error, CallDeferred):
        return INTERRUPTED, False
    return describe(error, step.function), isinstance(error, FatalStepError)


def timeout_of(step: Step) -> Failure:
    error = TimeoutError(f"{step.name} did not end within {step.options.timeout:g} s.")
    return describe(error, step.function)


def check_usage(input_tokens: int, output_tokens: int, cost: float | None) -> Usage:
    if not all(0 <= figure < math.inf for figure in (input_tokens, output_tokens, cost or 0)):
        raise ValueError("Tokens and cost must be finite and not negative.")
    return Usage(1, int(input_tokens), int(output_tokens), float(cost or 0), int(cost is None))


async def call_here(function: Callable[..., Any], *arguments: Any) -> Any:
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


class Call(StepContext):
    # A job makes very many of these, so what is rarely set stays on the class.
    attempt = 0
    ordinal = 0  # its place among the calls of its node, in the order that they started
    started = 0.0
    seconds = 0.0
    result = b""
    failure: Failure | None = None
    notes: CallNotes | None = None
    holds_slot = False
    timer: asyncio.TimerHandle | None = None
    resumption: asyncio.Future[None] | None = None  # set while it queues to get its slot back
    fatal = False
    errand: "Errand | None" = None  # holds the slot instead, if the call leads a batch

    def __init__(
        self, node: "StepNode", index: int, request: bytes, cells: Sequence[bytes]
    ) -> None:
        self.node = node
        self.task = node.task
        self.index = index
        self.key = node.keys[index]
        self.request = request
        self.cells = cells

    def end(self, result: bytes, failure: Failure | None = None) -> None:
        """From any thread. Only the first ending counts: a timeout may have come before it."""
        run = self.node.run
        if run.scheduler.live.pop(self, None) is None:
            return
        self.seconds = perf_counter() - self.started
        self.result = result
        if failure is not None:
            self.failure, self.result = failure, encode(failure)
        if self.is_journaled:
            run.journal.unsaved_bytes += len(result)
            run.journal.calls.append(self)
        run.scheduler.ended.append(self)
        run.agenda.wake()

    @property
    def is_journaled(self) -> bool:
        return self.failure is not INTERRUPTED or self.notes is not None

    def end_with_error(self, error: BaseException) -> None:
        if self in self.node.run.scheduler.live:
            failure, self.fatal = failure_of(error, self.task.step)
            self.end(b"", failure)

    def next_attempt(self) -> "Call":
        again = Call(self.node, self.index, self.request, self.cells)
        again.attempt, again.ordinal = self.attempt + 1, self.ordinal
        return again

    @property
    def objects(self) -> Objects:
        return self.node.run.objects

    @property
    def address(self) -> Address:
        return Address(self.node.site, self.node.address_keys[self.index])

    @property
    def cache_address(self) -> str:
        return str(self.address)

    def log(self, text: str) -> None:
        logs = self.own_notes().logs
        if len(logs) < MAX_LOG_LINES:
            logs.append(storable(str(text)))
        elif len(logs) == MAX_LOG_LINES:
            logs.append(f"(A call keeps its first {MAX_LOG_LINES:,} lines.)")

    def attach(self, entity: E) -> BoundID[E]:
        reference = self.objects.store(entity)
        self.own_notes().attachments.append(reference.raw)
        return reference

    def record_usage(
        self,
        model: str,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cost: float | None = None,
    ) -> None:
        self.add_usage(model, check_usage(input_tokens, output_tokens, cost))

    def add_usage(self, model: str, usage: Usage) -> None:
        add_usage(self.own_notes().usage, {storable(model): usage})
        self.node.run.budget.spend(model, usage)

    def check_budget(self, model: str, *, priced: bool) -> None:
        self.node.run.budget.check(model, priced)

    @asynccontextmanager
    async def waiting(self, reason: str) -> AsyncIterator[None]:
        run = self.node.run
        if not run.agenda.is_own_thread():  # a thread is not freed by waiting, so it keeps its slot
            yield
            return
        reason = storable(reason)
        if self.errand is not None:
            async with self.errand.waiting(reason):
                yield
            return
        count = int(self.holds_slot)  # a call may wait for several things at once
        self.node.wait(reason, count)
        run.scheduler.park(self)
        try:
            yield
        finally:
            self.node.wait(reason, -count)
            # However the wait ended: a step may catch the error and carry on.
            if self in run.scheduler.live and not self.holds_slot:
                await run.scheduler.unpark(self)

    async def in_launcher(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await call_here(function, *arguments)

    def own_notes(self) -> CallNotes:
        if self.notes is None:
            self.notes = CallNotes()
        return self.notes
