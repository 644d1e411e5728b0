"""The columns of a table from outside, before they have a schema."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from fxtr.entity_defns.array.rows import RowLabel, row_number
from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.schema import ArrayType, Schema, infer_schema, to_plain


class Column(Protocol):
    def infer(self) -> Schema:
        """The schema that holds every cell without changing what it says."""
        ...

    def convert(self, schema: Schema) -> Any:
        """A list of checked plain values, or an Arrow array that has yet to be checked."""
        ...


@dataclass
class Table:
    columns: Mapping[str, Column]
    count: int
    label: RowLabel = row_number
    stored_type: ArrayType | None = None
    """The type of the array that the table was made from, if the table records it."""
    index: tuple[str, ...] = ()
    """The columns that hold the keys unless the user names others."""


class BadCell(Misfit):
    def __init__(self, position: int, problem: object) -> None:
        super().__init__(str(problem))
        self.position = position


def convert_each(convert: Callable[[Any], Any], cells: Iterable[Any]) -> list[Any]:
    values: list[Any] = []
    try:
        values.extend(map(convert, cells))  # On an error, those before it have been added.
    except Misfit as misfit:
        raise BadCell(len(values), misfit) from None
    return values


@dataclass
class ValueColumn:
    """Python values."""

    values: Sequence[Any]

    def infer(self) -> Schema:
        try:
            return infer_schema(self.values, loosely=True)
        except Misfit as misfit:
            raise BadCell(self._first_conflict(), misfit) from None

    def _first_conflict(self) -> int:
        """The first row that cannot share a schema with those before it."""
        fits, fails = 0, len(self.values)
        while fails - fits > 1:
            middle = min((fits + fails) // 2, 2 * fits + 1)
            try:
                infer_schema(self.values[:middle], loosely=True)
                fits = middle
            except Misfit:
                fails = middle
        return fits

    def convert(self, schema: Schema) -> list[Any]:
        return convert_each(to_plain(schema), self.values)
