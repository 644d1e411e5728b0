"""The runner's turns on the event loop."""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class Agenda:
    """Gathers all that happens between two turns, so that it is handled in bulk.

    Consequences are queued rather than called, so a chain of any length needs no recursion.
    """

    def __init__(self, turn: Callable[[], None]) -> None:
        self.loop = asyncio.get_running_loop()
        self.context = contextvars.copy_context()  # so that no call sees what another has set
        self.events = 0  # turns asked for and turns taken: while it stands still, nothing happens
        self._thread = threading.get_ident()
        self._turn = turn
        self._woken = False
        self._queue: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()

    def defer(self, action: Callable[..., object], *arguments: Any) -> None:
        self._queue.append((action, arguments))
        if not self._woken:
            self.wake()

    def drain(self) -> None:
        queue = self._queue
        while queue:
            action, arguments = queue.popleft()
            action(*arguments)

    def wake(self) -> None:
        """Ask for a turn, from any thread."""
        if self._woken:
            return
        self._woken = True
        self.events += 1
        soon = self.loop.call_soon if self.is_own_thread() else self.loop.call_soon_threadsafe
        with suppress(RuntimeError):  # the loop has closed: the job is over
            soon(self._take_turn, context=self.context)

    def is_own_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def _take_turn(self) -> None:
        self._woken = False
        self.events += 1
        self._turn()
