"""Identity follows the code that runs, wherever it came from and whatever its file says now."""

import importlib
import sys
from pathlib import Path

import pytest

from fxtr.experiment.code import capture, changes, identify

SCRIPT = """
import json, pathlib
from fxtr.experiment.code import capture, identify
DATA = pathlib.Path(__file__).resolve().parent / "data.csv"
LABELS = {"yes", "no", "maybe", ("a", frozenset("xyz"))}
class Label:
    def check(self, x): return x in {"p", "q", "r"}
def one(): return 1
def two(): return 2
EITHER = {one, two}
def step(x):
    assert x in LABELS, "unknown"
    return json.dumps(x), Label(), DATA, EITHER, __name__, __file__
capture(step)
print(identify(step).digest)
"""


def test_location_hash_seed_and_way_of_starting_cost_nothing(project):
    project.write({"a.py": SCRIPT, "moved/b.py": SCRIPT, "test_c.py": SCRIPT + "def test(): pass"})
    digest = project.python("a.py", PYTHONHASHSEED="1")
    assert project.python("moved/b.py", PYTHONHASHSEED="2") == digest
    assert project.python("-c", "import moved.b", PYTHONHASHSEED="3") == digest
    assert digest in project.python(
        "-m", "pytest", "-s", "test_c.py", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    )


def test_every_python_gives_the_same_digest(project):
    identity = project.identify((Path(__file__).parent / "golden.py").read_text(encoding="utf-8"))
    assert identity.digest == "288d312e89adfb73b7311f71f393f74888b7ab2c08f7c505a1391c3b8d043e85"


def files(number):
    return {
        "main.py": f"import lib\ndef step(): return lib.f() + {number}",
        "lib.py": f"def f(): return {number}",
    }


def test_an_edit_after_import_changes_nothing_until_reload(project):
    old, new = project.identify(files(1)), project.identify(files(2))
    main = project.load({"main.py": files(1)["main.py"], "lib.py": files(1)["lib.py"]})
    project.write(files(2))
    assert identify(main.step) == old
    importlib.reload(main.lib)
    assert changes(old, identify(main.step)) == ["f in lib.py"]
    assert identify(importlib.reload(main).step) == new


@pytest.mark.parametrize("edited", ["def step(): return 2", "def step(: return", "", "\0"])
def test_an_edit_before_capture_is_never_recorded_for_the_old_code(project, edited):
    project.write("def step(): return 1")
    main = importlib.import_module("main")
    project.write(edited)
    capture(main.step)
    running = identify(main.step)
    assert "not available" in running.symbols["step"].source
    assert running.digest != project.identify("def step(): return 2").digest


def test_a_deleted_file_still_has_its_source(project):
    main = project.load("def step(): return 1")
    (project.directory / "main.py").unlink()
    assert identify(main.step).symbols["step"].source == "def step(): return 1"


def test_line_endings_and_encodings_cost_nothing(project):
    text = "def step():\n\x0c\n    return 'é', '''a\nb'''\n"
    clean = project.identify(text)
    latin = ("# coding: latin-1\n" + text).encode("latin-1")
    for data in (text.replace("\n", "\r\n").encode("utf-8-sig"), latin):
        (project.directory / "main.py").write_bytes(data)
        assert project.identify({}) == clean


@pytest.mark.parametrize("start", ["-c", "stdin", "exec"])
def test_code_without_a_file_gets_a_safe_identity(project, start):
    def digest(body=1, constant=1, helper=1):
        project.write({"lib.py": f"def f(): return {helper}"})
        text = (
            f"from fxtr.experiment.code import identify\nN = {constant}\n"
            f"class K:\n def __init__(self): self.n = {body}\n"
            "def step():\n from lib import f\n return f() + N + K().n in {'a', 'b', 'c'}\n"
            "print(identify(step).digest)"
        )
        if start == "stdin":
            return project.python("-", stdin=text)
        return project.python("-c", text if start == "-c" else f"exec({text!r}, {{}})")

    assert len({digest(), digest(), digest(body=2), digest(constant=2), digest(helper=2)}) == 4


def test_notebook_cells(project):
    definitions = "import asyncio, json\nN = 1\ndef step(x):\n    return json.dumps(x) * N\n"
    cells = [
        "from fxtr.experiment.code import *",
        definitions + "capture(step)\n%time pass\nawait asyncio.sleep(0)",
        "first = identify(step)\nprint('>', first.digest)",
        "N = 2",
        "print('>', changes(first, identify(step)))",
        "N = 1\ndef step(x):\n    return json.dumps(x) + N",
        "print('>', changes(first, identify(step)))",
        "def step(x):\n    return json.dumps(x)*N  # as it was",
        "print('>', changes(first, identify(step)))",
    ]
    shell = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"for cell in {cells!r}: InteractiveShell.instance().run_cell(cell).raise_error()"
    )
    printed = project.python("-c", shell, IPYTHONDIR=str(project.directory / "ipython"))
    assert [line[2:] for line in printed.splitlines() if line.startswith(">")] == [
        project.identify(definitions).digest,
        "['N in the notebook']",
        "['step in the notebook']",
        "[]",
    ]


def test_installed_packages_count_only_for_their_own_steps(project, monkeypatch):
    monkeypatch.syspath_prepend(project.directory / "site-packages")

    def digests(number):
        main = project.load(
            {
                "main.py": "import tool.steps\nfrom tool.lib import f\n"
                "def step():\n import heavy\n return f(), tool.lib.f()",
                "site-packages/heavy.py": "",
                "site-packages/tool/__init__.py": "",
                "site-packages/tool/lib.py": f"def f(): return {number}",
                "site-packages/tool/steps.py": "from . import lib\ndef step(): return lib.f()",
            }
        )
        return identify(main.step), identify(main.tool.steps.step)

    (ours, theirs), (ours_after, theirs_after) = digests(1), digests(2)
    assert changes(ours, ours_after) == []
    assert changes(theirs, theirs_after) == ["f in lib.py"]
    assert "heavy" not in sys.modules


def test_a_project_installed_in_editable_mode_counts(project):
    script = (
        "import site; site.addsitedir('site-packages')\nimport tool\n"
        "from fxtr.experiment.code import identify\nprint(identify(lambda: tool.f()).digest)"
    )
    project.write({"main.py": script, "site-packages/tool.pth": str(project.directory / "src")})
    digests = set()
    for number in (1, 2):
        project.write({"src/tool/__init__.py": f"def f(): return {number}"})
        digests.add(project.python("main.py"))
    assert len(digests) == 2


def test_nothing_heavy_is_imported(project):
    project.write(SCRIPT + "import sys\nprint(*sys.modules)")
    assert {"numpy", "pyarrow", "duckdb", "rich"}.isdisjoint(project.python("main.py").split())


def test_the_source_shown_is_the_one_imported_even_if_the_body_is_the_same(project):
    main = project.load("def step(n=1): return n")
    project.write("def step(n=22): return n")
    assert identify(main.step).symbols["step"].source == "def step(n=1): return n"
    assert identify(importlib.reload(main).step).symbols["step"].source.startswith("def step(n=22)")


def test_reloading_gives_state_a_new_start(project):
    text = "n = {}\nclass A:\n def f(self):\n  global n\n  n += 1\ndef step(): A().f()"
    main = project.load(text.format(0))
    old, kept = identify(main.step), main.A
    project.write(text.format(10))
    assert changes(old, identify(importlib.reload(main).step)) == ["n in main.py"]
    assert main.A is not kept
