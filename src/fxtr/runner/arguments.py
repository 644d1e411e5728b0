"""What each call of a step receives from one input."""

from collections.abc import Sequence

from fxtr.entity_defns.schema import ArrayType
from fxtr.runner.alignment import Slices
from fxtr.runner.cells import (
    TOKEN_BYTES,
    Keep,
    array_cell,
    conform,
    digest_token,
    rekey,
    rows_cell,
)
from fxtr.runner.rows import Rows


class Argument:
    """A slice that many calls share is encoded and hashed once."""

    __slots__ = ("_cells", "_digests", "_lend", "_rows", "_slices", "_type")

    def __init__(self, rows: Rows, slices: Slices | None, type: ArrayType, lend: Keep) -> None:
        self._rows = rows
        self._slices = slices
        self._type = type
        self._lend = lend
        self._cells: dict[int, bytes] = {}
        self._digests: dict[bytes, bytes] = {}

    def cells(self, calls: Sequence[int]) -> list[bytes]:
        slices = self._slices
        if slices is None:
            return [self._cells.get(0) or self._whole()] * len(calls)
        indices = map(slices.of_call.__getitem__, calls)
        if slices.groups is None:
            return list(map(self._rows.cells.__getitem__, indices))
        groups = slices.groups
        return [self._cells.get(index) or self._slice(index, groups[index]) for index in indices]

    def tokens(self, calls: Sequence[int]) -> list[bytes]:
        cells = self.cells(calls)
        if self._slices is not None and isinstance(self._slices.of_call, range):
            return [cell if len(cell) <= TOKEN_BYTES else digest_token(cell) for cell in cells]
        return [cell if len(cell) <= TOKEN_BYTES else self._digest(cell) for cell in cells]

    def _digest(self, cell: bytes) -> bytes:
        return self._digests.get(cell) or self._digests.setdefault(cell, digest_token(cell))

    def _whole(self) -> bytes:
        if self._type.dims:
            cell = array_cell(conform(self._rows.array(), self._type), self._lend)
        else:
            cell = self._rows.cells[0]
        return self._cells.setdefault(0, cell)

    def _slice(self, index: int, rows: Sequence[int]) -> bytes:
        source = self._rows
        keys, rows = rekey(source.keys.tuples, rows, source.type.names, self._type.names)
        cells = list(map(source.cells.__getitem__, rows))
        return self._cells.setdefault(index, rows_cell(self._type, keys, cells, self._lend))
