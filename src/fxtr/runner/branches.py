"""The parts of one call that go on side by side, as under `asyncio.gather`."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from fxtr.experiment.steps import CallDeferred

if TYPE_CHECKING:
    from fxtr.runner.contexts import CallContext


def promise() -> Future[Any]:
    """A future that any thread can await, and that no waiter's cancellation takes from others."""
    future = Future[Any]()
    future.set_running_or_notify_cancel()
    return future


class Branches:
    """A call lends out its slot while a branch waits and none has a request in flight.

    A job that halts abandons the calls that have no slot, so it cuts off nothing that is paid for.
    """

    def __init__(self, context: "CallContext") -> None:
        self._context = context
        self._reasons: list[str] = []  # one for each wait
        self._flights: dict[object, Future[None]] = {}  # by asyncio task
        self._is_lent = False
        self._regained: Future[None] | None = None
        self._lock = threading.Lock()

    @asynccontextmanager
    async def waiting(self, reason: str) -> AsyncIterator[None]:
        branch = asyncio.current_task()
        self._reasons.append(reason)
        was_requesting = self._land(branch)
        self._lend_if_idle()
        try:
            yield
        finally:
            if was_requesting:
                self._flights[branch] = promise()
            self._reasons.remove(reason)
            await self._hold_slot()  # however the wait ended: a step may catch the error
        self._check_not_stopped()

    @asynccontextmanager
    async def requesting(self) -> AsyncIterator[None]:
        branch = asyncio.current_task()
        self._flights.setdefault(branch, promise())
        try:
            await self._hold_slot()
            self._check_not_stopped()
            yield
        except (Exception, CallDeferred):
            self._land(branch)
            await self.let_requests_end()  # `asyncio.run` would cancel them as this error passed
            raise
        finally:
            self._land(branch)
            if self._reasons:  # not until this branch has dealt with its reply
                asyncio.get_running_loop().call_soon(self._lend_if_idle)

    async def let_requests_end(self) -> None:
        for flight in list(self._flights.values()):
            await asyncio.wrap_future(flight)

    def _land(self, branch: object) -> bool:
        if flight := self._flights.pop(branch, None):
            flight.set_result(None)
        return flight is not None

    def _lend_if_idle(self) -> None:
        with self._lock:
            if (reasons := self._reasons[:1]) and not self._flights and not self._is_lent:
                self._is_lent = True
                self._context.lend_slot(*reasons)

    async def _hold_slot(self) -> None:
        with self._lock:
            if self._is_lent:
                self._is_lent, self._regained = False, self._context.reclaim_slot()
        if self._regained is not None and not self._regained.done():
            await asyncio.wrap_future(self._regained)

    def _check_not_stopped(self) -> None:
        if self._context.is_stopped:
            raise CallDeferred
