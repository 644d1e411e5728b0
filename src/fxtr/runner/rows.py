"""An array while it is being computed: its keys come first, then its values in any order."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.schema import ArrayType
from fxtr.experiment.addresses import Key, key_texts
from fxtr.runner.agenda import Agenda
from fxtr.runner.cells import Keep, array_cell, decode_all, encode, rekey, rows_cell

Action = Callable[[], object]


class Keys:
    """Sorted keys. Nodes that have the same ones share the object, and the work done on it."""

    __slots__ = ("_texts", "tuples")

    def __init__(self, tuples: list[Key]) -> None:
        self.tuples = tuples
        self._texts: list[bytes] | None = None

    @property
    def texts(self) -> list[bytes]:
        if self._texts is None:
            self._texts = key_texts(self.tuples)
        return self._texts


ONE_KEY = Keys([()])
_ABSENT = b""  # no cell is empty


class Rows:
    __slots__ = (
        "_array",
        "_cells",
        "_keys",
        "_missing",
        "_on_done",
        "_on_keys",
        "_on_rows",
        "agenda",
        "done",
        "keyed",
        "type",
    )

    def __init__(self, agenda: Agenda, type: ArrayType) -> None:
        self.agenda = agenda
        self.type = type
        self.keyed = self.done = False
        self._array: Array[Any] | None = None
        self._keys: Keys | None = None
        self._cells: list[bytes] | None = None
        self._missing = 0
        self._on_keys: list[Action] = []
        self._on_rows: list[Callable[[Sequence[int]], object]] = []
        self._on_done: list[Action] = []

    # An array that is only ever passed whole is never taken apart into keys and cells.

    @property
    def keys(self) -> Keys:
        if self._keys is None:
            assert self._array is not None
            self._keys = Keys(self._array.plain_keys()) if self.type.dims else ONE_KEY
        return self._keys

    @property
    def cells(self) -> list[bytes]:
        """One for each key; empty where the value is yet to come."""
        if self._cells is None:
            assert self._array is not None
            self._cells = list(map(encode, self._array.plain_values()))
        return self._cells

    def array(self) -> Array[Any]:
        """The rows that have arrived so far."""
        if not self.done:
            return self.take(self.present())
        if self._array is None:
            self._array = Array.from_plain(self.type, self.keys.tuples, decode_all(self.cells))
        return self._array

    def take(self, rows: Sequence[int]) -> Array[Any]:
        keys, cells = self.keys.tuples, self.cells
        values = decode_all([cells[row] for row in rows])
        return Array.from_plain(self.type, [keys[row] for row in rows], values)

    def whole_cell(self, keep: Keep) -> bytes:
        if self._array is not None:
            return array_cell(self._array, keep)
        if not self.type.dims:
            return self.cells[0]
        return rows_cell(self.type, self.keys.tuples, self.cells, keep)

    def present(self) -> Sequence[int]:
        if self.done:
            return range(len(self.cells))
        return [row for row, cell in enumerate(self.cells) if cell]

    def set_keys(self, keys: Keys) -> None:
        self._keys = keys
        self._missing = len(keys.tuples)
        self._cells = [_ABSENT] * self._missing
        self._announce_keys()
        if not self._missing:
            self._announce_done()

    def fill(self, rows: Sequence[int], cells: Iterable[bytes]) -> None:
        if not rows:
            return
        own = cast("list[bytes]", self._cells)
        for row, cell in zip(rows, cells, strict=True):
            own[row] = cell
        for listener in self._on_rows:
            self.agenda.defer(listener, rows)
        self._missing -= len(rows)
        if not self._missing:
            self._announce_done()

    def set_array(self, array: Array[Any]) -> "Rows":
        """Give keys and values at once."""
        self._array = array
        self._announce_keys()
        self._announce_done()
        return self

    def when_keyed(self, action: Action) -> None:
        if self.keyed:
            self.agenda.defer(action)
        else:
            self._on_keys.append(action)

    def when_done(self, action: Action) -> None:
        if self.done:
            self.agenda.defer(action)
        else:
            self._on_done.append(action)

    def as_they_come(self, listener: Callable[[Sequence[int]], object]) -> None:
        """Tell `listener` of each row once. The keys must be known."""
        if present := self.present():
            self.agenda.defer(listener, present)
        if not self.done:
            self._on_rows.append(listener)

    def _announce_keys(self) -> None:
        self.keyed = True
        for action in self._on_keys:
            self.agenda.defer(action)
        self._on_keys.clear()

    def _announce_done(self) -> None:
        self.done = True
        for action in self._on_done:
            self.agenda.defer(action)
        self._on_done.clear()
        self._on_rows.clear()


def after(waits: Sequence[Callable[[Action], None]], action: Action) -> None:
    """Run `action` when each of `waits`, such as `rows.when_done`, has called back."""
    left = len(waits)

    def count_down() -> None:
        nonlocal left
        left -= 1
        if not left:
            action()

    for wait in waits:
        wait(count_down)
    if not waits:
        action()


class Router:
    """Copies rows to other arrays as they come. Each row goes to one place at most."""

    def __init__(self, source: Rows) -> None:
        self._source = source
        self._targets: dict[int, tuple[Rows, int]] = {}
        if not source.done:
            source.as_they_come(self._deliver)

    def route(self, rows: Sequence[int], target: Rows, offset: int = 0) -> None:
        cells = self._source.cells
        places, present = [], []
        for place, row in enumerate(rows, offset):
            if cells[row]:
                places.append(place)
                present.append(cells[row])
            else:
                self._targets[row] = (target, place)
        target.fill(places, present)

    def _deliver(self, rows: Sequence[int]) -> None:
        cells = self._source.cells
        parcels: dict[Rows, dict[int, bytes]] = {}
        for row in rows:
            if row in self._targets:
                target, place = self._targets.pop(row)
                parcels.setdefault(target, {})[place] = cells[row]
        for target, parcel in parcels.items():
            target.fill(list(parcel), parcel.values())


def conformed(source: Rows, type: ArrayType) -> Rows:
    """The same rows under a type that they fit."""
    if source.type == type:
        return source
    result = Rows(source.agenda, type)

    def connect() -> None:
        keys = source.keys.tuples
        keys, rows = rekey(keys, range(len(keys)), source.type.names, type.names)
        result.set_keys(Keys(keys))
        Router(source).route(rows, result)

    source.when_keyed(connect)
    return result


class Stacker:
    """Builds an array from a part for each of its leading keys."""

    def __init__(self, result: Rows, leading: Keys, part_type: ArrayType) -> None:
        self._result = result
        self._leading = leading
        self._part_type = part_type
        self._parts: dict[int, Rows] = {}
        if not part_type.dims or not leading.tuples:
            result.set_keys(leading)

    def attach(self, index: int, part: Rows) -> None:
        part = conformed(part, self._part_type)
        if not self._part_type.dims:
            part.when_done(lambda: self._result.fill((index,), part.cells))
        elif self._leading is ONE_KEY and part.done:
            self._result.set_array(part.array())
        else:
            part.when_keyed(lambda: self._collect(index, part))

    def _collect(self, index: int, part: Rows) -> None:
        self._parts[index] = part
        if len(self._parts) < len(self._leading.tuples):
            return
        parts = [self._parts.pop(index) for index in range(len(self._parts))]
        pairs = zip(self._leading.tuples, parts, strict=True)
        self._result.set_keys(
            Keys([lead + key for lead, each in pairs for key in each.keys.tuples])
        )
        offset = 0
        for each in parts:
            Router(each).route(range(len(each.cells)), self._result, offset)
            offset += len(each.cells)
