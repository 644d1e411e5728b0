"""Who is running what, so that two launchers never make the same call."""

import os
import socket
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fxtr.store.database import Database, Session, StoreError
from fxtr.store.file_lock import FileLock, is_locked

_LOOK_SECONDS = 0.2
_SHORTEST_GRACE_SECONDS = 2.0
_UNUSED_LOCK_SECONDS = 60  # a younger file may be about to be locked


class Owner(NamedTuple):
    """One attempt at a job, in one process."""

    id: str
    job: str
    host: str
    process: int
    heartbeat: float = 0.0  # by the database's clock
    silence: float = 0.0  # seconds since then, or since the database started if that was later


class _Doubt(NamedTuple):
    """An owner whose heartbeat is overdue, and how long we have seen it stay so."""

    heartbeat: float
    last_look: float
    watched: float


class OwnershipLost(StoreError):
    def __init__(self) -> None:
        super().__init__(
            "This process was silent for so long that another took over its work. Resume the job"
            " to carry on."
        )


class Owners:
    """A dead owner on this host is seen at once by its lock, one elsewhere by its silence.

    An outage, a long write or a wrong clock makes a live owner look silent too. So before its work
    is taken, it must stay silent for a grace period in which we ourselves were able to write.
    """

    def __init__(self, database: Database, locks: Path, stale_after: float) -> None:
        self.stale_after = stale_after
        self._grace = max(stale_after / 4, _SHORTEST_GRACE_SECONDS)  # longer than a heartbeat
        self._database = database
        self._locks = locks
        self._held: dict[str, FileLock] = {}
        self._doubts: dict[str, _Doubt] = {}

    def new(self, job: str) -> Owner:
        """An owner for this process, which counts once `enter` has recorded it."""
        owner = Owner(uuid.uuid4().hex, job, socket.gethostname(), os.getpid())
        self._held[owner.id] = FileLock(self._locks / owner.id)
        return owner

    def enter(self, session: Session, owner: Owner) -> Owner | None:
        """Take a job, or return the owner that has it."""
        everyone = self._read(session)
        concerned = [o for o in everyone if o.job == owner.job or self._holds_lock(o) is False]
        if rival := self._evict_dead(session, concerned):
            return rival
        session.execute(f"INSERT INTO owners VALUES (?, ?, ?, ?, {self._database.now})", owner[:4])
        return None

    def clear(self, session: Session, jobs: Collection[str] | None = None) -> Owner | None:
        """Evict the dead owners of some jobs or of all, and return one that remains."""
        owners = [each for each in self._read(session) if jobs is None or each.job in jobs]
        return self._evict_dead(session, owners)

    def outlast(self, work: Callable[[Session], Owner | None]) -> Owner | None:
        """Write `work` again for as long as the owner in its way may turn out to be dead."""
        first_seen: dict[str, float] = {}
        while (rival := self._database.write(work)) and not self.is_alive(rival):
            if first_seen.setdefault(rival.id, rival.heartbeat) != rival.heartbeat:
                break
            time.sleep(_LOOK_SECONDS)
        return rival

    def leave(self, owner: Owner) -> None:
        """Give up the job and all claims. Dropping the lock is enough if the store has failed."""
        with suppress(StoreError):
            self._database.write(lambda session: self._evict(session, owner.id))
        self._held.pop(owner.id).release()

    def confirm(self, session: Session, owner: Owner) -> None:
        """Record a heartbeat, or raise if the owner was taken for dead."""
        sql = f"UPDATE owners SET heartbeat = {self._database.now} WHERE id = ? RETURNING id"
        if not session.execute(sql, [owner.id]):
            raise OwnershipLost

    def live_jobs(self, session: Session) -> set[str]:
        return {owner.job for owner in self._read(session) if self.is_alive(owner)}

    def is_alive(self, owner: Owner) -> bool:
        locked = self._holds_lock(owner)
        return owner.silence < self.stale_after if locked is None else locked

    def claim(self, owner: Owner, site: str) -> Owner | None:
        """Take the sole right to make calls at a site, or return the owner that has it."""

        def work(session: Session) -> Owner | None:
            self.confirm(session, owner)
            where = "JOIN claims ON owner = id WHERE site = ? AND id <> ?"
            if rival := self._evict_dead(session, self._read(session, where, [site, owner.id])):
                return rival
            session.insert("claims", [(site, owner.id)], "ON CONFLICT DO NOTHING")
            return None

        return self._database.write(work)

    def release(self, owner: Owner, sites: Collection[str]) -> None:
        sql = "DELETE FROM claims WHERE owner = ? AND site IN ({})"
        self._database.write(lambda session: session.for_each(sql, sites, owner.id))

    def remove_unused_locks(self) -> None:
        """Those of processes that died before they were recorded, or were evicted from afar."""
        for path in self._locks.glob("*"):
            with suppress(OSError):
                old = time.time() - path.stat().st_mtime > _UNUSED_LOCK_SECONDS
                if old and is_locked(path) is False:
                    path.unlink()

    def _read(self, session: Session, where: str = "", values: Sequence[Any] = ()) -> list[Owner]:
        clock = f"{self._database.now}, {self._database.up_since}"
        sql = f"SELECT id, job, host, process, heartbeat, {clock} FROM owners {where}"
        return [
            Owner(id, job, host, process, heartbeat, now - max(heartbeat, up_since))
            for id, job, host, process, heartbeat, now, up_since in session.execute(sql, values)
        ]

    def _holds_lock(self, owner: Owner) -> bool | None:
        """None if its lock is not ours to see."""
        return is_locked(self._locks / owner.id) if owner.host == socket.gethostname() else None

    def _evict_dead(self, session: Session, owners: Iterable[Owner]) -> Owner | None:
        """Returns one that remains, by preference one that is plainly alive."""
        remaining = []
        for owner in owners:
            if self._is_dead(owner):
                self._evict(session, owner.id)
            else:
                remaining.append(owner)
        return max(remaining, key=self.is_alive, default=None)

    def _is_dead(self, owner: Owner) -> bool:
        if self.is_alive(owner):
            return False
        if self._holds_lock(owner) is False:
            return True
        now, watched, doubt = time.monotonic(), 0.0, self._doubts.get(owner.id)
        if doubt is not None and doubt.heartbeat == owner.heartbeat:
            # A long gap between looks may have been the very outage that silenced it.
            watched = doubt.watched + min(now - doubt.last_look, self._grace / 4)
        self._doubts[owner.id] = _Doubt(owner.heartbeat, now, watched)
        return watched >= self._grace

    def _evict(self, session: Session, id: str) -> None:
        session.execute("DELETE FROM claims WHERE owner = ?", [id])
        session.execute("DELETE FROM owners WHERE id = ?", [id])
        if id not in self._held:
            with suppress(OSError):
                (self._locks / id).unlink()
