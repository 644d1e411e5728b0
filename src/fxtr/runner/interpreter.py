"""Interpreter settings that a running job needs, put back when the last job ends."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# A commit gives up the interpreter lock some twenty times. Beside a step that computes in Python,
# each would cost the default 5 ms, and results would stay unsaved for too long.
_SWITCH_SECONDS = 0.0005
# Keys and calls are millions of small containers, which the collector would scan again and again.
_YOUNG_OBJECTS = 20_000
# Connections and threads that wait each keep files open, and macOS allows only 256 by default.
_OPEN_FILES = 10_240

_lock = threading.Lock()
_saved: list[tuple[float, tuple[int, int, int]]] = []


@contextmanager
def tuned_interpreter() -> Iterator[None]:
    _allow_open_files()
    with _lock:
        interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
        _saved.append((interval, thresholds))
        sys.setswitchinterval(min(interval, _SWITCH_SECONDS))
        gc.set_threshold(thresholds[0] and max(thresholds[0], _YOUNG_OBJECTS))
    try:
        yield
    finally:
        with _lock:
            interval, thresholds = _saved.pop()
            sys.setswitchinterval(interval)
            gc.set_threshold(*thresholds)


def _allow_open_files() -> None:
    """This one is not put back, since threads and connections may outlast the job."""
    with suppress(ImportError, ValueError):  # Windows has no such limit
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:  # no limit is -1 on Linux
            wanted = hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
