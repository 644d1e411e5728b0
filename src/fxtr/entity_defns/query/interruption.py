"""Run a query off the event loop, and stop its SQL when the waiting task is cancelled."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")

# For each statement that this thread has under way for a task, the function that stops it.
interrupters: ContextVar[list[Callable[[], None]]] = ContextVar("interrupters")


async def in_thread(function: Callable[[], T]) -> T:
    under_way: list[Callable[[], None]] = []

    def run() -> T:
        interrupters.set(under_way)
        return function()

    running = asyncio.get_running_loop().run_in_executor(None, copy_context().run, run)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        # An interrupt reaches only a statement that has begun, hence the repeats.
        while not running.done():
            for interrupt in under_way.copy():
                interrupt()
            await asyncio.wait([running], timeout=0.02)
        running.exception()  # marks the interruption as seen
        raise
