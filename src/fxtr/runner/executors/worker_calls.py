"""A step's context in a worker. All that it is told goes straight to the launcher.

So logs and usage survive a crash, and the budget sees spending as it happens.
"""

import asyncio
import pickle
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from fxtr.core.entity_data import content_id
from fxtr.core.unsaved import UNSAVED
from fxtr.experiment.addresses import Address
from fxtr.experiment.steps import Step
from fxtr.experiment.storage import Objects
from fxtr.runner.contexts import CallContext
from fxtr.runner.conversion import Result
from fxtr.store.records import CallNotes, Failure

if TYPE_CHECKING:
    from fxtr.runner.executors.worker import Worker, WorkerErrand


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
        encoded = (value for value in values if isinstance(value, bytes))
        for raw, data in UNSAVED.named_in(encoded, known=self._sent).items():
            self._worker.port.post(("object", data), False)
            self._sent.add(raw)


class WorkerCall(CallContext):
    _lent_at: float | None = None

    def __init__(self, worker: "Worker", errand: "WorkerErrand", position: int, key: bytes) -> None:
        self.position = position
        self._worker = worker
        self._errand = errand
        self._key = key

    @property
    def step(self) -> Step:
        return self._errand.task.step

    @property
    def objects(self) -> Objects:
        return self._worker.objects

    @property
    def cache_address(self) -> str:
        return str(Address(self._errand.task.site, self._key))

    def begin(self) -> None:
        self._started = perf_counter()

    @property
    def _seconds(self) -> float:
        return (self._lent_at or perf_counter()) - self._started

    def finish(self, results: list[Result]) -> None:
        self._worker.objects.send_named_in(results)
        self._post("done", results, self._seconds, urgent=not self._errand.batches)

    def fail(self, failure: Failure, fatal: bool) -> None:
        self._post("failed", failure, self._seconds, fatal, urgent=not self._errand.batches)

    def add_notes(self, notes: CallNotes) -> None:
        is_spending = bool(notes.usage) and self._errand.task.has_budget
        self._post("notes", self.position, notes, urgent=is_spending)

    def ask_budget(self, model: str, priced: bool) -> None:
        if self._errand.task.has_budget:
            _unwrap(self._worker.ask("budget", str(model), priced)[1].result())

    def charge_budget(self, cost: float) -> None:
        self._worker.port.post(("charge", cost), True)

    def lend_slot(self, reason: str) -> None:
        self._lent_at = self._lent_at or perf_counter()
        self._post("park", self.position, reason, urgent=True)

    def reclaim_slot(self) -> Future[None]:
        def restart_clock(_: None) -> None:
            self._started, self._lent_at = perf_counter() - self._seconds, None

        return self._worker.ask("reclaim", self._errand.number, read=restart_clock)[1]

    def _post(self, name: str, *arguments: object, urgent: bool) -> None:
        self._worker.port.post((name, self._errand.number, *arguments), urgent)

    async def in_launcher(self, function: Callable[..., Any], *arguments: Any) -> Any:
        number, answer = self._worker.ask("call", pickle.dumps(partial(function, *arguments)))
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
