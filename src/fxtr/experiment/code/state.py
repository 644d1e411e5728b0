"""What steps change as they run, and how it stood before they did.

A counter or memo must not make a second job miss the cache, yet an edit to what it starts from
is a change. So such state counts by its first value: empty if it was empty when a step was
defined, else the value that it had at the first job since anything but a job changed it.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import CellType, FunctionType
from typing import Any
from weakref import WeakSet

from fxtr.experiment.code.libraries import is_resource
from fxtr.experiment.code.passive import (
    ABSENT,
    attributes,
    cell_contents,
    class_body,
    functions_in,
    is_a,
    is_atom,
    is_exactly,
)

CONTAINERS = (dict, list, set, deque)


@dataclass
class _Start:
    holder: object  # Held so that its id stays its own.
    value: Any
    look: Callable[[], object]  # gives something that changes when the state does
    writers: WeakSet[FunctionType] = field(default_factory=WeakSet)
    left: tuple[object] | None = None  # how it looked when the last job ended

    def was_changed_since(self) -> bool:
        """Whether it is not as the last job left it. Asked as the next one starts."""
        left, self.left = self.left, None
        if left is None:
            return False
        before, now = left[0], self.look()
        return before is not now and not (
            is_atom(now) and type(before) is type(now) and before == now
        )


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

    def __init__(self, *, of_job: bool = False) -> None:
        self._of_job = of_job
        self._slots: dict[int, dict[object, Any]] = {}
        self._objects: dict[int, Any] = {}
        self._starts: dict[tuple[int, object], _Start] = {}

    def add_slot(self, holder: object, key: object, writer: FunctionType, *, tally: bool) -> None:
        """Note that `writer` assigns one variable, attribute or entry.

        A tally is only added to. It counts as it began, as does a variable for a lazy client.
        """
        place = id(holder), key
        start = _starts.get(place)
        # When all its writers are gone, the module or cell has been run again.
        if start is None or self._is_outdated(start) or not any(map(is_current, start.writers)):
            value = _held(holder, key)
            if tally and was_empty(holder):
                value = ABSENT
            elif place in _blanks and (tally or is_resource(value)):
                value = _blanks[place][1]
            start = _starts[place] = _Start(holder, value, lambda: _held(holder, key))
        start.writers.add(writer)
        self._starts[place] = start
        self._slots.setdefault(id(holder), {})[key] = start.value

    def add_object(
        self, value: object, snapshot: Callable[[], object], digest: Callable[[], str]
    ) -> None:
        """Note that an object changes in place. `snapshot` is called when it has a new start."""
        if id(value) not in self._objects:
            place = id(value), _WHOLE
            if place not in _starts or self._is_outdated(_starts[place]):
                _starts[place] = _Start(value, snapshot(), digest)
            self._starts[place] = _starts[place]
            self._objects[id(value)] = _starts[place].value

    def add_filled(self, container: object, when_empty: object) -> None:
        """Note that steps fill a container which began empty, such as a log or a memo."""
        self._objects[id(container)] = when_empty

    def leave(self) -> None:
        """Note how all of it stands, since a change from here on is not the work of a step."""
        for start in self._starts.values():
            start.left = (start.look(),)

    def _is_outdated(self, start: _Start) -> bool:
        return self._of_job and start.was_changed_since()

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


def _held(holder: Any, key: object) -> Any:
    if type(holder) is CellType:
        return cell_contents(holder)
    if is_a(holder, dict) and dict.__contains__(holder, key):
        return dict.get(holder, key)
    return (class_body(holder) if is_a(holder, type) else attributes(holder)).get(str(key), ABSENT)


def is_current(function: FunctionType) -> bool:
    """Whether a function has not been replaced by a newer definition of its name."""
    name, *members = function.__code__.co_qualname.split(".")
    named = function.__globals__.get(name, ABSENT)
    for member in members:
        named = class_body(named).get(member, ABSENT) if is_a(named, type) else ABSENT
    functions = functions_in(named)
    return not functions or function in functions
