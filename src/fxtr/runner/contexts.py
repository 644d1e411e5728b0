"""One invocation of a step's function, wherever it runs, and the context that the function sees."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from functools import cached_property, partial
from typing import Any, TypeVar

from fxtr.core.entities import BoundID
from fxtr.experiment.steps import CURRENT_CONTEXT, CallDeferred, FatalStepError, Step, StepContext
from fxtr.runner.branches import Branches
from fxtr.runner.conversion import Caller, Row
from fxtr.runner.failures import describe, storable
from fxtr.store.records import INTERRUPTED, CallNotes, Failure, Usage

E = TypeVar("E")
Invoke = Callable[[StepContext, Any], Any]  # a caller's `call` or `call_batch`
Write = Callable[[Any], Any]  # its `write` or `write_batch`
Work = tuple[Invoke, Any, Write]

MAX_LOG_LINES = 10_000


def batch_work(caller: Caller, rows: Sequence[Row]) -> Work:
    """The arguments with which a context executes a batch, and finishes with a list of results."""
    return caller.call_batch, rows, partial(caller.write_batch, count=len(rows))


class CallContext(StepContext):
    """A subclass says only how to reach the job. Its methods are called from the step's thread."""

    # A job makes very many of these, so what is rarely set stays on the class.
    is_stopped = False  # it has failed or been ended from outside, so it may request no more
    _is_deferred = False
    _lines = 0

    @property
    @abstractmethod
    def step(self) -> Step: ...
    @abstractmethod
    def begin(self) -> None: ...
    @abstractmethod
    def finish(self, written: Any, /) -> None: ...
    @abstractmethod
    def fail(self, failure: Failure, fatal: bool, /) -> None: ...
    @abstractmethod
    def add_notes(self, notes: CallNotes) -> None: ...
    @abstractmethod
    def ask_budget(self, model: str, priced: bool) -> None: ...
    @abstractmethod
    def charge_budget(self, cost: float) -> None: ...
    @abstractmethod
    def lend_slot(self, reason: str) -> None: ...
    @abstractmethod
    def reclaim_slot(self) -> Future[None]: ...

    def execute(self, invoke: Invoke, cells: Any, write: Write) -> None:
        CURRENT_CONTEXT.set(self)
        try:
            self.begin()
            returned = invoke(self, cells)
            if self._is_deferred:  # `gather(return_exceptions=True)` has swallowed it
                raise CallDeferred
            written = write(returned)
        except BaseException as error:
            if self._stop_itself():
                self.fail(*self._meaning_of(error))
        else:
            self.finish(written)

    async def execute_async(self, invoke: Invoke, cells: Any, write: Write) -> None:
        CURRENT_CONTEXT.set(self)
        try:
            self.begin()
            returned = await invoke(self, cells)
            if self._is_deferred:
                raise CallDeferred
            written = write(returned)
        except BaseException as error:
            if self._stop_itself():
                try:
                    await self._branches.let_requests_end()  # so that their usage is kept
                finally:
                    self.fail(*self._meaning_of(error))
        else:
            self.finish(written)

    def _stop_itself(self) -> bool:
        """False if it was stopped from outside, when nobody is waiting to hear how it ended."""
        was_stopped, self.is_stopped = self.is_stopped, True
        return not was_stopped

    def _meaning_of(self, error: BaseException) -> tuple[Failure, bool]:
        """The call's failure, and whether that is fatal to the job."""
        errors = list(_ungrouped(error))
        fatal = next((each for each in errors if isinstance(each, FatalStepError)), None)
        is_deferred = self._is_deferred or any(isinstance(each, CallDeferred) for each in errors)
        if fatal is None and is_deferred:
            return INTERRUPTED, False
        return describe(fatal or error, self.step.function), fatal is not None

    def log(self, text: str) -> None:
        self._lines += 1
        if self._lines <= MAX_LOG_LINES:
            self.add_notes(CallNotes(logs=[storable(str(text))]))
        elif self._lines == MAX_LOG_LINES + 1:
            self.add_notes(CallNotes(logs=[f"(A call keeps its first {MAX_LOG_LINES:,} lines.)"]))

    def attach(self, entity: E) -> BoundID[E]:
        reference = self.objects.store(entity)
        self.add_notes(CallNotes(attachments=[reference.raw]))
        return reference

    def record_usage(
        self,
        model: str,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cost: float | None = None,
    ) -> None:
        _check_figures(input_tokens, output_tokens, cost or 0)
        usage = Usage(1, int(input_tokens), int(output_tokens), float(cost or 0), int(cost is None))
        self.add_notes(CallNotes(usage={storable(model): usage}))

    def record_possible_cost(self, cost: float) -> None:
        _check_figures(cost)
        self.charge_budget(float(cost))

    def check_budget(self, model: str, *, priced: bool) -> None:
        try:
            self.ask_budget(model, bool(priced))
        except CallDeferred:
            self._is_deferred = True
            raise

    def waiting(self, reason: str) -> AbstractAsyncContextManager[None]:
        return self._branches.waiting(storable(reason))

    def requesting(self) -> AbstractAsyncContextManager[None]:
        return self._branches.requesting()

    @cached_property
    def _branches(self) -> Branches:
        return Branches(self)


def _ungrouped(error: BaseException) -> Iterator[BaseException]:
    """An `asyncio.TaskGroup` wraps what its tasks raise."""
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _ungrouped(each)
    else:
        yield error


def _check_figures(*figures: float) -> None:
    if not all(0 <= figure < math.inf for figure in figures):
        raise ValueError("Tokens and cost must be finite and not negative.")
