"""The embedded store: one SQLite file."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import apsw

from fxtr.store.database import Database, Row, Session, StoreError

T = TypeVar("T")

_BUSY_SECONDS = 600
_MOUNTS = Path("/proc/self/mounts")
_NETWORK_FILE_SYSTEM = re.compile(
    r"nfs|cifs|smb|afs|9p|ceph|lustre|gpfs|beegfs|glusterfs|wekafs|panfs|virtiofs|fuse\."
)


class _SQLiteSession(Session):
    def __init__(self, connection: apsw.Connection) -> None:
        self.connection = connection

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self.connection.execute(sql, parameters).fetchall()


class SQLite(Database):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.description = str(path)
        self.column_types = {
            "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
            "blob": "BLOB",
            "float": "REAL",
        }
        # A write-ahead log needs memory shared by all writers, which two hosts do not have.
        self._journal_mode = "delete" if is_on_network(path) else "wal"
        self._idle: list[_SQLiteSession] = []

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with self._session() as session:
            return session.execute(sql, parameters)

    def write(self, work: Callable[[Session], T]) -> T:
        with self._session() as session:
            session.execute("BEGIN IMMEDIATE")
            try:
                result = work(session)
                session.execute("COMMIT")
            finally:
                if session.connection.in_transaction:
                    session.execute("ROLLBACK")
            return result

    def has_table(self, session: Session, name: str) -> bool:
        return bool(session.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]))

    def compact(self) -> None:
        self.execute("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().connection.close()

    @contextmanager
    def _session(self) -> Iterator[_SQLiteSession]:
        try:
            try:
                session = self._idle.pop()
            except IndexError:
                session = self._connect()
            try:
                yield session
            finally:
                self._idle.append(session)
        except apsw.Error as error:
            raise StoreError(f"The store {self.path} {_explain(error)}") from error

    def _connect(self) -> _SQLiteSession:
        connection = apsw.Connection(str(self.path))
        connection.set_busy_timeout(_BUSY_SECONDS * 1000)
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                connection.pragma("journal_mode", self._journal_mode)
                break
            except apsw.BusyError:  # changing the mode ignores the busy timeout
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        connection.pragma("synchronous", "full")
        return _SQLiteSession(connection)


def is_on_network(path: Path) -> bool:
    if path.drive.startswith("\\\\"):
        return True
    if not _MOUNTS.exists():
        return False
    real, kind, longest = path.resolve(), "", 0
    for line in _MOUNTS.read_text(errors="replace").splitlines():
        _, point, file_system, *_ = line.split()
        point = point.replace("\\040", " ")
        if len(point) >= longest and real.is_relative_to(point):
            kind, longest = file_system, len(point)
    return _NETWORK_FILE_SYSTEM.match(kind) is not None


def _explain(error: apsw.Error) -> str:
    if isinstance(error, apsw.FullError | apsw.IOError):
        return f"cannot be written ({error}): the disk may be full. Free some space, then resume."
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return f"is damaged ({error}). Restore it from a backup, or move it away to start afresh."
    if isinstance(error, apsw.CantOpenError | apsw.ReadOnlyError | apsw.PermissionsError):
        return f"cannot be opened ({error}). Check the permissions of its folder."
    if isinstance(error, apsw.BusyError):
        return f"stayed locked for {_BUSY_SECONDS} s. Close the program that is holding it."
    return f"failed: {error}"
