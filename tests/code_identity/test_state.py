"""What steps change as they run does not make the next job miss the cache, and hides no edit."""

import pytest

from fxtr.experiment.code import Survey, changes, identify
from tests.code_identity.test_edits import label, version

JUDGE = """
import functools, threading
class Judge:
    made = 0
    def __init__(self, prompt):
        self.prompt, self.calls, self.seen, self.lock = prompt, 0, {}, threading.Lock()
    def configure(self, prompt): self.prompt = prompt
    def ask(self, x):
        self.calls += 1
        self._remember(x)
        return self.prompt, self.client
    def _remember(self, x): self.seen[x] = True
    @functools.cached_property
    def client(self): return object()
"""

TALLIES = [
    "from collections import Counter\nS = Counter()\ndef step(x): S['step'] += 1; return S['step']",
    "from collections import Counter\nS = Counter()\ndef step(x): S[x] += 1",
    "from collections import defaultdict\nS = defaultdict(list)\ndef step(x): S[x].append(x)",
    "S = []\ndef step(x): S.append(x); return len(S)",
    "S = {}\ndef step(x): S.setdefault(x, []).append(x)",
    "S = {}\ndef f(x):\n if x not in S: S[x] = x\n return S[x]\ndef step(x): return f(x)",
    "S = set()\ndef note(seen, x): seen.add(x)\ndef step(x): note(S, x)",
    "S = []\ndef step(x):\n log = S\n log.append(x)",
    "S = []\ndef step(x):\n global S\n S += [x]",
    "n = 0\ndef step(x):\n global n\n n += 1\n return n",
    "def make():\n n = 0\n def step(x):\n  nonlocal n\n  n += 1\n return step\nstep = make()",
    "def make():\n s = []\n def step(x): s.append(x)\n return step\nstep = make()",
    "S = []\ndef other_step(x): S.append(x)\ndef step(x): return len(S)",
    {"main.py": "import lib\ndef step(x): lib.S.append(x); lib.n += 1", "lib.py": "S = []\nn = 0"},
    {
        "main.py": "from lib import S, note\ndef other_step(x): note(x)\ndef step(x): return S",
        "lib.py": "S = []\ndef note(x): S.append(x)",
    },
    "import threading\nc = None\ndef step(x):\n global c\n c = c or threading.Lock()\n return c",
]
OTHER_STATE = [
    "S = {'calls': [0], 'model': 'a'}\ndef step(x): S['calls'][0] += 1; return S",
    "from collections import defaultdict\nS = defaultdict(list, a=[1])\ndef step(x): return S[x]",
    "def step(x, memo={}): memo[x] = x",
    "def step(x): step.calls += 1\nstep.calls = 0",
    "def step(x):\n global later\n later = x\n return later",
    "import functools\n@functools.cache\ndef f(x): return x\ndef step(x): return f(x)",
    "import itertools\nS = itertools.count()\ndef step(x): return next(S)",
    "import itertools\nS = itertools.cycle('ab')\ndef step(x): return next(S)",
    "import itertools\nS = itertools.cycle(n for n in 'ab')\ndef step(x): return next(S)",
    "import random\nS = random.Random(1)\ndef step(x): return S.random()",
    "import numpy\nS = numpy.random.default_rng(1)\ndef step(x): return S.random()",
    "import numpy\nS = numpy.zeros(9)\ndef step(x): S[x] += 1",
    "import numpy\nS = numpy.zeros(9)\ndef step(x): S[:x] = 1",
    "import queue\nS = queue.Queue()\ndef step(x): S.put(x)",
    "import threading\nS = threading.local()\ndef step(x): S.x = x",
    "import types\nS = types.SimpleNamespace(n=0)\ndef step(x): S.n += 1; return S",
    "import heapq\nS = []\ndef step(x): heapq.heappush(S, x)",
    "import sklearn.svm\nS = sklearn.svm.SVC()\ndef step(x): S.fit([[0], [x]], [0, 1])",
    "S = []\nFS = {'a': lambda x: S.append(x)}\ndef step(x): [f(x) for f in FS.values()]",
    "S = []\ndef f(x): S.append(x)\nFS = [f]\ndef step(x): list(map(lambda g: g(x), FS))",
    "S = {'a': []}\ndef log(): return S['a']\ndef step(x): log().append(x)",
    "S = []\nnote = S.append\ndef step(x): note(x)",
    JUDGE + "J = Judge('a')\ndef step(x): return J.ask(x)",
    JUDGE + "J = {'a': Judge('a')}\ndef step(x, name='a'): return J[name].ask(x)",
    JUDGE + "J = Judge('a')\ndef get(): return J\ndef step(x): return get().ask(x)",
    JUDGE + "J = Judge('a')\ndef step(x):\n judge = None or J\n return judge.ask(x)",
    JUDGE + "def step(x): Judge.made += 1; return Judge('a').ask(x)",
    JUDGE + "class Sub(Judge):\n def ask(self, x): return super().ask(x)\n"
    "J = Sub('a')\ndef step(x): return J.ask(x)",
]


def run(main, *inputs):
    for x in inputs:
        vars(main).get("other_step", main.step)(x)


