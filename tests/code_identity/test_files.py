"""Files that a step reads as it runs. In each case `«old|new»` marks the edit."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest

from fxtr.experiment.code import Survey, changes, files, identify
from tests.code_identity.test_edits import label, version

PRELUDE = """\
import asyncio, functools, glob, gzip, json, os, pathlib, shutil, sqlite3, types
from pathlib import Path
HERE = Path(__file__).resolve().parent
PROMPTS = HERE / "prompts"
RUBRIC = PROMPTS / "judge.txt"
"""
LOAD = "def load(name): return (PROMPTS / f'{name}.txt').read_text()\n"
READ = "def step(x): return RUBRIC.read_text()\n"
JUDGE = """\
class Judge:
    def __init__(self, path): self.path = Path(path)
    def ask(self): return self.path.read_text()
    def note(self): self.path.write_text("")
    @functools.cached_property
    def prompt(self): return self.path.read_text()
"""


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.directory)


def study(code, **others):
    prompts = {"prompts/judge.txt": "Be «kind|harsh».", "prompts/answer.txt": "Answer."}
    return {"main.py": PRELUDE + code, **prompts, **others}


def step(expression):
    return f"def step(x): return {expression}"


BY_NAME = [
    READ,
    step("Path('prompts/judge.txt').read_text(encoding='utf-8')"),
    step("pathlib.Path('prompts', 'judge.txt').read_bytes()"),
    step("open('./prompts/../prompts/judge.txt', 'rb').read()"),
    step("json.load(open(file=str(RUBRIC)))"),
    step("(HERE / 'prompts' / 'judge.txt').open().read()"),
    step("gzip.open(RUBRIC, 'rt')"),
    step("open(os.path.join(os.path.dirname(os.path.abspath(__file__)), 'prompts/judge.txt'))"),
    step("Path(__file__).parents[0].joinpath('prompts', 'judge').with_suffix('.txt').open()"),
    step("open(f'{PROMPTS}/judge' + '.txt')"),
    step("open('%s/judge.txt' % PROMPTS)"),
    step("open('{}/{name}.txt'.format(PROMPTS, name='judge'))"),
    step("open(RUBRIC if x else 'absent.txt')"),
    step("RUBRIC.read_text() if RUBRIC.exists() else ''"),
    step("asyncio.to_thread(RUBRIC.read_text)"),
    step("[open(path) for path in ('absent.txt', RUBRIC)]"),
    "import pandas as pd\n" + step("pd.read_csv(RUBRIC, sep=',')"),
    "import numpy as np\n" + step("np.load(RUBRIC)"),
    "import numpy as np\n" + step("np.genfromtxt(RUBRIC)"),
    "import fxtr\n" + step("fxtr.read(RUBRIC)"),
    "def step(x):\n from polars import scan_csv\n return scan_csv(RUBRIC)",
    "def step(x, path='prompts/judge.txt'): return open(path)",
    "def step(x):\n folder = HERE / 'prompts'\n path = folder / 'judge.txt'\n return path.open()",
    "def step(x):\n path = RUBRIC\n path.read_text()\n path = HERE / 'log'\n path.touch()",
    "def step(x):\n shutil.copy(RUBRIC, 'copy.txt')",
    "def step(x):\n Path('log').write_text(str(RUBRIC))\n return RUBRIC.open()",
    "def step(x):\n (PROMPTS / f'{x}.txt').touch()\n return RUBRIC.open()",
    "C = {'judge': RUBRIC, 'answer': PROMPTS / 'answer.txt'}\n" + step("open(C['judge'])"),
    "C = {'judge': RUBRIC}\n" + step("open(C.get(x))"),
    "args = types.SimpleNamespace(rubric='prompts/judge.txt')\n" + step("open(args.rubric)"),
    "@functools.cache\ndef rubric(): return RUBRIC.read_text()\n" + step("rubric()"),
    "def make(path): return lambda x: open(path)\nstep = make(RUBRIC)",
    "def read(path):\n path = Path(path)\n return path.read_text()\n" + step("read(RUBRIC)"),
    "def at(name): return PROMPTS / name\n" + step("at('judge.txt').open(), at('log').touch()"),
    "def save(path): print(path)\n" + step("save(RUBRIC), RUBRIC.open()"),
    "def step(x):\n def read(path): return open(path)\n return read(RUBRIC)",
    "def step(x):\n if (path := RUBRIC).exists(): return open(path)",
    "import enum\nR = enum.Enum('R', {'J': 'judge.txt'})\n" + step("open(PROMPTS / R.J.value)"),
    "class C:\n @property\n def path(self): return RUBRIC\nX = C()\n" + step("open(X.path)"),
    step("open(os.getenv('RUBRIC', 'prompts/judge.txt')), json.dump(str(RUBRIC), x)"),
    step("open({'judge': RUBRIC}[x].parent / f'{RUBRIC.stem}.txt')"),
    LOAD + "judge = functools.partial(load, 'judge')\n" + step("judge()"),
    LOAD + step("load('judge')"),
    LOAD + "def ask(role): return load(name=role)\n" + step("ask('judge')"),
    LOAD + "other = load\n" + step("other('judge')"),
    JUDGE + "J = Judge(RUBRIC)\n" + step("J.ask()"),
    JUDGE + "J = Judge(RUBRIC)\n" + step("J.prompt"),
    JUDGE + "J, LOG = Judge(RUBRIC), Judge('log')\n" + step("J.ask(), LOG.note()"),
    JUDGE + step("Judge('prompts/judge.txt').ask()"),
    "import jinja2\nE = jinja2.Environment(loader=jinja2.FileSystemLoader(PROMPTS))\n"
    + step("E.get_template('judge.txt')"),
    "from jinja2 import *\n"
    + step("Environment(loader=FileSystemLoader('prompts')).get_template('judge.txt')"),
]
BY_PATTERN = [
    step("(PROMPTS / f'{x}.txt').read_text()"),
    step("(PROMPTS / x.name).read_text()"),
    step("open('prompts/' + x + '.txt')"),
    step("open(os.path.join(PROMPTS, x))"),
    step("[path.read_text() for path in sorted(PROMPTS.glob('*.txt'))]"),
    step("[path.read_text() for path in HERE.rglob('*.txt')]"),
    step("[open(path) for path in glob.glob('prompts/*')]"),
    LOAD + step("load(x)"),
    LOAD + step("load(x), (PROMPTS / 'log').parent.mkdir(exist_ok=True)"),
    LOAD + step("load('answer'), list(map(load, x))"),
]


def edited(project, files):
    old, new, back = (project.identify(version(files, number)) for number in (1, 2, 1))
    assert back.digest == old.digest
    assert "kind" not in repr(old)
    return changes(old, new)


@pytest.mark.parametrize("code", BY_NAME + BY_PATTERN, ids=label)
def test_an_edit_is_noticed_and_named(project, code):
    assert edited(project, study(code)) == ["prompts/judge.txt"]
    assert ("prompts/answer.txt" in repr(project.identify({}))) == (code in BY_PATTERN)


@pytest.mark.parametrize(
    "code",
    [
        step("RUBRIC.exists(), os.path.getsize(RUBRIC), print(RUBRIC)"),
        step("open(x), open(HERE / x), open(f'{x}/judge.txt'), Path(x).parent.open()"),
        step("open(PROMPTS)"),
        step("open(RUBRIC, 'r+')"),
        step("open(RUBRIC).read(), open('prompts/judge.txt', mode='a')"),
        step("open(RUBRIC).read(), RUBRIC.open('w')"),
        step("open(RUBRIC).read(), RUBRIC.write_text(x)"),
        step("open(RUBRIC).read(), RUBRIC.touch()"),
        step("open(RUBRIC).read(), RUBRIC.unlink()"),
        step("open(RUBRIC).read(), RUBRIC.rename(x)"),
        step("open(RUBRIC).read(), x.replace(RUBRIC)"),
        step("open(RUBRIC).read(), os.replace(x, RUBRIC)"),
        step("open(RUBRIC).read(), os.remove(RUBRIC)"),
        step("open(RUBRIC).read(), shutil.copy(x, RUBRIC)"),
        step("open(RUBRIC).read(), shutil.rmtree(PROMPTS)"),
        step("open(RUBRIC).read(), sqlite3.connect(RUBRIC)"),
        step("open(RUBRIC).read(), x.to_csv(RUBRIC)"),
        step("open(RUBRIC).read(), x.save(1, RUBRIC)"),
        LOAD + step("load(x), (PROMPTS / f'{x}.txt').write_text(x)"),
        LOAD + step("PROMPTS.mkdir(exist_ok=True), os.system(x), load(x)"),
        "class C:\n def __getitem__(self, k): return open(PROMPTS / k)\n"
        " def __setitem__(self, k, v): open(PROMPTS / k, 'w')\nX = C()\ndef step(x): X[x] = X[x]",
        READ + "def note(path): open(path, 'a')\ndef other_step(x): note(RUBRIC)",
        JUDGE + "J = Judge(RUBRIC)\n" + step("J.ask(), J.note()"),
        "def unused(): return RUBRIC.read_text()\n" + step("1"),
    ],
    ids=label,
)
def test_state_and_files_that_are_not_read_do_not_count(project, code):
    assert edited(project, study(code)) == []


@pytest.mark.parametrize("name", [".env", ".env.local", "api_key.txt", ".netrc", "secrets.yaml"])
def test_a_credential_file_does_not_count(project, name):
    assert edited(project, study(step(f"open({name!r})"), **{name: "«a|b»"})) == []


def test_devices_and_pipes_are_not_opened(project):
    os.mkfifo("pipe")
    Path("uptime").symlink_to("/proc/uptime")
    names = ["pipe", "uptime", "/dev/zero", "/proc/self/stat", "a" * 5000, "\0", "~nobody-here/a"]
    assert list(project.identify(step(f"[open(name) for name in {names}]")).symbols) == ["step"]


def test_included_templates_and_modules_of_computed_names_count(project):
    code = "import jinja2\nE = jinja2.Environment(loader=jinja2.FileSystemLoader('prompts'))\n"
    outer = {"prompts/outer.j2": "{% include 'judge.txt' %}{% include 'outer.j2' %}"}
    assert edited(project, study(code + step("E.get_template('outer.j2')"), **outer)) == [
        "prompts/judge.txt"
    ]
    code = "import importlib\n" + step("importlib.import_module(f'tasks.{x}')")
    assert edited(project, study(code, **{"tasks/a.py": "N = «1|2»"})) == ["tasks/a.py"]


def test_files_that_come_go_and_swap_are_named(project):
    both = project.identify(study(LOAD + step("load(x)")))
    Path("prompts/judge.txt").rename("judge.txt")
    one = project.identify({})
    assert changes(both, one) == changes(one, both) == ["prompts/judge.txt"]
    many = project.identify({f"prompts/{n}.txt": "" for n in range(9)})
    assert changes(one, many)[4:] == ["prompts/4.txt", "4 more files"]
    swapped = {"main.py": step("open('a/p'), open('b/p')"), "a/p": "«1|2»", "b/p": "«2|1»"}
    assert sorted(edited(project, swapped)) == ["a/p", "b/p"]


def test_moving_the_project_costs_nothing(project):
    show = "\nfrom fxtr.experiment.code import identify\nprint(identify(step).digest)"
    project.write({f"a/{name}": text for name, text in study(READ + show).items()})
    digest = project.python("a/main.py")
    shutil.copytree("a", "b/c")
    assert project.python("b/c/main.py") == digest


def test_large_folders_and_files_are_not_read(project, monkeypatch):
    monkeypatch.setattr(hashlib, "file_digest", None)
    project.write({f"images/{n}.png": "" for n in range(1001)})
    assert list(project.identify(step("open(f'images/{x}.png')")).symbols) == ["step"]
    with Path("weights").open("wb") as file:
        file.truncate(files._MOST_BYTES + 1)
    old = project.identify(step("open('weights')"))
    assert changes(old, project.identify({})) == []
    os.utime("weights", (1, 1))
    assert changes(old, project.identify({})) == ["weights"]


def test_a_job_hashes_a_file_once_unless_it_has_changed(project, monkeypatch):
    main, hashed, real = project.load(study(READ)), [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: hashed.append(1) or real(*given))
    survey = Survey()
    first = survey.identify(main.step)
    assert survey.identify(main.step) == first and len(hashed) == 1
    project.write({"prompts/judge.txt": "Be brief."})
    assert survey.identify(main.step) != first
    survey.close()


def test_an_edit_during_a_job_is_told_from_a_touch(project):
    main, survey = project.load(study(READ)), Survey()
    code, file = survey.identify(main.step), project.directory / "prompts/judge.txt"
    kept = file.read_text()
    os.utime(file, (1, 1))
    assert survey.edited_file(code) is None
    for text in ("Be brief.", kept):  # calls may have read either
        file.write_text(text)
        assert survey.edited_file(code) == file
    survey.close()


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("if RUBRIC.exists() and x in RUBRIC.read_text(): raise KeyError", False),
        ("if os.path.exists(RUBRIC):\n        if x in open(RUBRIC).read(): os._exit(1)", False),
        ("while RUBRIC.read_text() != 'go': time.sleep(1)", False),
        ("if x in RUBRIC.read_text(): raise KeyError", True),
        ("if RUBRIC.exists() and x in RUBRIC.read_text(): return 1", True),
        ("if RUBRIC.exists() and not (text := RUBRIC.read_text()): raise KeyError", True),
        ("subprocess.run(['tool', x])\n    return RUBRIC.read_text()", False),
        ("tool(x)\n    return open(f'prompts/{x}.txt').read()", False),
        ("text = RUBRIC.read_text()\n    return tool(text)", True),
        ("subprocess.run(\n        ['tool', RUBRIC.read_text()]\n    )", True),
    ],
)
def test_a_switch_and_another_programs_output_are_not_inputs(project, body, counts):
    tool = "import subprocess, time\ndef tool(x): subprocess.check_call(['tool', x])\n"
    found = project.identify(version(study(f"{tool}def step(x):\n    {body}\n"), 1))
    assert ("file prompts/judge.txt" in found.symbols) == counts


def test_a_functools_cache_gives_up_an_edited_file(project):
    code = LOAD + "@functools.cache\ndef rubric(): return load('judge')\n" + step("rubric()")
    main = project.load(version(study(code), 1))
    identify(main.step)
    assert main.step(1) == "Be kind."
    identify(main.step)
    assert main.rubric.cache_info().currsize == 1
    project.write({"prompts/judge.txt": "Be harsh."})
    assert identify(main.step) == project.identify({})
    assert main.step(1) == "Be harsh."


@pytest.mark.parametrize(
    "code",
    [
        "kept = None\ndef step(x):\n global kept\n kept = kept or RUBRIC.read_text()\n return kept",
        LOAD + "KEPT = {}\ndef step(x):\n if not KEPT: KEPT[x] = load('judge')\n return KEPT[x]",
        JUDGE + "J = Judge(RUBRIC)\n" + step("J.prompt"),
    ],
    ids=label,
)
def test_old_content_in_a_memo_is_never_recorded_as_the_new(project, code):
    main = project.load(version(study(code), 1))
    first = identify(main.step).digest
    main.step(1)
    assert identify(main.step).digest == first
    project.write({"prompts/judge.txt": "Be harsh."})
    assert main.step(1) == "Be kind."
    assert identify(main.step).digest not in (first, project.identify({}).digest)
