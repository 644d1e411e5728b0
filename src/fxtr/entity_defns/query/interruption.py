"""Run a query off the event loop, and stop its SQL when the waiting task is cancelled."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class Work:
    """What a thread is doing for a task: the cursor that it has open, if any."""

    cursor: Any = None


current_work: ContextVar[Work | None] = ContextVar("current_work", default=None)


async def in_thread(function: Callable[[], T]) -> T:
    work = Work()

    def run() -> T:
        current_work.set(work)
        return function()

    running = asyncio.ensure_future(asyncio.to_thread(run))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        # An interrupt reaches only a statement that is under way, hence the repeats.
        while not running.done():
            if cursor := work.cursor:
                cursor.interrupt()
            await asyncio.wait([running], timeout=0.02)
        if not running.cancelled():
            running.exception()  # marks the interruption as seen
        raise
