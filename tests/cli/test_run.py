import pytest

import fxtr
from fxtr.cli.exits import Mistake
from fxtr.cli.inputs import read_inputs
from fxtr.project.settings import Project
from tests.cli.study import DEFINITIONS, GUARDED, calls

LAUNCHES = {
    "run": GUARDED,
    "launch_cli": """
        from fxtr.project.running import launch_cli
        launch_cli(flow, {"texts": TEXTS}, anchor=__file__, root="v1", label="own")
    """,
    "run_job": """
        import asyncio
        from fxtr.project.running import open_local_client, run_job

        async def main():
            async with open_local_client(__file__) as client, asyncio.TaskGroup() as tasks:
                tasks.create_task(run_job(client, flow, {"texts": TEXTS}, root="v1", label="own"))

        asyncio.run(main())
    """,
    "thread": """
        from concurrent.futures import ThreadPoolExecutor
        job = ThreadPoolExecutor().submit(fxtr.run, flow, {"texts": TEXTS}, root="v1").result()
        print(job.result)
    """,
}


@pytest.mark.parametrize("launch", LAUNCHES)
def test_a_script_that_launches_itself_is_planned_and_overridden(shell, launch):
    shell.write("study.py", DEFINITIONS, 'print("noise")', LAUNCHES[launch])
    plan = shell.process("plan", "study.py", "--limit", "id=2", "--json").json
    assert plan["nodes"]["mark"]["new"] == 2
    assert calls() == []
    assert not (shell.folder / ".fxtr").exists()

    options = ["--root", "v2", "--label", "mine", "--limit", "id=1", "--max-cost", "3"]
    options += ["--max-concurrency", "2", "--executor", "thread", "--overwrite-cache-conflicts"]
    done = shell.process("run", "study.py", "--input", 'texts=["x", "y"]', *options)
    assert "x!" in done.out
    assert calls() == ["x"]
    status = shell("jobs", "status", "--json").json
    assert (status["root"], status["label"]) == ("v2", "mine")
    assert status["options"] == {
        "limit": {"id": 1},
        "max_cost": 3.0,
        "max_concurrency": 2,
        "executor": "thread",
        "overwrite_cache_conflicts": True,
    }


def test_the_cache_is_the_same_however_a_script_is_started(shell):
    shell.write("study.py", DEFINITIONS, GUARDED)
    given = ["--root", "v1", "--input", 'texts:id=["a", "b", "c"]']
    shell.python("study.py")
    shell.python("-m", "fxtr", "run", "study.py")
    shell.process("run", "study.py", "--workflow", "flow", *given)
    shell.process("run", "study.flow", *given)
    assert calls() == ["a", "b", "c"]
    assert [job["cached"] for job in shell.jobs()] == [3, 3, 3, 0]


def test_a_script_that_only_defines_workflows_runs_the_outermost(shell):
    outer = """
        @fxtr.workflow
        async def inner(context, text: fxtr.ScalarHandle[str]) -> fxtr.ScalarHandle[str]:
            return context.run_step("mark", mark, {"text": text})

        @fxtr.workflow
        async def flow(context, text: fxtr.ScalarHandle[str]):
            return context.run_child_workflow("inner", inner, {"text": text})
    """
    shell.write("study.py", DEFINITIONS, outer)
    assert "inner/mark" in shell.process("plan", "study.py", "-i", "text=1.10").out
    assert "1.10!" in shell.process("run", "study.py", "-i", "text=1.10").out
    assert "text" in shell.process("run", "study.py", status=2).err


def test_a_workflow_of_the_projects_modules_runs_by_name(shell):
    shell.write("pyproject.toml", '[tool.fxtr]\nmodules = ["lab.study"]')
    shell.write(
        "src/lab/study.py", DEFINITIONS.replace("@fxtr.workflow", '@fxtr.workflow(name="go")')
    )
    assert "a!" in shell.process("run", "go", "-i", 'texts:id=["a"]').out
    assert "known: go" in shell.process("run", "og", status=2).err


def test_an_error_in_a_script_shows_its_frames_alone(shell):
    shell.write("study.py", "import sys, fxtr", "print(sys.argv[1:])", "fxtr.read('absent.csv')")
    done = shell.process("run", "study.py", "--", "--fast", "1", status=1)
    assert done.out == "['--fast', '1']\n"
    assert done.err.count("File ") == 1 and 'study.py", line 3' in done.err
    shell.write("study.py", "def (")
    assert "SyntaxError" in shell.process("run", "study.py", status=1).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "There is no script at absent.py"),
        (["book.ipynb"], "in a cell"),
        (["x.py", "--limit", "5"], "as in --limit task=5"),
        (["x.py", "--limit", "id=0"], "1 or more"),
        (["x.py", "-i", "a=1", "-i", "a=2"], "twice"),
        (["x.py", "--root", "a["], "not an address"),
    ],
)
def test_mistakes_are_named_before_anything_runs(shell, arguments, message):
    assert message in shell("run", *arguments, status=2).err
    assert list(shell.folder.iterdir()) == []


@fxtr.workflow(inputs={"name": str, "note": str | None, "heats": ("[heat: str]", float)})
async def typed(context, name, note, heats, anything=None):
    return heats


def test_inputs_are_read_by_their_declared_types(shell):
    store = Project.find(shell.folder).open_store()

    def read(target, text, **own):
        return read_inputs({target: text}, typed, own, store)[target.partition(":")[0]]

    assert [read("name", text) for text in ["007", "a.csv", '"@a"', "null", "[1"]] == [
        *["007", "a.csv", "@a", "null", "[1"]
    ]
    assert read("note", "null") is None
    assert [read("anything", text) for text in ["0.5", "true", "small"]] == [0.5, True, "small"]
    assert list(read("heats", "[0, 0.5]").items()) == [(("0",), 0.0), (("0.5",), 0.5)]
    assert list(read("heats", '{"hot": 1}').items()) == [(("hot",), 1.0)]
    assert read("anything:heat", "[0, 0.5]") == read("heats", "[0, 0.5]")
    assert list(read("anything:n", "[2, 1]").items()) == [((1,), 1), ((2,), 2)]
    sizes = fxtr.Array.from_items([], ("[n: int]", str))
    assert list(read("anything", '{"7": "a"}', anything=sizes).items()) == [((7,), "a")]

    shell.write("rows.csv", "id,text\n1,x")
    assert read("anything:id", "rows.csv")[1] == {"text": "x"}
    own = fxtr.Array.infer_from_records([{"id": "a", "text": "y"}], ["id"])
    assert read("anything", "rows.csv", anything=own)["1"] == {"text": "x"}

    shell("arrays", "import", "rows", "rows.csv", "--dims", "id")
    assert store.objects.load(read("anything", "@rows:1"))[1] == {"text": "x"}
    for target, text in [("heats", "1"), ("heats", "[1,"), ("heats", "@no"), ("no", "1")]:
        with pytest.raises(Mistake):
            read(target, text)
