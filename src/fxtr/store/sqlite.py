"""The embedded store: one SQLite file."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import apsw

from fxtr.store.database import BUSY_SECONDS, Database, Row, Session, StoreError
from fxtr.store.drives import Drive, HostLease, drive_of

T = TypeVar("T")

_PAGE_BYTES = 16384  # holds a few transcripts, which in smaller pages take several writes each
_LOG_PAGES = 400  # copying a longer log into the file would hold commits up
_TURN_SECONDS = 0.01
_QUIET_TRIES = 500

log = logging.getLogger("fxtr")


class _SQLiteSession(Session):
    def __init__(self, connection: apsw.Connection, lease: HostLease | None) -> None:
        self.connection = connection
        self._lease = lease

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        if self._lease is not None:
            self._lease.renew()
        return self.connection.execute(sql, parameters).fetchall()


class SQLite(Database):
    now = "unixepoch('subsec')"
    up_since = "0"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.description = str(path)
        self.column_types = {
            "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
            "blob": "BLOB",
            "float": "REAL",
        }
        drive = drive_of(path)
        self._on_network = drive is not Drive.LOCAL
        self._read_only = path.exists() and not all(
            os.access(each, os.W_OK) for each in (path, path.parent)
        )
        needs_lease = drive is Drive.NETWORK_WITHOUT_LOCKS and not self._read_only
        self._lease = HostLease(path.with_name("hosts")) if needs_lease else None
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
                    session.connection.execute("ROLLBACK")
            return result

    def has_table(self, session: Session, name: str) -> bool:
        return bool(session.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]))

    def compact(self) -> None:
        self.execute("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().connection.close()
        if self._lease is not None:
            self._lease.release()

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
                if self._read_only or self._lease:  # it would not notice what others then write
                    session.connection.close()
                else:
                    self._idle.append(session)
        except apsw.Error as error:
            raise StoreError(f"The store {self.path} {_explain(error)}") from error

    def _connect(self) -> _SQLiteSession:
        if self._lease is not None:
            self._lease.renew()
        connection = self._open_to_read() if self._read_only else apsw.Connection(str(self.path))
        connection.set_busy_handler(self._wait_for_turn)
        if not self._read_only:
            connection.pragma("page_size", _PAGE_BYTES)  # it takes effect in a new store only
            connection.pragma("wal_autocheckpoint", _LOG_PAGES)
            self._choose_journal(connection)
            connection.pragma("synchronous", "extra")
        return _SQLiteSession(connection, self._lease)

    def _wait_for_turn(self, tries: int) -> bool:
        """Whether to try again. SQLite's own waiting would be silent, and deaf to Ctrl-C."""
        if tries == _QUIET_TRIES:
            log.warning(f"Waiting for another process, which is writing to {self.path}.")
        time.sleep(min(_TURN_SECONDS, 0.001 * (tries + 1)))
        return tries * _TURN_SECONDS < BUSY_SECONDS

    def _open_to_read(self) -> apsw.Connection:
        # With no writer at work there is no log, and an ordinary reader would have to make one.
        at_rest = not any(Path(f"{self.path}-{log}").exists() for log in ("wal", "journal"))
        uri = f"{self.path.absolute().as_uri()}?immutable={at_rest:d}"
        return apsw.Connection(uri, flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)

    def _choose_journal(self, connection: apsw.Connection) -> None:
        """A write-ahead log needs memory shared by all writers, which two hosts do not have.

        A store that has given it up never goes back: to its file server, the drive looks local.
        """
        tries = count()
        while self._on_network or not connection.pragma("page_count"):
            try:
                connection.pragma("journal_mode", "delete" if self._on_network else "wal")
                return
            except apsw.BusyError:  # changing the mode ignores the busy handler
                if not self._wait_for_turn(next(tries)):
                    raise


def _explain(error: apsw.Error) -> str:
    if isinstance(error, apsw.FullError | apsw.IOError):
        return f"cannot be written ({error}): the disk may be full. Free some space, then resume."
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return f"is damaged ({error}). Restore it from a backup, or move it away to start afresh."
    if isinstance(error, apsw.ReadOnlyError):
        return "is read-only. Copy the project to a folder that you can write to."
    if isinstance(error, apsw.CantOpenError | apsw.PermissionsError):
        return f"cannot be opened ({error}). Check the permissions of its folder."
    if isinstance(error, apsw.BusyError):
        return f"stayed locked for {BUSY_SECONDS} s. Close the program that is holding it."
    return f"failed: {error}"