@pytest.mark.parametrize("files", TALLIES + OTHER_STATE, ids=label)
def test_a_second_job_and_a_new_process_agree_with_the_first(project, files):
    main = project.load(files)
    first = identify(main.step)
    run(main, 1, 2, 3)
    assert changes(first, identify(main.step)) == []
    assert changes(first, project.identify(files)) == []


@pytest.mark.parametrize("files", TALLIES, ids=label)
def test_trying_a_step_by_hand_before_the_first_job_costs_nothing(project, files):
    fresh = project.identify(files)
    main = project.load(files)
    run(main, 1, 2)
    assert changes(fresh, identify(main.step)) == []


@pytest.mark.parametrize(
    "files",
    [
        "S = ['Be «kind|harsh».']\ndef step(x): S.append(x); return S",
        "n = «0|5»\ndef step(x):\n global n\n n += 1",
        "S = {}\ndef step(x): S['calls'] += 1; return S\nS.update(calls=0, model='«a|b»')",
        "m = None\ndef use(x):\n global m\n m = x\ndef step(x): m or use('a')\nuse('«b|c»')",
        JUDGE + "J = Judge('«a|b»')\ndef step(x): return J.ask(x)",
    ],
    ids=label,
)
def test_what_state_starts_from_counts(project, files):
    assert project.identify(version(files, 1)).digest != project.identify(version(files, 2)).digest


@pytest.mark.parametrize(
    "text",
    [
        "S = {'t': 0}\ndef step(x): return S\ndef launch(): S['t'] += 1",
        "S = {'t': 0, 'n': 0}\ndef step(x): S['n'] += 1; return S\ndef launch(): S['t'] += 1",
        "S = []\ndef step(x): return S\ndef launch(): S.append(1)",
        "S = []\ndef step(x):\n s = S\n s = list(s)\n s.append(x)\ndef launch(): S.append(1)",
        "S = []\ndef step(x):\n s = S[:]\n s.append(x)\ndef launch(): S.append(1)",
        "S = []\ndef f(s):\n s = [*s]\n s.append(1)\ndef step(x): f(S)\ndef launch(): S.append(1)",
        "t = 0\ndef step(x): return t\ndef launch():\n global t\n t += 1",
        JUDGE + "J = Judge('a')\ndef step(x): return J.ask(x)\ndef launch(): J.configure('b')",
        JUDGE + "J = Judge('a')\ndef step(x): Judge('c').configure(J.prompt)\n"
        "def launch(): J.configure('b')",
        "class C:\n t = 0\n @classmethod\n def set(cls): cls.t = 1\n"
        "def step(x): return C.t\nlaunch = C.set",
        "import random\nS = random.Random(1)\ndef step(x): return S.random()\n"
        "def launch():\n global S\n S = random.Random(2)",
    ],
    ids=label,
)
def test_what_the_launcher_changes_between_jobs_counts(project, text):
    main = project.load(text)
    first = identify(main.step)
    main.step(1)
    main.launch()
    assert identify(main.step).digest != first.digest


def job(main):
    survey = Survey()
    digest = survey.identify(main.step).digest
    main.step(1)
    survey.close()
    return digest


@pytest.mark.parametrize("files", TALLIES + OTHER_STATE, ids=label)
def test_what_jobs_alone_have_changed_is_no_edit(project, files):
    main = project.load(files)
    assert job(main) == job(main) == job(main)


@pytest.mark.parametrize(
    ("text", "edit"),
    [
        ("S = {'t': 0}\ndef step(x): S.update(n=x); return S", "S['t'] = 1"),
        ("S = {'t': 0}\ndef step(x): S[x] = x; return S", "S['t'] = 1"),
        ("import random\nS = [1, 2]\ndef step(x): random.shuffle(S); return S", "S.append(3)"),
        ("import random\nS = random.Random(1)\ndef step(x): return S.random()", "S.seed(2)"),
        ("m = None\ndef step(x):\n global m\n m = m or 'default'\n return m", "m = 'large'"),
        ("class C: t = 1\nS = C()\ndef step(x): S.t = S.t or 1; return S.t", "S.t = 2"),
        (
            "import sklearn.svm\nS = sklearn.svm.SVC()\ndef step(x): S.fit([[0], [x]], [0, 1])",
            "S.set_params(C=5)",
        ),
    ],
    ids=label,
)
def test_an_edit_between_jobs_counts_even_where_steps_write_too(project, text, edit):
    main = project.load(text)
    first = job(main)
    exec(edit, vars(main))
    identify(main.step)  # as a look at the code outside any job would
    assert first != job(main) == job(main)


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("S = {}\ndef step(x): S.setdefault('seed', 0); return S", "S['model'] = {}"),
        ("S = {}\ndef step(x): S.pop('verbose', 0); return S", "S['model'] = {}"),
        ("S = {}\ndef step(x): S.update({'prompt': x}, n=1); return S", "S['model'] = {}"),
        ("S = []\ndef step(x): S.sort(); return S", "S.append({})"),
        ("import random\nS = []\ndef step(x): random.shuffle(S); return S", "S.append({})"),
    ],
    ids=label,
)
def test_what_a_launcher_puts_in_an_empty_container_counts(project, text, setting):
    def launched(number):
        main = project.load(text)
        exec(setting.format(number), vars(main))
        return job(main)

    assert launched(1) != launched(2)
