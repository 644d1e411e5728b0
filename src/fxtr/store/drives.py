"""What kind of drive a store is on, and sharing one whose locks other hosts do not see."""

import hashlib
import re
import socket
import time
import uuid
import weakref
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

import psutil

from fxtr.store.database import StoreError

LAPSE_SECONDS = 120
_RENEW_SECONDS = 5

_NETWORK_FILE_SYSTEM = re.compile(
    r"nfs|cifs|smb|afs|9p|ceph|lustre|gpfs|beegfs|glusterfs|wekafs|panfs|virtiofs|vboxsf|ocfs2|gfs2"
    r"|afpfs|webdav|macfuse|fuse(?!blk)"
)
# File systems and mount options under which a lock keeps out only the same host's processes.
_LOCAL_LOCKS = {
    *("afs", "fuse.sshfs", "fuse.rclone", "fuse.s3fs", "fuse.gcsfuse"),
    *("nolock", "local_lock=all", "local_lock=posix", "nobrl", "localflock", "localflocks"),
}


class Drive(Enum):
    LOCAL = auto()
    NETWORK = auto()
    NETWORK_WITHOUT_LOCKS = auto()


def drive_of(path: Path) -> Drive:
    real = path.resolve()  # which on Windows turns a mapped drive into its share
    if real.drive.startswith("\\\\"):
        return Drive.NETWORK
    mounts = [m for m in psutil.disk_partitions(all=True) if real.is_relative_to(m.mountpoint)]
    # Of mounts at one point, the last hides the others.
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    if nearest is None or not _NETWORK_FILE_SYSTEM.match(nearest.fstype):
        return Drive.LOCAL
    has_locks = _LOCAL_LOCKS.isdisjoint([nearest.fstype, *nearest.opts.split(",")])
    return Drive.NETWORK if has_locks else Drive.NETWORK_WITHOUT_LOCKS


class HostLease:
    """Keeps a store to one host at a time.

    Each process sets out its own marker before it looks for other hosts', so two may both give
    way but never both go on. Markers are dated by the drive's clock.
    """

    def __init__(self, folder: Path) -> None:
        self._host = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:16]
        self._marker = folder / f"{self._host}-{uuid.uuid4().hex}"
        self._renewed = 0.0
        weakref.finalize(self, _remove, self._marker)

    def renew(self) -> None:
        """Call it before each use of the store. Raises StoreError if another host is using it."""
        if abs(time.time() - self._renewed) < _RENEW_SECONDS:
            return
        folder = self._marker.parent
        try:
            folder.mkdir(exist_ok=True)
            self._marker.write_text(socket.gethostname(), "utf-8")
            now = self._marker.stat().st_mtime
            rivals = [self._rival(other, now) for other in folder.iterdir()]
        except OSError as error:
            raise StoreError(f"{folder} cannot be written: {error.strerror}.") from None
        if rival := next(filter(None, rivals), None):
            self.release()
            raise StoreError(
                f"The store in {folder.parent} is in use on {rival}, and its drive has no locks"
                " between hosts, so using it from two at once would damage it. Work on that host,"
                f" or wait until it has left the store alone for {LAPSE_SECONDS} s. To use several"
                " hosts at once: fxtr init --database-url URL"
            )
        self._renewed = time.time()

    def release(self) -> None:
        self._renewed = 0.0
        _remove(self._marker)

    def _rival(self, marker: Path, now: float) -> str | None:
        with suppress(FileNotFoundError):
            if not marker.name.startswith(self._host) and (
                now - marker.stat().st_mtime < LAPSE_SECONDS
            ):
                return marker.read_text("utf-8", errors="replace") or "another host"
        return None


def _remove(marker: Path) -> None:
    with suppress(OSError):
        marker.unlink()
