"""Workers run the code that the launcher identified, wherever it was defined."""

import textwrap

import pytest

LAUNCH = """
    @fxtr.workflow
    async def flow(context, n):
        return context.run_step("node", work, {"n": n}, map_over=["i"])

    job = fxtr.run(flow, {"n": numbers(3)}, root=sys.argv[1], executor=sys.argv[1])
    print(list(job.result.values()))
"""


def write(directory, **files):
    for name, text in files.items():
        path = directory / f"{name.replace('__', '/', 1).replace('init', '__init__')}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))


def printed(launch, executor):
    return launch.run(executor)[0].splitlines()[-1]


def test_a_script_without_a_guard_runs_once(script, remote):
    launch = script(
        """
    import enum, functools, threading, typing, xml.dom.minidom
    from dataclasses import dataclass, field
    import msgspec

    note("top level")
    LOCK, SEEN = threading.Lock(), []

    class Mood(enum.Enum):
        GOOD = "good"

    class Row(typing.TypedDict):
        text: str

    class Pair(typing.NamedTuple):
        left: int
        right: int = 2

    class Settings(msgspec.Struct, frozen=True):
        scale: int = 10
        names: list[str] = []
        def scaled(self, n):
            return n * self.scale

    @dataclass(frozen=True, slots=True)
    class Inner(fxtr.DataclassEntity, fxtr_type="Inner"):
        mood: "Mood"

    @dataclass(frozen=True)
    class Outer(fxtr.DataclassEntity, fxtr_type="Outer"):
        inner: "fxtr.BoundID[Inner]"
        tags: "tuple[str, ...]" = field(default_factory=tuple)

    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    SETTINGS = Settings(scale=3)

    @fxtr.step
    async def work(context, n: int) -> Row:
        with LOCK:
            SEEN.append(n)
        stored = await context.store(Outer(await context.store(Inner(Mood.GOOD))))
        inner = await context.load((await context.load(stored.entity_id)).inner)
        tag = xml.dom.minidom.parseString("<a/>").firstChild.tagName
        scale = msgspec.json.decode('{"scale": 5}', type=Settings).scaled(SETTINGS.scaled(n))
        return Row(text=f"{inner.mood is Mood.GOOD} {fibonacci(60) % 97} {Pair(n)} {tag} {scale}")
    """
        + LAUNCH
    )
    assert printed(launch, remote) == printed(launch, "thread")
    assert launch.calls() == {"top level": 2}


def test_a_package_arrives_as_it_was_in_memory(script, remote, tmp_path):
    write(
        tmp_path,
        study__init="",
        study__settings="OFFSET = 1\nSCALE = 1\nunsendable = (n for n in [])",
        study__late="def bonus():\n    return 1000",
        study__graders="def grade_a(n):\n    return 7",
        study__steps="""
            from __future__ import annotations
            from pathlib import Path
            import fxtr
            from . import graders, settings

            BASE = int(Path("base.txt").read_text())

            class Grader:
                def grade(self, n: int) -> int:
                    return getattr(graders, "grade_" + "a")(n)

            @fxtr.step
            def work(n: int) -> int:
                from .late import bonus
                return BASE + settings.OFFSET + n * settings.SCALE + bonus() + Grader().grade(n)
        """,
    )
    (tmp_path / "base.txt").write_text("20000")
    launch = script(
        """
    import shutil
    import study.late
    from study import settings
    from study.steps import work

    settings.SCALE = 100
    os.remove("base.txt")
    for name in ("settings", "late", "steps", "graders"):
        with open(f"study/{name}.py", "w") as file:
            file.write("raise SystemExit('edited')")
    """
        + LAUNCH
    )
    assert printed(launch, remote) == "[21008, 21108, 21208]"


def test_a_client_is_made_again_in_each_worker(script, remote):
    launch = script(
        """
    import sqlite3
    WHERE = ":memory:"
    database = sqlite3.connect(WHERE, check_same_thread=False)

    @fxtr.step
    def work(n: int) -> int:
        return database.execute("select ? + 1", (n,)).fetchone()[0]
    """
        + LAUNCH
    )
    assert printed(launch, remote) == "[1, 2, 3]"


@pytest.mark.parametrize(
    "setup",
    [
        'held = open("kept.txt", "w")',
        'import sqlite3; held = sqlite3.connect(":memory:"); held.execute("create table t(x)")',
    ],
)
def test_what_cannot_travel_is_named(script, setup):
    launch = script(
        f"""
    {setup}

    @fxtr.step
    def work(n: int) -> int:
        return n + bool(held)
    """
        + LAUNCH
    )
    errors = launch.run("process", status=1)[1]
    assert "launch.work cannot run in a worker: `held` cannot be sent" in errors


