import os
import re
import select
import socket
import subprocess
import tempfile
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import fxtr
from fxtr.project.database_settings import use_database
from fxtr.project.errors import ProjectClientError
from fxtr.store.database import StoreError
from fxtr.store.garbage import collect_garbage
from tests.store import study

pytestmark = [pytest.mark.postgres, pytest.mark.sqlite_only]  # these choose their own database

SCRIPT = Path(__file__).parents[2] / ".ci" / "postgres"


@pytest.fixture
def url():
    return os.environ["FXTR_TEST_POSTGRES_URL"]


class Cluster:
    def __init__(self):
        self._folder = Path(tempfile.gettempdir(), f"fxtr-postgres-{uuid.uuid4().hex}")
        self.url = self.do("start")

    def do(self, action, *more):
        return subprocess.check_output([SCRIPT, action, self._folder, *more], text=True).strip()


@pytest.fixture(scope="module")
def cluster():
    own = Cluster()
    yield own
    own.do("stop")


class Relay:
    """Stands between client and server, and fails once at the next bytes that hold `trigger`."""

    def __init__(self, url):
        parts = urlsplit(url)
        self._server = (parts.hostname, parts.port)
        self.listener = socket.create_server(("127.0.0.1", 0))
        port = self.listener.getsockname()[1]
        self.url = re.sub("@[^/]*", f"@127.0.0.1:{port}", url) + "?sslmode=disable"
        self.trigger = self.fault = None
        self.failed, self.thaw = threading.Event(), threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            client, _ = self.listener.accept()
            threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with client, socket.create_connection(self._server) as server:
            while data := (source := select.select([client, server], [], [])[0][0]).recv(8192):
                if source is client and self.trigger and self.trigger in data:
                    self.trigger = None
                    return self._fail(server, data)
                (server if source is client else client).sendall(data)
        return None

    def _fail(self, server, data):
        if self.fault == "lose the answer":
            server.sendall(data)
            server.recv(8192)
        elif self.fault == "freeze":
            server.sendall(data[: len(data) // 2])
        self.failed.set()
        if self.fault == "freeze":
            self.thaw.wait()


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_restart_loses_nothing_and_repeats_no_call(mode, cluster, postgres_project, launchers):
    project = postgres_project(settings="stale_after = 1", url=cluster.url)
    (project.directory / "hold").touch()
    processes = [launchers.start(project, 60, host) for host in "ab"]
    store = project.open_store()
    launchers.until(lambda: len(launchers.calls()) == 14 and len(store.jobs.find()) == 2)
    cluster.do("halt", mode)
    (project.directory / "hold").unlink()
    for process in processes:
        assert any("out of reach" in line for line in process.stderr)
    cluster.do("resume")
    (first, messages), (second, _) = map(launchers.finish, processes)
    assert first == second and "succeeded" in messages
    assert launchers.calls() == list(range(60))
    assert list(fxtr.job(anchor=project.directory).array("draw").values()) == first


def test_retries_are_bounded(cluster, postgres_project, monkeypatch, caplog):
    store = postgres_project(url=cluster.url).open_store()
    monkeypatch.setattr("fxtr.store.postgres.OUTAGE_SECONDS", 0.5)
    cluster.do("halt", "fast")
    try:
        with pytest.raises(StoreError, match="When the server is back") as raised:
            store.jobs.find()
    finally:
        cluster.do("resume")
    assert "Trying again" in caplog.text
    assert urlsplit(cluster.url).password not in caplog.text + str(raised.value)
    assert store.jobs.find() == []


@pytest.mark.parametrize("fault", ["lose the answer", "lose the request"])
def test_a_write_happens_once_whatever_becomes_of_its_commit(fault, url, postgres_project):
    relay = Relay(url)
    job = study.run(postgres_project(url=relay.url).directory, ["a"])
    relay.fault, relay.trigger = fault, b"; COMMIT"
    job.store.jobs.reopen(job.job_id, job.spec)
    assert relay.trigger is None and job.store.jobs.find()[0].attempt == 2
    relay.trigger = b"; COMMIT"
    assert job.store.arrays.add_version("cases", 1, job.result)
    assert relay.trigger is None and len(job.store.arrays.versions()) == 1


@pytest.mark.parametrize("trigger", [b"INSERT INTO loans", b"~middle~"])
def test_a_writer_that_freezes_does_not_block_others_for_ever(trigger, url, postgres_project):
    relay = Relay(url)
    project = postgres_project(settings="stale_after = 1", url=relay.url)
    frozen, other = project.open_store(), project.open_store()
    relay.fault, relay.trigger = "freeze", trigger
    with ThreadPoolExecutor() as pool:
        try:
            put = pool.submit(frozen.objects.put, b"x" * 30_000 + b"~middle~" * 3000)
            assert relay.failed.wait(60)
            pool.submit(other.objects.put, b"other").result(timeout=60)
        finally:
            relay.thaw.set()
    assert other.objects.get_many([put.result()])


def test_many_may_create_one_store_at_once(postgres_project):
    project = postgres_project()
    with ThreadPoolExecutor(6) as pool:
        stores = list(pool.map(lambda _: project.open_store(), range(6)))
    assert [store.jobs.find() for store in stores] == [[]] * 6


def test_a_colleague_needs_only_the_documented_grants(cluster, postgres_project):
    project = postgres_project(url=cluster.url)
    store = study.run(project.directory, ["a"]).store
    [(schema,)] = store.database.execute("SELECT current_schema()::text")
    store.database.execute("CREATE ROLE grace LOGIN PASSWORD 'for this test'")
    as_grace = re.sub("//.*@", "//grace:for%20this%20test@", cluster.url)
    with pytest.raises(StoreError, match="Ask for the right"):
        use_database(project, as_grace, schema)
    store.database.execute(f"GRANT USAGE ON SCHEMA {schema} TO grace")
    rights = "SELECT, INSERT, UPDATE, DELETE"
    store.database.execute(f"GRANT {rights} ON ALL TABLES IN SCHEMA {schema} TO grace")
    local = project.directory / "fxtr.local.toml"
    local.write_text(local.read_text().replace(cluster.url, as_grace))
    collect_garbage(study.run(project.directory, ["a", "b"]).store)
    assert study.CALLS == {"answer": 2, "score": 2}


def test_init_saves_no_password(url, new_project, test_schema, monkeypatch, caplog):
    project, password = new_project(), urlsplit(url).password
    schema = test_schema + '"Odd?'
    store = use_database(project, url.replace("postgresql:", "postgresql+asyncpg:"), schema)
    saved = (project.directory / "fxtr.local.toml").read_text()
    assert password not in saved + store.database.description + caplog.text
    with pytest.raises(StoreError, match="PGPASSWORD"):
        project.open_store()
    monkeypatch.setenv("PGPASSWORD", password)
    assert study.run(project.directory).job_id == store.jobs.find()[0].id


def test_a_wrong_url_fails_with_advice_and_is_not_saved(url, new_project):
    project, password = new_project(), urlsplit(url).password
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for advice, wrong in {
            "PGPASSWORD": url.replace(password, f"{password}@wrong"),
            "createdb": url + "_absent",
            "is running": re.sub("@[^/]*", f"@127.0.0.1:{unheard.getsockname()[1]}", url),
            "colour": url + "?colour=red",
        }.items():
            with pytest.raises(StoreError, match=advice) as raised:
                use_database(project, wrong)
            assert password not in str(raised.value)
    assert not (project.directory / "fxtr.local.toml").exists()


def test_reading_an_unused_schema_creates_nothing(postgres_project):
    project = postgres_project()
    for _ in range(2):
        with pytest.raises(ProjectClientError, match="No job has run"):
            project.open_store(create=False)
