import fxtr
from tests.cli.test_reading import launch


def cached(shell, *arguments):
    return [entry["address"] for entry in shell("cache", "list", *arguments, "--json").json]


def test_cache_entries_are_listed_cleared_and_adopted(shell):
    job = launch(a="x", b="boom")
    pattern = 'v1/answer[model:*,id:"a"]'
    assert cached(shell, pattern) == [f'v1/answer[model:"{m}",id:"a"]' for m in ("big", "small")]
    assert len(cached(shell, "--state", "failed")) == 2
    assert len(cached(shell, "--step", "judge")) == 2
    assert "Would clear 2" in shell("cache", "clear", pattern, "--dry-run").out
    assert "Cleared 2" in shell("cache", "clear", pattern).out
    assert cached(shell, pattern) == []
    assert "Added 2 calls" in shell("cache", "adopt", job).out
    assert len(cached(shell, pattern)) == 2


def test_nothing_acts_on_everything_by_accident(shell):
    job = launch(a="x")
    for arguments in [[], [""], ["--state", "completed"], ["--all"], ["v1/answer", "--all"]]:
        shell("cache", "clear", *arguments, status=2)
    shell("cache", "clear", "--step", "")
    for arguments in [[], [""], [job, "zz"]]:
        shell("jobs", "delete", *arguments, status=2)
    assert (len(cached(shell)), len(shell.jobs())) == (4, 1)
    shell("cache", "clear", "--all", "--yes")
    assert cached(shell) == []


def test_gc_removes_only_what_nothing_uses(shell):
    job = launch(a="x")
    shell("cache", "clear", "v1")
    assert "nothing to remove" in shell("gc").out
    shell("jobs", "delete", job)
    assert "Would remove" in shell("gc", "--dry-run").out
    assert "Removed" in shell("gc").out
    assert "nothing to remove" in shell("gc").out


def test_a_job_moves_to_another_project(shell):
    job = launch(a="x")
    result = shell("show", "--json").json
    shell("jobs", "export", job, "study.fxtr")
    (shell.folder / "other").mkdir()
    assert f"cache adopt {job}" in shell("-C", "other", "jobs", "import", "../study.fxtr").out
    assert shell("show", job, "--json").json == result
    assert cached(shell) == []
    shell.write("other/bad.fxtr", "not an archive")
    shell("jobs", "import", "bad.fxtr", status=2)


def test_arrays_keep_their_versions(shell):
    shell.write("one.csv", "id,text\na,x\n2,y")
    shell.write("two.csv", "id,text\n2,3")
    shell.write("wider.csv", "id,text,level\na,x,1")
    assert "version 1: 2 rows" in shell("arrays", "import", "cases", "one.csv", "--dims", "id").out
    assert "unchanged" in shell("arrays", "import", "cases", "one.csv").out
    shell("arrays", "import", "cases", "two.csv", "--upsert")
    assert shell("arrays", "show", "cases", "--json").json == [
        {"id": "2", "text": "3"},
        {"id": "a", "text": "x"},
    ]
    shell("arrays", "import", "cases", "wider.csv", "--upsert", status=2)
    assert "type has changed" in shell("arrays", "import", "cases", "wider.csv").out
    assert [each["version"] for each in shell("arrays", "list", "--json").json] == [3]
    assert [each["rows"] for each in shell("arrays", "list", "cases", "--json").json] == [2, 2, 1]

    shell("arrays", "export", "cases", "first.jsonl", "--version", 1)
    assert fxtr.read("first.jsonl", dims=["id"]) == fxtr.read("one.csv", dims=["id"])
    assert "--yes" in shell("arrays", "delete", "cases", status=2).err
    shell("arrays", "delete", "cases", "--yes")
    assert "no array named" in shell("arrays", "show", "cases", status=2).err


def test_a_file_that_cannot_be_read_leaves_no_store(shell):
    shell.write("twice.csv", "id,text\n1,x\n1,y")
    assert "twice.csv" in shell("arrays", "import", "a", "twice.csv", "--dims", "id", status=2).err
    assert not (shell.folder / ".fxtr").exists()
