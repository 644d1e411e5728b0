"""Interpreter settings that a running job needs, put back when the last job ends."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A commit gives up the interpreter lock some twenty times. Beside a step that computes in Python,
# each would cost the default 5 ms, and results would stay unsaved for too long.
_SWITCH_SECONDS = 0.0005
# Keys and calls are millions of small containers, which the collector would scan again and again.
_YOUNG_OBJECTS = 20_000

_lock = threading.Lock()
_saved: list[tuple[float, tuple[int, int, int]]] = []


@contextmanager
def tuned_interpreter() -> Iterator[None]:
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
