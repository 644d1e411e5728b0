"""What a place that runs workers has to provide: a way to start one and to exchange messages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

Message = tuple[Any, ...]  # the name of a handler at the other end, then its arguments
Receive = Callable[[list[Message]], None]
Lose = Callable[[str], None]  # takes the end of a sentence that begins "The worker"


class Port(Protocol):
    """A worker's way to the launcher. Used from any thread."""

    def post(self, message: Message, urgent: bool) -> None:
        """A message that is not urgent may wait a moment for company. Order is kept."""

    def fetch(self, handle: Any) -> bytes:
        """The data behind what the launcher's host shared."""


def round_seconds(workers: int) -> float:
    """How long a busy worker should go between exchanges with the launcher.

    It grows on a large cluster, so that there are at most about 500 exchanges a second.
    """
    return max(0.05, workers / 500)


class Link(Protocol):
    """The way to one worker."""

    is_prompt: bool  # whether all that the worker has posted arrives, even if it then dies

    def send(self, message: Message) -> None: ...
    def kill(self) -> None: ...


@dataclass(frozen=True)
class Survey:
    size: int  # how many workers to ask for at most
    obstacle: str | None = None  # what is being waited for, if none can start
    patience: float = 0.0  # how many seconds to wait for that


class Host(Protocol):
    """Somewhere to run workers. It calls back on the job's loop."""

    async def survey(self) -> Survey: ...
    def start(self, receive: Receive, lose: Lose) -> Link: ...
    def share(self, data: bytes) -> Any:
        """A handle that any worker's port can `fetch`."""