def test_a_step_cannot_mistake_what_was_left_behind_for_absent(script, tmp_path):
    write(tmp_path, settings="stream = (n for n in [])")
    launch = script(
        """
    import settings

    @fxtr.step
    def work(n: int) -> bool:
        try:
            return hasattr(settings, "stream")
        except Exception:
            return False
    """
        + LAUNCH
    )
    assert "`stream` cannot be sent" in launch.run("process", status=1)[1]


def test_a_step_that_cannot_be_loaded_stops_the_job(script, remote):
    launch = script(
        """
    class Picky:
        def __reduce__(self):
            return __import__, ("a_library_that_workers_lack",)

    PICKY = Picky()

    @fxtr.step
    def work(n: int) -> bool:
        return bool(PICKY)
    """
        + LAUNCH
    )
    errors = launch.run(remote, status=1)[1]
    assert "cannot be loaded in a worker. ModuleNotFoundError" in errors


def test_a_notebooks_steps_run_as_last_defined(script, remote):
    launch = script(
        '''
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    shell.user_ns.update(fxtr=fxtr, inputs={"n": numbers(2)}, executor=sys.argv[1])
    CELL = """
    from dataclasses import dataclass

    @dataclass(frozen=True)
    class Answer(fxtr.DataclassEntity, fxtr_type="Answer"):
        value: int

    @fxtr.step
    def work(n: int) -> Answer:
        return Answer(n + OFFSET)

    @fxtr.workflow
    async def flow(context, n):
        return context.run_step("node", work, {"n": n}, map_over=["i"])
    """
    RUN = """
    job = fxtr.run(flow, inputs, root="r", executor=executor)
    print([job.load(each).value for each in job.result.values()])
    """
    for cell in ["OFFSET = 10", CELL, RUN, "OFFSET = 20", RUN, CELL.replace("n +", "-n +"), RUN]:
        shell.run_cell(cell, store_history=True).raise_error()
    '''
    )
    assert launch.run(remote)[0].splitlines() == ["[10, 11]", "[20, 21]", "[20, 19]"]


def test_steps_share_in_a_worker_what_they_share_in_the_launcher(script, remote):
    launch = script(
        """
    import pydantic

    MISSING = object()
    values = (n for n in [])  # only an attribute of this name is read
    loads = 0

    class Limits(pydantic.BaseModel):
        most: int = 5

    def given(value=MISSING):
        class Inside:
            limits = Limits()
        return value is not MISSING or list({1: Inside.limits.most}.values()) != [5]

    @fxtr.step
    def first(n: int) -> int:
        global loads
        loads = 1
        return n + given()

    @fxtr.step
    def second(n: int) -> int:
        return n + given(MISSING) + 0 * loads

    @fxtr.workflow
    async def flow(context, n):
        for position, step in enumerate([first, second, first]):
            n = context.run_step(f"node{position}", step, {"n": n}, map_over=["i"])
        return n

    job = fxtr.run(flow, {"n": numbers(3)}, root="r", executor=sys.argv[1])
    print(list(job.result.values()))
    """
    )
    assert printed(launch, remote) == "[0, 1, 2]"


def test_workers_never_draw_the_same_random_numbers(script):
    launch = script(
        """
    from random import Random, getrandbits
    from numpy.random import randint

    @fxtr.step(retries=1)
    def work(n: int) -> int:
        note(getrandbits(60))
        note(randint(2**60))
        os._exit(1)
    """
        + LAUNCH
    )
    launch.run("process", status=1)
    assert len(launch.calls()) == launch.calls().total() == 12
    launch.edit("note(getrandbits(60))", "note(shared.random())")
    launch.edit("@fxtr.step(", "shared = Random(0)\n@fxtr.step(")
    assert "`shared` is a random generator" in launch.run("process", status=1)[1]


def test_a_worker_reads_its_own_environment_and_dispatches_by_type(script):
    launch = script(
        """
    from functools import singledispatch
    from os import environ

    @singledispatch
    def threads(n):
        return "unregistered"

    @threads.register
    def _(n: int):
        return environ.get("OMP_NUM_THREADS", "the launcher's")

    @fxtr.step
    def work(n: int) -> str:
        return threads(n)

    os.environ.pop("OMP_NUM_THREADS", None)
    """
        + LAUNCH
    )
    assert printed(launch, "process") == "['1', '1', '1']"
