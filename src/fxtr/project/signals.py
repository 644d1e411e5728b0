"""Ctrl-C and SIGTERM: the first stops jobs in good order, the second leaves at once."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

from fxtr.runner.job_run import JobRun
from fxtr.runner.journal import COMMIT_SECONDS

RUNS: WeakSet[JobRun] = WeakSet()
_received: list[int] = []
_earlier_handlers: dict[int, object] = {}
_watchers = 0


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Hold signals back until the jobs have stopped, then end the program as they would have."""
    global _watchers
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    if not _watchers:
        _received.clear()
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                _earlier_handlers[number] = signal.signal(number, _handle)
    _watchers += 1
    try:
        yield
    finally:
        _watchers -= 1
        while _earlier_handlers and not _watchers:
            signal.signal(*_earlier_handlers.popitem())  # type: ignore[arg-type]
        if _received:
            raise (
                KeyboardInterrupt if _is_interactive() else SystemExit(128 + _received[0])
            ) from None


def watch(run: JobRun) -> None:
    RUNS.add(run)
    if _received and _watchers:  # the signal came while the job was being submitted
        run.interrupt("It was interrupted.")


def _handle(number: int, _: object) -> None:
    _received.append(number)
    if len(_received) > 1 and not _is_interactive():
        time.sleep(4 * COMMIT_SECONDS)  # for the journal to save the calls that have ended
        os._exit(128 + number)
    for run in list(RUNS):
        run.interrupt("It was interrupted.", at_once=len(_received) > 1)


def _is_interactive() -> bool:
    """In a notebook or at a prompt, an interrupt must end the cell and not the process."""
    return _received[0] == signal.SIGINT and (hasattr(sys, "ps1") or "ipykernel" in sys.modules)
