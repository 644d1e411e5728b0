"""The little that differs between SQL databases."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

T = TypeVar("T")
Row = tuple[Any, ...]

BUSY_SECONDS = 600  # how long a write waits for its turn

_MAX_PARAMETERS = 8000
_MAX_STATEMENT_BYTES = 1 << 24
_READ_BYTES = 1 << 22


class StoreError(Exception):
    """The store cannot be opened, read or written. The message says why and what to do."""


class Session(ABC):
    """Runs SQL, with `?` for parameters."""

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    def insert(self, into: str, rows: Sequence[Row], then: str = "") -> list[Row]:
        """Insert many rows with few statements: each one costs a wait for the interpreter lock."""
        found = []
        for chunk in runs(rows, _share_of_statement, _MAX_STATEMENT_BYTES):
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

    def stream(self, table: str, column: str, ids: Iterable[Any]) -> Iterator[Row]:
        """The ID and one column of the rows that exist, in order, a few megabytes at a time."""
        where = f"FROM {table} WHERE id IN ({{}}) ORDER BY id"
        sizes = self.for_each(f"SELECT id, length({column}) {where}", sorted(ids))
        for group in runs(sizes, lambda row: row[1], _READ_BYTES):
            yield from self.for_each(f"SELECT id, {column} {where}", [id for id, _ in group])


class Database(Session):
    """A store's database, for any thread. `execute` runs one statement by itself."""

    description: str  # where it is, for messages; never a password
    column_types: dict[str, str]  # what the schema's {serial}, {blob} and {float} are called
    now: str  # SQL for the database's own clock, in seconds since 1970
    up_since: str  # SQL for when it last started, by that clock

    @abstractmethod
    def write(self, work: Callable[[Session], T]) -> T:
        """Run `work` in a durable transaction, with no other beside it.

        It may be run again, but only if nothing of the earlier run was committed.
        """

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


def runs(items: Iterable[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Consecutive items whose sizes add up to `limit` at most. A larger one goes alone."""
    run: list[T] = []
    total = 0
    for item in items:
        total += (own := size(item))
        if run and total > limit:
            yield run
            run, total = [], own
        run.append(item)
    if run:
        yield run


def _share_of_statement(row: Row) -> int:
    """In bytes, with parameters weighed so that neither limit is passed. Large values come last."""
    large = len(row[-1]) if isinstance(row[-1], bytes) else 0
    return large + len(row) * (_MAX_STATEMENT_BYTES // _MAX_PARAMETERS)
