"""The threads that run a job's `def` steps."""

import threading
from collections import deque
from collections.abc import Callable
from contextvars import Context
from queue import SimpleQueue


class Threads:
    """Daemon threads, unlike the standard pool's, so an endless call cannot block an exit.

    Threads wake one at a time, each rousing the next before it starts a call. Quick calls then
    pass through a few threads, while calls that block soon have one each.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._work: deque[Callable[[], None]] = deque()
        self._alarms: SimpleQueue[bool] = SimpleQueue()
        self._asleep: list[None] = []
        self._rousing = threading.Lock()  # held from when a thread is roused until it is awake
        self._is_closed = False

    def run(self, work: Callable[[], None]) -> None:
        self._work.append(work)
        self._rouse()

    def _rouse(self) -> None:
        if not self._rousing.acquire(False):
            return
        if self._asleep:
            self._asleep.pop()
            self._alarms.put(True)
        else:
            threading.Thread(target=self._serve, name="fxtr-step", daemon=True).start()

    def _serve(self) -> None:
        roused = True
        while roused:
            self._rousing.release()
            while self._work:
                try:
                    work = self._work.popleft()
                except IndexError:  # another thread was quicker
                    break
                if self._work:
                    self._rouse()
                self._context.copy().run(work)
            self._asleep.append(None)
            roused = not self._is_closed and self._alarms.get()

    def close(self) -> None:
        self._is_closed = True
        for _ in range(len(self._asleep)):
            self._alarms.put(False)
