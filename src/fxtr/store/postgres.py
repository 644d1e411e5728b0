"""The shared store: one schema of a PostgreSQL database."""

import hashlib
import logging
import os
import re
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from fxtr.store.database import BUSY_SECONDS, Database, Row, Session, StoreError
from fxtr.store.postgres_url import PostgresURL

T = TypeVar("T")

OUTAGE_SECONDS = 600.0
_RETRY_SECONDS = 0.25
_REMINDER_SECONDS = 30
_READERS = 4  # a server has few connections to give, and a job may have many threads
_SHORTEST_FREEZE_SECONDS = 5.0
_PREPARED_STATEMENTS = 32  # each may have thousands of parameters, and the server keeps it
_SLOWEST_BYTES_PER_SECOND = 250_000
_MAX_SCHEMA_BYTES = 63  # the server would cut a longer name short

# A host that vanishes is noticed in half a minute, rather than the system's two hours.
_CONNECTION_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "fxtr",
}
_PASSING_REFUSAL = re.compile("database system is|too many clients|connection slots")
_ADVICE = {
    "password": "Give the password in PGPASSWORD, in ~/.pgpass or as part of FXTR_DATABASE_URL.",
    'database ".*" does not exist': "Correct its name in the URL, or create it with createdb.",
    "permission denied|read-only|no schema has|relation .* does not exist": (
        "Ask for the right to read and write this schema, or choose another."
    ),
    "already exists": "Another program uses this schema. Choose another with fxtr init --schema.",
    "No space left": "Free some space on the server, then resume.",
    "lock timeout": "Another process kept it locked. Try again when that has ended.",
    "connection|resolve|translate": "Check the URL, and that the server is running.",
}

log = logging.getLogger("fxtr")


class _Unreachable(Exception):
    """The connection failed in a way that another may not."""


class _Unacknowledged(NamedTuple, Generic[T]):
    """A commit that was sent, and may or may not have happened."""

    receipt: tuple[str, int]
    result: T


class _Connection(Session):
    """Keeps no setting beyond a transaction, since a pooler may hand its session to others."""

    def __init__(self, link: psycopg.Connection[Row], freeze_seconds: float) -> None:
        self.link = link
        link.prepared_max = _PREPARED_STATEMENTS
        self.name = uuid.uuid4().hex
        self.commits = 0
        self._freeze_seconds = freeze_seconds

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        size = sum([len(each) if isinstance(each, bytes | str) else 8 for each in parameters])
        if size > _SLOWEST_BYTES_PER_SECOND:
            self.script(self.freeze_limit(size))
        # The server times a silent client only until a statement's first message is in. Preparing
        # the statement makes its data that message.
        return _rows(self.send(sql, parameters, prepare=True))

    def send(self, sql: str, parameters: Sequence[Any], prepare: bool) -> psycopg.Cursor[Row]:
        first, *rest = sql.split("?")
        numbered = first + "".join([f"${number}{text}" for number, text in enumerate(rest, 1)])
        return self.link.execute(numbered.encode(), parameters, prepare=prepare, binary=True)

    def script(self, statements: str) -> None:
        self.link.execute(statements.encode(), prepare=False)

    def freeze_limit(self, upload_bytes: int = 0) -> str:
        """SQL that has the server end this transaction if we stop sending or receiving."""
        limit = int(1000 * (self._freeze_seconds + upload_bytes / _SLOWEST_BYTES_PER_SECOND))
        return (
            f"SET LOCAL idle_in_transaction_session_timeout = {limit};"
            f" SET LOCAL tcp_user_timeout = {limit};"
            " SET LOCAL tcp_keepalives_idle = 5; SET LOCAL tcp_keepalives_interval = 5"
        )


