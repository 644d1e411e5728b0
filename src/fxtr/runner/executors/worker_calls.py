"""A step's context in a worker. All that it is told goes straight to the launcher.

So logs and usage survive a crash, and the budget sees spending as it happens.
"""

import asyncio
import pickle
import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import UNSAVED, content_id, referenced_ids
from fxtr.experiment.addresses import Address
from fxtr.experiment.steps import StepContext
from fxtr.experiment.storage import Objects
from fxtr.runner.calls import MAX_LOG_LINES, check_usage
from fxtr.runner.failures import storable

if TYPE_CHECKING:
    from fxtr.runner.executors.worker import Worker

E = TypeVar("E")


class WorkerObjects(Objects):
    def __init__(self, worker: "Worker") -> None:
        self.held: dict[bytes, bytes] = {}
        self._worker = worker
        self._sent: set[bytes] = set()

    def put(self, data: bytes) -> bytes:
        self.send_named_in([data])
        self._worker.port.post(("object", data), False)
        return content_id(data)

    def get_many(self, ids: Collection[bytes]) -> dict[bytes, bytes]:
        found = {raw: data for raw in ids if (data := self.held.get(raw) or UNSAVED.get(raw))}
        missing = [raw for raw in ids if raw not in found]
        return found | self._worker.fetch_entities(missing) if missing else found

    def send_named_in(self, values: Iterable[object]) -> None:
        """Send what `fxtr.ref` has named in this process, if any of the encoded values does."""
        unread = [value for value in values if isinstance(value, bytes)] if UNSAVED else []
        while unread:
            for raw in referenced_ids(unread.pop()):
                if raw in UNSAVED and raw not in self._sent:
                    self._worker.port.post(("object", UNSAVED[raw]), False)
                    self._sent.add(raw)
                    unread.append(UNSAVED[raw])


class WorkerCall(StepContext):
    _lines = 0
    _waits = 0  # how many are under way
    _waiting_since = 0.0

    def __init__(
        self, worker: "Worker", errand: int, position: int, site: str, key: bytes, has_budget: bool
    ) -> None:
        self.position = position
        self._worker = worker
        self._errand = errand
        self._site = site
        self._key = key
        self._has_budget = has_budget
        self._started = perf_counter()

    @property
    def seconds(self) -> float:
        return (self._waiting_since if self._waits else perf_counter()) - self._started

    @property
    def objects(self) -> Objects:
        return self._worker.objects

    @property
    def cache_address(self) -> str:
        return str(Address(self._site, self._key))

    def _note(self, name: str, *arguments: object, urgent: bool = False) -> None:
        self._worker.port.post((name, self._errand, self.position, *arguments), urgent)

    def log(self, text: str) -> None:
        self._lines += 1
        if self._lines <= MAX_LOG_LINES + 1:
            self._note("log", storable(str(text)))

    def attach(self, entity: E) -> BoundID[E]:
        reference = self.objects.store(entity)
        self._note("attach", reference.raw)
        return reference

    def record_usage(
        self,
        model: str,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cost: float | None = None,
    ) -> None:
        usage = check_usage(input_tokens, output_tokens, cost)
        self._note("usage", storable(model), usage, urgent=self._has_budget)

    def check_budget(self, model: str, *, priced: bool) -> None:
        if self._has_budget:
            _unwrap(self._worker.ask("budget", storable(model), bool(priced))[1].result())

    @asynccontextmanager
    async def waiting(self, reason: str) -> AsyncIterator[None]:
        if threading.current_thread() is not self._worker.loop_thread:
            yield  # a thread is not freed by waiting, so it keeps its slot
            return
        number, has_slot = self._worker.ask("wait", self._errand, storable(reason))
        if not self._waits:
            self._waiting_since = perf_counter()
        self._waits += 1
        try:
            yield
        finally:
            self._worker.port.post(("proceed", number), True)
            try:
                await asyncio.wrap_future(has_slot)
            finally:
                self._waits -= 1
                if not self._waits:
                    self._started += perf_counter() - self._waiting_since

    async def in_launcher(self, function: Callable[..., Any], *arguments: Any) -> Any:
        number, answer = self._worker.ask("call", pickle.dumps((function, *arguments)))
        try:
            return _unwrap(await asyncio.wrap_future(answer))
        finally:
            if not answer.done():
                self._worker.port.post(("withdraw", number), True)


def _unwrap(answer: bytes) -> Any:
    value, error = pickle.loads(answer)
    if error is not None:
        raise error
    return value
