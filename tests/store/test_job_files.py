import asyncio
import hashlib
import os
import random
import subprocess
import sys
import zlib

import msgspec
import pytest

import fxtr
from fxtr.project.archives import export_job, import_job
from fxtr.project.cache_entries import adopt_results, list_entries
from fxtr.project.errors import JobNotFinishedError, ProjectClientError
from fxtr.project.running import open_local_client
from fxtr.store.job_files import framing
from fxtr.store.job_files.parts import BatchPart, ObjectsPart
from tests.store import study


@pytest.fixture
def exported(new_project, tmp_path):
    job = study.run(new_project("source").directory)
    export_job(job, tmp_path / "job.fxtr")
    study.CALLS.clear()
    return job, tmp_path / "job.fxtr"


def read_parts(path):
    with path.open("rb") as file:
        return list(framing.Reader(file))


def seal(path, *frames):
    """A file with a true checksum, whatever its frames hold."""
    body = framing.HEADER.pack(framing.SIGNATURE, framing.VERSION) + b"".join(frames)
    path.write_bytes(body + framing.TRAILER.pack(len(body), hashlib.sha256(body).digest()))
    return path


def frame(data, size=None):
    return framing.FRAME.pack(len(data), size or len(data)) + data


def test_a_job_arrives_whole_and_outside_the_cache(exported, new_project):
    job, path = exported
    target = new_project()
    imported = import_job(target.open_store(), path)
    assert study.contents(imported) == study.contents(job)
    assert imported.result == job.result
    assert not study.CALLS and not list(list_entries(imported.store))
    study.run(target.directory)
    assert study.CALLS == {"answer": 4, "score": 4}


@pytest.mark.postgres
@pytest.mark.sqlite_only
def test_a_job_travels_to_postgres_and_back(exported, postgres_project, new_project):
    job, path = exported
    shared = import_job(postgres_project().open_store(), path)
    assert shared.store.database.description.startswith("postgresql://")
    export_job(shared, path)
    back = import_job(new_project().open_store(), path)
    assert study.contents(back) == study.contents(shared) == study.contents(job)


def test_importing_twice_changes_nothing_and_adopting_saves_the_calls(exported, new_project):
    target = new_project()
    store = import_job(target.open_store(), exported[1]).store
    before = study.snapshot(store)
    import_job(store, exported[1])
    assert study.snapshot(store) == before
    import_job(store, exported[1], adopt_cache=True)
    assert study.run(target.directory).result == exported[0].result
    assert not study.CALLS


def test_adopting_never_displaces_an_entry_even_one_made_since_the_import(exported, new_project):
    target = new_project()
    imported = import_job(target.open_store(), exported[1])
    study.CALLS["draw"] = 1
    own = study.run(target.directory, ["plain"]).array("answer")["plain"]
    assert own != imported.array("answer")["plain"]
    assert adopt_results(imported) == 7
    assert study.run(target.directory).array("answer")["plain"] == own
    assert study.CALLS["answer"] == 1


def test_a_file_has_the_calls_that_the_job_reused_and_no_others(new_project, tmp_path):
    folder = new_project().directory
    study.run(folder, ["a", "private", "z"])
    job = study.run(folder, ["a", "z"])
    export_job(job, tmp_path / "job")
    everything = msgspec.msgpack.encode(read_parts(tmp_path / "job")).lower()
    assert b"working z" in everything and b"private" not in everything
    imported = import_job(new_project("other").open_store(), tmp_path / "job")
    assert study.contents(imported) == study.contents(job)


def test_a_stopped_job_resumes_elsewhere_with_only_its_failed_call(new_project, tmp_path):
    source, target, path = new_project("source"), new_project(), tmp_path / "job"
    with pytest.raises(JobNotFinishedError):
        study.run(source.directory, ["a", "bad"])

    async def move_and_resume():
        async with open_local_client(source.directory) as client:
            await client.export_job("latest", path)
        async with open_local_client(target.directory) as client:
            job = await client.import_job(path)
            assert job.failures()[0].failure.message == "a bad task"
            await (await client.resume(job.job_id)).wait()
            await client.export_job(job.job_id, path)

    asyncio.run(move_and_resume())
    assert study.CALLS == {"answer": 3, "score": 1}
    with pytest.raises(ProjectClientError, match="at a later stage"):
        import_job(source.open_store(), path)


def test_a_failed_export_leaves_the_old_file(exported, monkeypatch):
    job, path = exported
    before = path.read_bytes(), sorted(path.parent.iterdir())
    monkeypatch.setattr(framing, "MAX_FILE_BYTES", 1000)
    with pytest.raises(Exception, match="holds up to"):
        export_job(job, path)
    assert (path.read_bytes(), sorted(path.parent.iterdir())) == before
    with pytest.raises(ProjectClientError, match="cannot be written"):
        export_job(job, path.parent / "absent" / "job")
    with pytest.raises(ProjectClientError, match="is not a file"):
        export_job(job, path.parent)