class PostgreSQL(Database):
    """Waits out an outage once it has been connected, and applies each write exactly once."""

    now = "date_part('epoch', clock_timestamp())"
    up_since = "date_part('epoch', pg_postmaster_start_time())"

    def __init__(self, url: PostgresURL, schema: str, freeze_seconds: float) -> None:
        """A writer that is silent for `freeze_seconds` in a transaction loses its turn."""
        if not (schema.isprintable() and 0 < len(schema.encode()) <= _MAX_SCHEMA_BYTES):
            raise StoreError(f"A schema's name is 1 to {_MAX_SCHEMA_BYTES} printable bytes.")
        self.description = f"{url.public} (schema {schema})"
        self.column_types = {
            "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            "blob": "BYTEA",
            "float": "DOUBLE PRECISION",
        }
        self._url = url
        self._schema = schema
        self._quoted_schema = _quoted(schema)
        key = int.from_bytes(hashlib.sha256(f"fxtr {schema}".encode()).digest()[:7])
        self._take_turn = f"SELECT pg_advisory_xact_lock({key})"
        self._freeze_seconds = min(max(freeze_seconds, _SHORTEST_FREEZE_SECONDS), BUSY_SECONDS / 2)
        self._readers = threading.Semaphore(_READERS)
        self._writer = threading.Lock()
        self._idle: dict[int, list[_Connection]] = {}  # by process: a forked child needs its own
        self._has_connected = False
        self._down_since: float | None = None
        self._reminded = 0.0
        weakref.finalize(self, _close_idle, self._idle)

    def create_schema(self) -> None:
        """Make the schema and its receipts, if need be. `write` needs both."""

        def create(connection: _Connection) -> None:
            self._begin(connection)
            # Even IF NOT EXISTS needs the right to make schemas, which a user may lack.
            if not connection.execute("SELECT FROM pg_namespace WHERE nspname = ?", [self._schema]):
                connection.script(f"CREATE SCHEMA {self._quoted_schema}")
            connection.script(
                "CREATE TABLE IF NOT EXISTS fxtr_receipts (connection TEXT PRIMARY KEY,"
                " commits BIGINT NOT NULL, since TIMESTAMPTZ NOT NULL DEFAULT now()); COMMIT"
            )

        if not self.has_table(self, "fxtr_receipts"):
            self._persist(create)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        def read(connection: _Connection) -> list[Row]:
            with connection.link.pipeline():  # one transaction, in one round trip
                select_schema = "SELECT set_config('search_path', ?, true)"
                connection.send(select_schema, [self._quoted_schema], prepare=False)
                cursor = connection.send(sql, parameters, prepare=False)
            return _rows(cursor)

        with self._readers:
            return self._persist(read)

    def write(self, work: Callable[[Session], T]) -> T:
        sent: _Unacknowledged[T] | None = None

        def transact(connection: _Connection) -> T:
            nonlocal sent
            self._begin(connection)
            # With the lock in hand, the earlier transaction has ended one way or the other.
            if sent is not None and connection.execute(_FIND_RECEIPT, sent.receipt):
                connection.script("ROLLBACK")
                return sent.result
            result = work(connection)
            connection.commits += 1
            sent = _Unacknowledged((connection.name, connection.commits), result)
            connection.script(_COMMIT.format(*sent.receipt))
            return result

        with self._writer:
            return self._persist(transact)

    def has_table(self, session: Session, name: str) -> bool:
        sql = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = ?"
        return bool(session.execute(sql, [self._schema, name]))

    def compact(self) -> None:
        forget = "DELETE FROM fxtr_receipts WHERE since < now() - interval '7 days'"
        self.write(lambda session: session.execute(forget))
        tables = (f"{self._quoted_schema}.{name}" for name in ("objects", "batches", "records"))
        vacuum = f"VACUUM {', '.join(tables)}"
        self._persist(lambda connection: connection.script(vacuum))

    def close(self) -> None:
        _close_idle(self._idle)

    def _begin(self, connection: _Connection) -> None:
        connection.script(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = {self._quoted_schema};"
            f" SET LOCAL synchronous_commit = on; SET LOCAL lock_timeout = '{BUSY_SECONDS}s';"
            f" SET LOCAL statement_timeout = 0; {connection.freeze_limit()}; {self._take_turn}"
        )

    def _persist(self, action: Callable[[_Connection], T]) -> T:
        """Run `action` on one connection after another, until it ends or the outage is too long."""
        since = None
        while True:
            try:
                result = self._attempt(action)
            except _Unreachable as error:
                self.close()
                if since is None:  # perhaps only an idle connection had died: try again at once
                    since = self._down_since or time.monotonic()
                else:
                    self._wait_for_server(since, str(error))
            except psycopg.Error as error:
                raise StoreError(f"The store {self.description} {_explain(error)}") from None
            else:
                if self._down_since is not None:
                    self._down_since, self._reminded = None, 0.0
                    log.warning("The store is back.")
                return result

    def _wait_for_server(self, since: float, cause: str) -> None:
        self._down_since, now = since, time.monotonic()
        if now - since > OUTAGE_SECONDS:
            raise StoreError(
                f"The store {self.description} has been out of reach for {OUTAGE_SECONDS:.0f} s"
                f" ({cause}). When the server is back, resume the job."
            ) from None
        if not self._reminded or now - self._reminded > _REMINDER_SECONDS:
            self._reminded = now
            log.warning(
                f"The store {self.description} is out of reach ({cause}). Trying again for"
                f" {since + OUTAGE_SECONDS - now:.0f} s."
            )
        time.sleep(_RETRY_SECONDS)

    def _attempt(self, action: Callable[[_Connection], T]) -> T:
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._connect()
        try:
            result = action(connection)
        except BaseException as error:
            broken = connection.link.broken
            connection.link.close()  # which rolls back, whatever state it was left in
            if broken and isinstance(error, psycopg.Error):
                raise _Unreachable(_first_line(error)) from None
            raise
        idle.append(connection)
        return result

    def _connect(self) -> _Connection:
        options: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(self._url.public)
        options.update(self._url.secrets, client_encoding="utf8")
        try:
            link = psycopg.connect(autocommit=True, cursor_factory=psycopg.RawCursor, **options)
        except psycopg.OperationalError as error:
            if self._has_connected or _PASSING_REFUSAL.search(str(error)):
                raise _Unreachable(_first_line(error)) from None
            raise
        self._has_connected = True
        return _Connection(link, self._freeze_seconds)


_FIND_RECEIPT = "SELECT 1 FROM fxtr_receipts WHERE connection = ? AND commits = ?"
_COMMIT = """
    INSERT INTO fxtr_receipts VALUES ('{}', {}) ON CONFLICT (connection)
    DO UPDATE SET commits = excluded.commits, since = excluded.since; COMMIT
"""


def _rows(cursor: psycopg.Cursor[Row]) -> list[Row]:
    return [] if cursor.rownumber is None else cursor.fetchall()


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _close_idle(idle: dict[int, list[_Connection]]) -> None:
    connections = idle.get(os.getpid(), [])
    with suppress(IndexError):
        while True:
            connections.pop().link.close()


def _first_line(error: psycopg.Error) -> str:
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")


def _explain(error: psycopg.Error) -> str:
    cause = _first_line(error)
    advice = next((text for sign, text in _ADVICE.items() if re.search(sign, cause)), "")
    return f"cannot be used: {cause}. {advice}".rstrip()
