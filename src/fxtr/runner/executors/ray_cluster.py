"""Workers as Ray actors. Ray finds them room, moves large data, and notices when a node dies."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from fxtr.runner.executors.hosts import Link, Lose, Message, Receive, Survey, round_seconds
from fxtr.runner.executors.worker import Worker

T = TypeVar("T")

AUTOSCALER_SECONDS = 600.0  # how long a cluster is given to add a node that a step needs
_OBJECT_STORE_BYTES = 100_000  # smaller data goes inside messages, as in Ray's own calls
_OPTION_NAMES = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}

_is_own_cluster = False


@cache
def _chores() -> SimpleQueue[Callable[[], None]]:
    """For one thread that never ends: a local Ray dies with the thread that started it."""
    chores = SimpleQueue[Callable[[], None]]()

    def serve() -> None:
        while True:
            chores.get()()

    threading.Thread(target=serve, name="fxtr-ray", daemon=True).start()
    return chores


async def _off_the_loop(work: Callable[[], T]) -> T:
    future = Future[T]()

    def chore() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    _chores().put(chore)
    return await asyncio.wrap_future(future)


def _nodes() -> list[dict[str, float]]:
    """Each live node's resources, after connecting if the program has not done so."""
    global _is_own_cluster
    # Ray would print a warning for each actor that waits for room. Progress shows real waits.
    os.environ.setdefault("RAY_SCHEDULER_EVENTS", "0")
    import ray

    if not ray.is_initialized():
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        address = os.environ.get("RAY_ADDRESS") or "local"
        _is_own_cluster = address == "local"
        options: dict[str, Any] = {"include_dashboard": False} if _is_own_cluster else {}
        ray.init(address, logging_level=logging.ERROR, **options)
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


class RayHost:
    def __init__(self, resources: Mapping[str, float]) -> None:
        self._resources = resources
        self._links: set[_RayLink] = set()

    async def survey(self) -> Survey:
        nodes, wanted = await _off_the_loop(_nodes), self._resources.items()
        # The margin is for fractions such as 0.1, which divide 1 a little under ten times.
        fitting = sum(
            int(min(node.get(name, 0) / amount for name, amount in wanted) + 1e-6) for node in nodes
        )
        # Actors that wait for room are what tells an autoscaler to add nodes.
        size = fitting if _is_own_cluster else fitting + fitting // 4 + 1
        if fitting:
            return Survey(size)
        most = {name: max((node.get(name, 0) for node in nodes), default=0) for name, _ in wanted}
        obstacle = (
            f"a Ray node with {_listed(self._resources)} (the most on any is {_listed(most)})"
        )
        return Survey(size, obstacle, 0.0 if _is_own_cluster else AUTOSCALER_SECONDS)

    def start(self, receive: Receive, lose: Lose) -> Link:
        custom = {name: n for name, n in self._resources.items() if name not in _OPTION_NAMES}
        options = {option: self._resources.get(name, 0) for name, option in _OPTION_NAMES.items()}
        actor = _actor_class().options(**options, resources=custom).remote()
        return _RayLink(actor, receive, lose, self._links)

    def share(self, data: bytes) -> Any:
        import ray

        return data if len(data) < _OBJECT_STORE_BYTES else ray.put(data)


def _listed(resources: Mapping[str, float]) -> str:
    return ", ".join(f"{name}: {amount:g}" for name, amount in resources.items())


@cache
def _actor_class() -> Any:
    import ray

    # Not restarted in place: a new actor is told afresh what to run, and no message is replayed.
    options: dict[str, Any] = {"max_concurrency": 2, "scheduling_strategy": "SPREAD"}
    return ray.remote(**options)(FxtrWorker)


class _RayLink:
    """One `listen` is always outstanding, and its failure is how a death shows."""

    is_prompt = False

    def __init__(self, actor: Any, receive: Receive, lose: Lose, links: "set[_RayLink]") -> None:
        self._actor = actor
        self._receive = receive
        self._lose = lose
        self._loop = asyncio.get_running_loop()
        self._outbox: list[Message] = []
        self._sent = 0
        self._links = links  # the host's live ones
        links.add(self)
        self._listen()

    def _listen(self) -> None:
        linger = round_seconds(len(self._links))
        self._actor.listen.remote(linger).future().add_done_callback(self._hand_over)

    def _hand_over(self, reply: Future[list[Message]]) -> None:
        if reply.exception() is not None or reply.result() is not None:
            with suppress(RuntimeError):  # the loop has closed: the job is over
                self._loop.call_soon_threadsafe(self._handle, reply)

    def _handle(self, reply: Future[list[Message]]) -> None:
        if self not in self._links:
            return
        if (error := reply.exception()) is not None:
            self._lose(f"was lost. Ray says: {error}")
        else:
            self._listen()
            self._receive(reply.result())

    def send(self, message: Message) -> None:
        if not self._outbox:
            self._loop.call_soon(self._flush)
        self._outbox.append(message)

    def _flush(self) -> None:
        messages, self._outbox = self._outbox, []
        if self in self._links:
            self._actor.tell.remote(self._sent, messages).future().add_done_callback(
                self._hand_over
            )
            self._sent += 1

    def kill(self) -> None:
        import ray

        self._links.remove(self)
        ray.kill(self._actor)


class FxtrWorker:
    """The actor. It is its worker's port, and keeps messages until the launcher collects them."""

    def __init__(self) -> None:
        self._outbox: list[Message] = []
        self._is_urgent = False
        self._posted = threading.Condition()
        self._inbox: dict[int, list[Message]] = {}
        self._received = 0
        self._receiving = threading.Lock()
        self._worker = Worker(self)
        threading.Thread(target=self._worker.serve, name="fxtr-step", daemon=True).start()

    def tell(self, number: int, messages: list[Message]) -> None:
        """Calls to an actor with several threads may overtake each other, so they are numbered."""
        with self._receiving:
            self._inbox[number] = messages
            while self._received in self._inbox:
                for message in self._inbox.pop(self._received):
                    self._worker.receive(message)
                self._received += 1

    def listen(self, linger: float) -> list[Message]:
        """Waits for a message, and then up to `linger` seconds for an urgent one."""
        with self._posted:
            self._posted.wait_for(lambda: self._outbox)
            self._posted.wait_for(lambda: self._is_urgent, linger)
            messages, self._outbox, self._is_urgent = self._outbox, [], False
        return messages

    def post(self, message: Message, urgent: bool) -> None:
        with self._posted:
            self._outbox.append(message)
            self._is_urgent |= urgent
            if urgent or len(self._outbox) == 1:
                self._posted.notify()

    def fetch(self, handle: Any) -> bytes:
        import ray

        data: bytes = handle if isinstance(handle, bytes) else ray.get(handle)
        return data