def test_an_export_replaces_only_a_job_file(exported):
    job, path = exported
    export_job(job, path)
    path.write_text("id,question\n")
    with pytest.raises(ProjectClientError, match="is not a job file"):
        export_job(job, path)
    assert path.read_text() == "id,question\n"


def test_parts_that_do_not_belong_together_are_refused(exported, new_project):
    path, store = exported[1], new_project().open_store()
    parts = read_parts(path)
    objects = next(part.objects for part in parts if isinstance(part, ObjectsPart))
    first, second, *_ = objects
    for cause, altered in {
        "does not match its ID": [*parts, ObjectsPart({first: objects[second]})],
        "lacks the entity": [part for part in parts if not isinstance(part, ObjectsPart)],
        "names a call": [part for part in parts if not isinstance(part, BatchPart)],
        "second job": [*parts, parts[0]],
        "does not start with a job": parts[1:],
    }.items():
        with path.open("wb") as file:
            framing.write_parts(file, altered)
        with pytest.raises(ProjectClientError, match=cause):
            import_job(store, path)
    assert not any(study.snapshot(store).values())


def mutated(data, chance):
    at = chance.randrange(len(data))
    return chance.choice(
        [
            data[:at],
            data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
            data[:at] + bytes([data[at] ^ chance.randrange(1, 256)]) + data[at + 1 :],
            data[:at] + chance.randbytes(chance.randint(1, 8)) + data[at:],
        ]
    )


def test_any_damage_is_refused(exported, new_project):
    path, store, chance = exported[1], new_project().open_store(), random.Random(1)
    sound = path.read_bytes()
    for _ in range(300):
        path.write_bytes(mutated(sound, chance))
        with pytest.raises(ProjectClientError, match="Nothing was imported"):
            import_job(store, path)
    assert not any(study.snapshot(store).values())


def test_damage_under_a_true_checksum_is_refused_or_gives_a_job_that_lists(new_project, tmp_path):
    path, store, chance = tmp_path / "job", new_project().open_store(), random.Random(2)
    export_job(study.run(new_project("source").directory, ["a", "b"]), path)
    sound, refused = list(map(msgspec.msgpack.encode, read_parts(path))), 0
    for _ in range(300):
        parts, at = list(sound), chance.randrange(len(sound))
        parts[at] = mutated(parts[at], chance)
        try:
            job = import_job(store, seal(path, *map(frame, parts)))
        except ProjectClientError:
            refused += 1
            assert not store.jobs.find()
        else:
            assert job.nodes() and job.status
            store.jobs.delete([job.job_id])
    assert 150 < refused < 300


CAPPED = """
import resource, sys, psutil, pyarrow
from fxtr.project.archives import export_job, import_job
from fxtr.project.errors import ProjectClientError
from fxtr.project.settings import Project
store = Project.find(sys.argv[1]).open_store()
cap = psutil.Process().memory_info().vms + 100_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[2:]:
    try:
        export_job(import_job(store, path), path + ".again")
    except ProjectClientError as error:
        print(error)
"""


def import_under_memory_cap(project, *paths):
    command = [sys.executable, "-c", CAPPED, project.directory, *paths]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_oversized_and_deeply_nested_files_are_refused_under_a_memory_cap(new_project, tmp_path):
    squeezer = zlib.compressobj(1)
    bomb = b"".join(squeezer.compress(bytes(1 << 20)) for _ in range(200)) + squeezer.flush()
    os.truncate(seal(tmp_path / "huge"), framing.MAX_FILE_BYTES + 1)
    files = {
        "over the limit": seal(tmp_path / "bomb", frame(bomb, 200 << 20)),
        "not the size that it claims": seal(tmp_path / "liar", frame(bomb, 1 << 23)),
        "runs past its end": seal(tmp_path / "long", framing.FRAME.pack(10**9, 10**9)),
        "truncated": seal(tmp_path / "list", frame(b"\x92\xa5batch\xdd\xff\xff\xff\xff")),
        "recursion": seal(tmp_path / "deep", frame(b"\x91" * 1_000_000 + b"\0")),
        "too large": tmp_path / "huge",
    }
    project = new_project()
    for cause, line in zip(files, import_under_memory_cap(project, *files.values()), strict=True):
        assert cause in line
    assert not any(study.snapshot(project.open_store()).values())


@fxtr.step
async def bulky(number: int) -> study.Note:
    return study.Note(f"{number}" + "x" * 1_000_000)


@fxtr.workflow
async def bulk(context, numbers):
    return context.run_step("bulky", bulky, {"number": numbers}, map_over=["n"])


def test_a_job_larger_than_the_memory_cap_goes_in_and_out(new_project, tmp_path):
    numbers = fxtr.Array.from_items([((n,), n) for n in range(130)], ("[n: int]", int))
    job = fxtr.run(bulk, {"numbers": numbers}, anchor=new_project("source").directory)
    export_job(job, tmp_path / "job")
    assert import_under_memory_cap(new_project(), tmp_path / "job") == []
    assert (tmp_path / "job.again").read_bytes() == (tmp_path / "job").read_bytes()
