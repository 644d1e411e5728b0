"""A model's limiter as a call reaches it: the launcher's, which all of a job's workers share."""

import asyncio
import operator
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fxtr.experiment.steps import StepContext
from fxtr.llm.limiter import Limiter, Outcome, Permit, Unused, limiter_for
from fxtr.llm.model import Model
from fxtr.llm.options import Options

T = TypeVar("T")
Action = Callable[..., Awaitable[T] | T]  # takes the limiter first


class SharedLimiter:
    def __init__(self, model: Model, options: Options, context: StepContext | None) -> None:
        self._model, self._options, self._context = model, options, context

    async def acquire_soon(self, tokens: int, *, first: bool) -> Permit | None:
        """A permit, unless a real limit stands in the way, when the wait may be long."""
        return await self._do(_acquire_soon, tokens, first)

    async def acquire(self, tokens: int, *, first: bool) -> Permit:
        return await self._do(_acquire, tokens, first)

    async def is_withdrawn(self, permit: Permit) -> bool:
        return await self._do(Limiter.is_withdrawn, permit)

    async def report(self, permit: Permit, outcome: Outcome) -> None:
        await self._do(Limiter.report, permit, outcome)

    async def _do(self, action: Action[T], *arguments: Any) -> T:
        request = (self._model, self._options, action, *arguments)
        run: Any = self._context.in_launcher if self._context else operator.call
        result: T = await run(_with_limiter, *request)
        return result


async def _with_limiter(model: Model, options: Options, action: Action[T], *arguments: Any) -> T:
    result = action(limiter_for(model, options), *arguments)
    return await result if isinstance(result, Awaitable) else result


async def _acquire_soon(limiter: Limiter, tokens: int, first: bool) -> Permit | None:
    turn = limiter.acquire(tokens, first=first)
    if not turn.done():
        granted = asyncio.wrap_future(turn)
        try:
            # The opening ramp is over in moments, which is not worth giving up a slot for.
            while not granted.done() and not limiter.limited:
                await asyncio.wait([granted], timeout=0.1)
        finally:
            granted.cancel()
            turn.cancel()
        if not turn.cancelled() and limiter.is_withdrawn(turn.result()):
            limiter.report(turn.result(), Unused())
            return None
    return None if turn.cancelled() else turn.result()


async def _acquire(limiter: Limiter, tokens: int, first: bool) -> Permit:
    return await asyncio.wrap_future(limiter.acquire(tokens, first=first))
