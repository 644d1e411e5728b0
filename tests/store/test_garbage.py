import pytest

import fxtr
from fxtr.project import project_arrays
from fxtr.project.cache_entries import clear_entries, list_entries
from fxtr.store.garbage import Collected, collect_garbage
from fxtr.store.jobs import JobBusyError
from tests.store import study

NOTES = ("[n: int]", fxtr.BoundID[study.Note])


def clear_cache(store):
    clear_entries(store, list(list_entries(store)))


def test_a_job_keeps_what_the_cache_has_let_go(new_project):
    job = study.run(new_project().directory)
    before = study.contents(job)
    clear_cache(job.store)
    assert collect_garbage(job.store) == Collected()
    assert study.contents(job) == before


def test_the_cache_keeps_what_a_deleted_job_made(new_project):
    folder = new_project().directory
    job = study.run(folder)
    job.store.jobs.delete([job.job_id])
    assert collect_garbage(job.store).batches == 0
    assert study.contents(study.run(folder))["state"] == "succeeded"
    assert study.CALLS == {"answer": 4, "score": 4}


def test_a_shared_batch_stays_but_its_dead_rows_hold_nothing(new_project):
    folder = new_project().directory
    wide, narrow = study.run(folder, ["a", "b"]), study.run(folder, ["a"])
    store, before = wide.store, study.contents(narrow)
    only_in_wide = wide.array("answer")["b"].raw
    store.jobs.delete([wide.job_id])
    clear_cache(store)
    collect_garbage(store)
    assert not store.objects.get_many([only_in_wide])
    assert study.contents(narrow) == before


def test_all_goes_once_nothing_reaches_it_and_a_dry_run_only_counts(new_project):
    job = study.run(new_project().directory)
    job.store.jobs.delete([job.job_id])
    clear_cache(job.store)
    before = study.snapshot(job.store)
    expected = collect_garbage(job.store, dry_run=True)
    assert study.snapshot(job.store) == before
    assert expected[:2] == (len(before["objects"]), len(before["batches"]))
    assert collect_garbage(job.store) == expected
    assert not any(study.snapshot(job.store).values())


def test_project_arrays_and_open_clients_keep_their_entities(new_project):
    project = new_project()
    client, collector = project.open_store(), project.open_store()
    kept, loose = (client.objects.store(study.Note(text)) for text in ("in an array", "loose"))
    project_arrays.create(client, "notes", fxtr.Array.from_items([((0,), kept)], NOTES))
    assert collect_garbage(collector).objects == 0
    client.close()
    assert collect_garbage(collector).objects == 1
    assert list(collector.objects.get_many([kept.raw, loose.raw])) == [kept.raw]


def test_it_refuses_beside_a_running_job_and_tidies_after_a_killed_one(new_project, launchers):
    project = new_project()
    (project.directory / "hold").touch()
    process = launchers.start(project, 12)
    launchers.until(lambda: len(launchers.calls()) == 12)
    with pytest.raises(JobBusyError, match="fxtr jobs cancel"):
        collect_garbage(project.open_store())
    process.kill()
    process.wait()
    collect_garbage(project.open_store())
    assert not list((project.home / "locks").iterdir())
