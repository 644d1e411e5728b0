import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import fxtr
from fxtr.project.archives import import_job
from fxtr.store.database import StoreError
from fxtr.store.drives import LAPSE_SECONDS, Drive, drive_of
from fxtr.store.garbage import collect_garbage
from tests.store import study

pytestmark = pytest.mark.sqlite_only

# Written by fxtr 0.1 with `study.run`. Never replace these: add others for a later format.
SAMPLES = Path(__file__).with_name("samples")


def test_a_store_of_the_first_format_opens_whole_and_its_cache_is_reused(new_project):
    project = new_project()
    project.home.mkdir()
    shutil.copy(SAMPLES / "format-1.sqlite", project.home / "store.sqlite")
    old = fxtr.job(anchor=project.directory)
    imported = import_job(new_project("other").open_store(), SAMPLES / "format-1.fxtr")
    assert study.contents(old) == study.contents(imported)
    assert list(old.result.values()) == [len(task) for task in sorted(study.TASKS)]
    assert study.run(project.directory).result == old.result
    assert not study.CALLS


CREATE = """
import sys
from fxtr.project.settings import Project
print(flush=True)
for folder in sys.stdin:
    Project.find(folder.strip()).open_store().objects.put(sys.argv[1].encode())
"""


def test_several_processes_may_create_a_store_at_once(new_project):
    projects = [new_project(f"p{number}") for number in range(15)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    makers = [subprocess.Popen([sys.executable, "-c", CREATE, name], **pipes) for name in "abcd"]
    for maker in makers:
        maker.stdout.readline()
    for maker in makers:
        maker.stdin.write("".join(f"{project.directory}\n" for project in projects))
    for maker in makers:
        maker.stdin.close()
    assert [maker.wait() for maker in makers] == [0] * 4
    for project in projects:
        database = project.open_store().database
        assert database.execute("SELECT count(*) FROM objects; PRAGMA journal_mode") == [
            (4,),
            ("wal",),
        ]


def test_a_writer_says_that_it_waits_and_gives_up_in_the_end(new_project, monkeypatch, caplog):
    monkeypatch.setattr("fxtr.store.sqlite._QUIET_TRIES", 2)
    monkeypatch.setattr("fxtr.store.sqlite.BUSY_SECONDS", 0.1)
    store = new_project().open_store()
    with pytest.raises(StoreError, match="stayed locked"):
        store.database.write(lambda _: store.objects.put(b"beside another write"))
    assert "Waiting for another process" in caplog.text


def test_a_newer_store_is_refused_untouched(new_project):
    project = new_project()
    store = project.open_store()
    store.database.execute("UPDATE store_version SET version = 99")
    store.close()
    before = (project.home / "store.sqlite").read_bytes()
    with pytest.raises(StoreError, match="Upgrade fxtr"):
        project.open_store()
    assert (project.home / "store.sqlite").read_bytes() == before


READ = """
import os, sys
from fxtr.project.jobs import Job
from fxtr.project.settings import Project
if os.getuid() == 0:  # whom permissions do not bind
    os.setuid(65534)
job = Job.find(Project.find(sys.argv[1]).open_store())
print(len(job.result))
job.store.jobs.delete([job.job_id])
"""


def test_a_read_only_store_can_be_read():
    with tempfile.TemporaryDirectory() as folder:
        study.run(folder).store.close()
        for path in (Path(folder), *Path(folder).rglob("*")):
            path.chmod(0o555)
        done = subprocess.run([sys.executable, "-c", READ, folder], capture_output=True, text=True)
    assert done.stdout == "4\n" and "is read-only" in done.stderr, done.stderr


def mount(monkeypatch, *mounts, opts="rw,local_lock=none"):
    listed = [SimpleNamespace(mountpoint=point, fstype=kind, opts=opts) for point, kind in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)


def test_the_nearest_and_latest_mount_decides(monkeypatch):
    mount(monkeypatch, ("/", "ext4"), ("/lab", "autofs"), ("/lab", "nfs4"), ("/lab/ssd", "xfs"))
    places = ["/lab/x", "/lab/ssd/x", "/laboratory"]
    assert [drive_of(Path(place)) for place in places] == [Drive.NETWORK, Drive.LOCAL, Drive.LOCAL]


@pytest.mark.parametrize(
    ("kind", "opts"), [("nfs", "rw,nolock"), ("lustre", "localflock"), ("fuse.sshfs", "rw")]
)
def test_a_drive_without_locks_serves_one_host_at_a_time(new_project, monkeypatch, kind, opts):
    def open_on(host):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        return project.open_store()

    project = new_project()
    mount(monkeypatch, ("/", kind), opts=opts)
    first, second = open_on("login1"), open_on("login1")
    job = study.run(project.directory)
    first.close()
    with pytest.raises(StoreError, match="in use on login1"):
        open_on("node7")
    second.close()
    assert [row.id for row in open_on("node7").jobs.find()] == [job.job_id]


def test_a_silent_host_loses_its_lease_and_cannot_come_back(new_project, monkeypatch):
    project = new_project()
    mount(monkeypatch, ("/", "nfs"), opts="nolock")
    sleeper = project.open_store()
    [marker] = (project.home / "hosts").iterdir()
    os.utime(marker, (0, time.time() - LAPSE_SECONDS - 1))
    monkeypatch.setattr(socket, "gethostname", lambda: "node7")
    successor = project.open_store()
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + LAPSE_SECONDS)
    with pytest.raises(StoreError, match="in use on node7"):
        sleeper.jobs.find()
    assert successor.jobs.find() == []


def test_a_store_once_seen_on_a_network_never_uses_a_shared_log(new_project, monkeypatch):
    project = new_project()
    project.open_store().close()
    for kind in ("nfs", "ext4"):  # as a client sees the drive, and then its file server
        mount(monkeypatch, ("/", kind))
        store = study.run(project.directory).store
        assert store.database.execute("PRAGMA journal_mode") == [("delete",)]
        store.close()


def test_no_lock_file_is_left_behind(new_project):
    project = new_project()
    store = study.run(project.directory).store
    assert not list((project.home / "locks").iterdir())
    orphan = project.home / "locks" / "orphan"
    orphan.touch()
    os.utime(orphan, (0, 0))
    collect_garbage(store)
    assert not orphan.exists()
