"""One queue for each model on each server, shared by every thread and event loop."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from fxtr.llm.allowances import Allowance, Cap
from fxtr.llm.errors import FatalModelError
from fxtr.llm.model import Model
from fxtr.llm.options import Options
from fxtr.llm.pace import Pace


@dataclass(frozen=True)
class Permit:
    """Leave to send one request. Its holder must report an outcome."""

    number: int
    tokens: int


@dataclass(frozen=True)
class Ended:
    """Answered, or failed for a reason that says nothing about limits."""

    tokens: int | None = None
    stated: Sequence[Allowance] = ()


@dataclass(frozen=True)
class Throttled:
    retry_after: float | None


@dataclass(frozen=True)
class Unused:
    pass


@dataclass(frozen=True)
class Fatal:
    message: str


Outcome = Ended | Throttled | Unused | Fatal


class Limiter:
    """Grants permits in turn, at the pace that the server and the user's caps allow."""

    def __init__(self) -> None:
        self._pace, self._requests, self._tokens = Pace(), Cap(), Cap()
        self._queue: deque[tuple[Future[Permit], int]] = deque()
        self._changed = threading.Condition()
        self._serving = False

    @property
    def limited(self) -> bool:
        """Whether waits come from a real limit, and so may be long."""
        with self._changed:
            is_capped = bool(self._requests.per_minute or self._tokens.per_minute)
            return is_capped or self._pace.is_limited(time.monotonic())

    def acquire(self, tokens: int, *, first: bool = False) -> Future[Permit]:
        """A permit for a request of about this size. Cancel the future to leave the queue.

        first: go ahead of the queue, having already been through it.
        """
        future: Future[Permit] = Future()
        with self._changed:
            (self._queue.appendleft if first else self._queue.append)((future, tokens))
            self._grant()
            if self._queue and not self._serving:
                # A thread, since any one waiter's event loop may be blocked or closed.
                threading.Thread(target=self._serve, name="fxtr-limiter", daemon=True).start()
                self._serving = True
        return future

    def is_withdrawn(self, permit: Permit) -> bool:
        """Whether the server's refusals have overtaken a permit since it was granted."""
        with self._changed:
            return self._pace.is_withdrawn(permit.number, time.monotonic())

    def report(self, permit: Permit, outcome: Outcome) -> None:
        with self._changed:
            now = time.monotonic()
            match outcome:
                case Ended(tokens, stated):
                    self._pace.ended(permit.number, now, stated)
                    if tokens is not None:
                        self._tokens.spend(tokens - permit.tokens, now)
                case Throttled(retry_after):
                    self._pace.refused(permit.number, now, retry_after)
                    self._tokens.spend(-permit.tokens, now)
                case Unused():
                    self._pace.unused(permit.number, now)
                    self._requests.spend(-1, now)
                    self._tokens.spend(-permit.tokens, now)
                case Fatal(message):
                    self._pace.ended(permit.number, now)
                    while self._queue:
                        future, _ = self._queue.popleft()
                        if future.set_running_or_notify_cancel():
                            future.set_exception(FatalModelError(message))
            self._changed.notify()

    def set_caps(self, options: Options) -> None:
        self._requests.per_minute = options.requests_per_minute
        self._tokens.per_minute = options.tokens_per_minute

    def _grant(self) -> float | None:
        """Grant what is due. Returns the seconds until the next is, if any waits."""
        while self._queue:
            future, tokens = self._queue[0]
            now = time.monotonic()
            delay = max(self._pace.delay(now), self._requests.delay(now), self._tokens.delay(now))
            if delay > 0 and not future.cancelled():
                return delay
            self._queue.popleft()
            if future.set_running_or_notify_cancel():
                self._requests.spend(1, now)
                self._tokens.spend(tokens, now)
                future.set_result(Permit(self._pace.send(now), tokens))
        return None

    def _serve(self) -> None:
        with self._changed:
            while (delay := self._grant()) is not None:
                self._changed.wait(delay)
            self._serving = False


_LIMITERS: dict[tuple[str | None, str], Limiter] = {}


def limiter_for(model: Model, options: Options) -> Limiter:
    key = (model.base_url, model.served_name)
    limiter = _LIMITERS.get(key) or _LIMITERS.setdefault(key, Limiter())
    limiter.set_caps(options)
    return limiter
