"""The little that differs between SQL databases."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

T = TypeVar("T")
Row = tuple[Any, ...]

_MAX_PARAMETERS = 8000
_MAX_STATEMENT_BYTES = 1 << 27


class StoreError(Exception):
    """The store cannot be opened, read or written. The message says why and what to do."""


class Session(ABC):
    """Runs SQL, with `?` for parameters."""

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    def insert(self, into: str, rows: Sequence[Row], then: str = "") -> list[Row]:
        """Insert many rows with few statements: each one costs a wait for the interpreter lock."""
        found = []
        for chunk in _chunks(rows):
            values = ",".join([f"({marks(chunk[0])})"] * len(chunk))
            sql = f"INSERT INTO {into} VALUES {values} {then}"
            found += self.execute(sql, list(chain.from_iterable(chunk)))
        return found

    def for_each(self, sql: str, values: Iterable[Any], *before: Any) -> list[Row]:
        """Run a statement whose `IN ({})` stands for `values`, however many there are."""
        listed, found = list(values), []
        for start in range(0, len(listed), _MAX_PARAMETERS):
            chunk = listed[start : start + _MAX_PARAMETERS]
            found += self.execute(sql.format(marks(chunk)), [*before, *chunk])
        return found


class Database(Session):
    """A store's database, for any thread. `execute` runs one statement by itself."""

    description: str  # where it is, for messages; never a password
    column_types: dict[str, str]  # what the schema's {serial}, {blob} and {float} are called

    @abstractmethod
    def write(self, work: Callable[[Session], T]) -> T:
        """Run `work` in a durable transaction, with no other beside it. It may be run again."""

    @abstractmethod
    def has_table(self, session: Session, name: str) -> bool: ...

    @abstractmethod
    def compact(self) -> None:
        """Give back the space of deleted rows."""

    @abstractmethod
    def close(self) -> None:
        """Close idle connections. Using the database again opens new ones."""


def marks(values: Sequence[Any]) -> str:
    return ",".join("?" * len(values))


def _chunks(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    """Runs of rows that fit in a statement. A row's one large value comes last."""
    start = size = 0
    for end, row in enumerate(rows, 1):
        size += len(row[-1]) if isinstance(row[-1], bytes) else 0
        full = (end - start) * len(row) >= _MAX_PARAMETERS or size >= _MAX_STATEMENT_BYTES
        if full or end == len(rows):
            yield rows[start:end]
            start, size = end, 0
