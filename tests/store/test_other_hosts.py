"""Owners whose locks cannot be seen, so that only their heartbeats tell."""

import signal
import time
import uuid

import pytest

from fxtr.project.cache_entries import list_entries
from fxtr.store.cache import recipe_row
from fxtr.store.commits import Commit, EndedCalls, save
from fxtr.store.jobs import JobBusyError
from fxtr.store.owners import Owners, OwnershipLost
from fxtr.store.records import Entries
from tests.store import study


def test_three_hosts_share_the_cache_without_repeating_a_call(new_project, launchers):
    project = new_project()
    processes = [launchers.start(project, 100, host) for host in "abc"]
    first, second, third = (launchers.finish(process)[0] for process in processes)
    assert first == second == third
    assert launchers.calls() == list(range(100))


def test_a_frozen_owner_is_replaced_and_cannot_write_over_its_successor(new_project, launchers):
    project = new_project(settings="stale_after = 1")
    store = project.open_store()
    (project.directory / "hold").touch()
    frozen = launchers.start(project, 14, "a")
    launchers.until(lambda: len(list(list_entries(store, state="completed"))) == 10)
    store.database.write(lambda _: frozen.send_signal(signal.SIGSTOP))
    (project.directory / "hold").unlink()
    results, _ = launchers.finish(launchers.start(project, 14, "b"))
    assert [result[0] for result in results] == ["a"] * 10 + ["b"] * 4
    frozen.send_signal(signal.SIGCONT)
    assert "another took over" in frozen.communicate(timeout=120)[1]
    assert launchers.finish(launchers.start(project, 14, "c"))[0] == results


@pytest.fixture
def two_hosts(new_project):
    """A store, a finished job, an owner that has the site "s", and another host's owners."""
    project = new_project(settings="stale_after = 1")
    job = study.run(project.directory, ["a"])
    owner = job.store.jobs.create(str(uuid.uuid4()), job.spec, [])
    assert job.store.owners.claim(owner, "s") is None
    other = Owners(job.store.database, project.directory / "other locks", 1)
    return job.store, job, owner, other


def enter(store, owners):
    owner = owners.new(str(uuid.uuid4()))
    store.database.write(lambda session: owners.enter(session, owner))
    return owner


def set_heartbeats_back(store):
    store.database.write(lambda session: session.execute("UPDATE owners SET heartbeat = 1"))


def test_an_outage_does_not_cost_a_live_owner_its_claim(two_hosts):
    store, _, owner, other = two_hosts
    rival = enter(store, other)
    time.sleep(1.1)
    assert other.claim(rival, "s").id == owner.id
    time.sleep(2.1)  # longer than the grace, but no one could write
    assert other.claim(rival, "s").id == owner.id
    store.database.write(lambda session: store.owners.confirm(session, owner))


def test_a_job_on_a_silent_host_is_taken_over_but_not_one_on_a_live_host(two_hosts, new_project):
    store, job, owner, other = two_hosts
    elsewhere = type(store.jobs)(store.database, other)
    store.database.write(lambda s: s.execute("UPDATE owners SET heartbeat = heartbeat + 600"))
    with pytest.raises(JobBusyError):
        elsewhere.reopen(owner.job, job.spec)
    set_heartbeats_back(store)
    elsewhere.reopen(owner.job, job.spec)
    with pytest.raises(OwnershipLost):
        store.owners.claim(owner, "s")


def test_an_evicted_owner_keeps_only_results_that_no_one_else_has_or_claims(two_hosts):
    store, job, owner, other = two_hosts
    recipe = recipe_row(job.call("score", ("a",)).recipe)[0]

    def commit(result, *sites):
        entries = Entries([b"\0"], [result], [1], {})
        return Commit(
            calls=[EndedCalls("n", site, recipe, False, [b""], entries) for site in sites]
        )

    def results_at(site):
        entries = store.cache.entries(batch.id for batch in store.cache.batches_at(site))
        return [result for each in entries.values() for result in each.results]

    successor = enter(store, other)
    while other.claim(successor, "s"):
        time.sleep(0.1)
    save(store.database, other, successor, 1, commit(b"\2", "answered"))
    with pytest.raises(OwnershipLost):
        save(store.database, store.owners, owner, 1, commit(b"\1", "s", "answered", "free"))
    assert [results_at(site) for site in ("s", "answered", "free")] == [[], [b"\2"], [b"\1"]]
