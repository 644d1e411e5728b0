"""Who is running what, so that two launchers never make the same call."""

import os
import socket
import time
import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fxtr.store.database import Database, Session, StoreError
from fxtr.store.file_lock import FileLock, is_locked


class Owner(NamedTuple):
    """One attempt at a job, in one process."""

    id: str
    job: str
    host: str
    process: int
    heartbeat: float


class OwnershipLost(StoreError):
    def __init__(self) -> None:
        super().__init__(
            "This process was silent for so long that another took over its work. Resume the job"
            " to carry on."
        )


class Owners:
    """A dead owner on this host is seen at once by its lock, one elsewhere by its silence."""

    def __init__(self, database: Database, locks: Path, stale_after: float) -> None:
        self.stale_after = stale_after
        self._database = database
        self._locks = locks
        self._held: dict[str, FileLock] = {}

    def new(self, job: str) -> Owner:
        """An owner for this process, which counts once `enter` has recorded it."""
        owner = Owner(uuid.uuid4().hex, job, socket.gethostname(), os.getpid(), time.time())
        self._held[owner.id] = FileLock(self._locks / owner.id)
        return owner

    def enter(self, session: Session, owner: Owner) -> Owner | None:
        """Take a job, or return the live owner that has it."""
        rivals = session.execute(
            "SELECT * FROM owners WHERE job = ? AND id <> ?", [owner.job, owner.id]
        )
        for rival in map(Owner._make, rivals):
            if self.is_alive(rival):
                return rival
            self._evict(session, rival.id)
        session.insert("owners", [owner], "ON CONFLICT DO NOTHING")
        return None

    def leave(self, owner: Owner) -> None:
        """Give up the job and all claims. Dropping the lock is enough if the store has failed."""
        with suppress(StoreError):
            self._database.write(lambda session: self._evict(session, owner.id))
        self._held.pop(owner.id).release()

    def confirm(self, session: Session, owner: Owner) -> None:
        """Record a heartbeat, or raise if the owner was taken for dead."""
        sql = "UPDATE owners SET heartbeat = ? WHERE id = ? RETURNING id"
        if not session.execute(sql, [time.time(), owner.id]):
            raise OwnershipLost

    def live_jobs(self, session: Session) -> set[str]:
        owners = map(Owner._make, session.execute("SELECT * FROM owners"))
        return {owner.job for owner in owners if self.is_alive(owner)}

    def is_alive(self, owner: Owner) -> bool:
        if owner.host == socket.gethostname():
            locked = is_locked(self._locks / owner.id)
            if locked is not None:
                return locked
        return time.time() - owner.heartbeat < self.stale_after

    def claim(self, owner: Owner, site: str) -> Owner | None:
        """Take the sole right to make calls at a site, or return the live owner that has it."""

        def work(session: Session) -> Owner | None:
            self.confirm(session, owner)
            sql = "SELECT owners.* FROM claims JOIN owners ON owner = id WHERE site = ? AND id <> ?"
            for rival in map(Owner._make, session.execute(sql, [site, owner.id])):
                if self.is_alive(rival):
                    return rival
                self._evict(session, rival.id)
            session.insert("claims", [(site, owner.id)], "ON CONFLICT DO NOTHING")
            return None

        return self._database.write(work)

    def release(self, owner: Owner, sites: Collection[str]) -> None:
        sql = "DELETE FROM claims WHERE owner = ? AND site IN ({})"
        self._database.write(lambda session: session.for_each(sql, sites, owner.id))

    def _evict(self, session: Session, id: str) -> None:
        session.execute("DELETE FROM claims WHERE owner = ?", [id])
        session.execute("DELETE FROM owners WHERE id = ?", [id])
        if id not in self._held:
            with suppress(OSError):
                (self._locks / id).unlink()
