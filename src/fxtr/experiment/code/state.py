"""What steps change as they run, and how it stood before they did.

A counter or memo must not make a second job miss the cache, yet an edit to what it starts from
is a change. So such state counts by its first value: empty if it was empty when a step was
defined, else the value that it had when the process first identified a step.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FunctionType
from typing import Any
from weakref import WeakSet

from fxtr.experiment.code.libraries import is_resource
from fxtr.experiment.code.passive import ABSENT, class_body, is_a, is_exactly, layers

CONTAINERS = (dict, list, set, deque)


@dataclass
class _Start:
    holder: object  # Held so that its id stays its own.
    value: Any
    writers: WeakSet[FunctionType]


_WHOLE = object()
_starts: dict[tuple[int, object], _Start] = {}
_blanks: dict[tuple[int, object], tuple[object, object]] = {}


def note_blanks(variables: Iterable[tuple[object, str, Any]]) -> None:
    """Remember which variables, each a holder, name and value, are now None, zero or empty."""
    for holder, name, value in variables:
        _blanks.pop((id(holder), name), None)
        if value is None or (is_exactly(value, int, float) and value == 0):
            _blanks[id(holder), name] = holder, value
        elif any(is_a(value, kind) and not kind.__len__(value) for kind in CONTAINERS):
            _blanks[id(value), _WHOLE] = value, None


def was_empty(container: object) -> bool:
    return (id(container), _WHOLE) in _blanks


class State:
    """The variables, entries and objects that today's steps write to."""

    def __init__(self) -> None:
        self._slots: dict[int, dict[object, Any]] = {}
        self._objects: dict[int, Any] = {}

    def add_slot(
        self, holder: object, key: object, value: object, writer: FunctionType, *, tally: bool
    ) -> None:
        """Note that `writer` assigns one variable, attribute or entry, which now has `value`.

        A tally is only added to. It counts as it began, as does a variable for a lazy client.
        """
        start = _starts.get((id(holder), key))
        # When all its writers are gone, the module or cell has been run again.
        if start is None or not any(map(is_current, start.writers)):
            if tally and was_empty(holder):
                value = ABSENT
            elif (id(holder), key) in _blanks and (tally or is_resource(value)):
                value = _blanks[id(holder), key][1]
            start = _starts[id(holder), key] = _Start(holder, value, WeakSet())
        start.writers.add(writer)
        self._slots.setdefault(id(holder), {})[key] = start.value

    def add_object(self, value: object, snapshot: Callable[[], object]) -> None:
        """Note that an object changes in place. `snapshot` is called the first time only."""
        if (id(value), _WHOLE) not in _starts:
            _starts[id(value), _WHOLE] = _Start(value, snapshot(), WeakSet())
        self._objects[id(value)] = _starts[id(value), _WHOLE].value

    def snapshot(self, value: object) -> Any:
        """The first snapshot of an object that changes in place, else None."""
        return self._objects.get(id(value))

    def get(self, holder: object, key: object, now: Any) -> Any:
        """The value that a variable, attribute or entry counts by."""
        return self._slots.get(id(holder), {}).get(key, now)

    def entries(self, holder: object, now: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        """A holder's keys and values, with the ones that steps assign as they first were."""
        if not (first := self._slots.get(id(holder))):
            return list(now)
        remaining = dict(first)
        pairs = [(k, remaining.pop(k, v) if is_exactly(k, str, int) else v) for k, v in now]
        return [(key, value) for key, value in [*pairs, *remaining.items()] if value is not ABSENT]


def is_current(function: FunctionType) -> bool:
    """Whether a function has not been replaced by a newer definition of its name."""
    name, *members = function.__code__.co_qualname.split(".")
    named = function.__globals__.get(name, ABSENT)
    for member in members:
        named = class_body(named).get(member, ABSENT) if is_a(named, type) else ABSENT
    functions = [layer for layer in layers(named) if type(layer) is FunctionType]
    return not functions or function in functions
