"""A lock that the operating system drops the moment its process dies.

SQLite's locking does the work: it is portable, tells holders in one process apart, and is not
inherited by forked children, which could otherwise keep a dead launcher looking alive.
"""

from contextlib import closing, suppress
from pathlib import Path

import apsw

from fxtr.store.database import StoreError

_PROBE_MILLISECONDS = 5000  # `is_locked` holds the file for an instant


class FileLock:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = apsw.Connection(str(path))
            self._connection.set_busy_timeout(_PROBE_MILLISECONDS)
            self._connection.execute("PRAGMA journal_mode = off; BEGIN EXCLUSIVE").fetchall()
        except (OSError, apsw.Error) as error:
            raise StoreError(
                f"A lock cannot be made in {path.parent} ({error}). Work in a folder that you can"
                " write to, on a disk with free space."
            ) from None

    def release(self) -> None:
        self._connection.close()
        with suppress(OSError):
            self._path.unlink()


def is_locked(path: Path) -> bool | None:
    """Whether a live process holds the lock, or None if there is no such file to ask."""
    try:
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
            connection.pragma("schema_version")
    except apsw.BusyError:
        return True
    except apsw.CantOpenError:
        return None
    return False
