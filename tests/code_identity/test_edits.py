"""Which edits count. In each case `«old|new»` marks the edit."""

import re

import msgspec
import pytest

from fxtr.experiment.code import CodeIdentity, changes

EDIT = re.compile(r"«(.*?)\|(.*?)»", re.DOTALL)


def version(files, number):
    files = {"main.py": files} if isinstance(files, str) else files
    return {name: EDIT.sub(lambda edit: edit[number], text) for name, text in files.items()}


def constant(value, imports=""):
    return f"{imports and 'import '}{imports}\nX = {value}\ndef step(): return X"


def kind(definition, imports=""):
    return f"{imports}\n{definition}\ndef step(): return K"


def with_helper(main):
    return {"main.py": main, "lib.py": "def f(): return «1|2»\ndef unused(): pass"}


def in_package(step):
    return {
        "main.py": "from pkg.steps import step",
        "pkg/__init__.py": "",
        "pkg/steps.py": step,
        "pkg/lib.py": "def f(): return «1|2»",
    }


IMPORTS = [
    with_helper("import lib\ndef step(): return lib.f()"),
    with_helper("import lib as other\ndef step(): return other.f()"),
    with_helper("from lib import f as g\ndef step(): return g()"),
    with_helper("from lib import *\ndef step(): return f()"),
    with_helper("def step():\n import lib\n return lib.f()"),
    with_helper("def step():\n from lib import f\n return [f() for _ in 'ab']"),
    with_helper("def step():\n import lib\n def inner(): return lib.f()\n return inner"),
    with_helper("import lib\ndef step(name): return getattr(lib, name)()"),
    with_helper("import lib\ndef step(module=lib): return module.f()"),
    with_helper("import lib\nALL = [lib]\ndef step(): return ALL[0].f()"),
    with_helper("import importlib\ndef step(): return importlib.import_module('lib').f()"),
    with_helper("from lib import f\ndef step(name): return globals()[name]()"),
    with_helper("from lib import f\ndef step(): return eval('f()')"),
    with_helper("import lib\ndef step():\n class A:\n  x = lib.f()\n return A"),
    with_helper("import lib\ndef step():\n def g(x=lib.f()): return x\n return g()"),
    with_helper("import lib\ndef step(): return {}.get(lib.f(), 0).real"),
    with_helper("import lib\nclass A:\n def __call__(self): return lib.f()\nstep = A()"),
    with_helper("def load():\n global lib\n import lib\ndef step(): return load() or lib.f()"),
    with_helper("import lib\ndef step(x): return (lib if x else None).f()"),
    with_helper("import lib\ndef step(x): return (x or lib.f)()"),
    with_helper("import lib\ndef step(x): return x[lib.f():].a(lib.unused).b"),
    with_helper("import sys\nfrom lib import f\ndef step(): return sys.modules[__name__].f()"),
    in_package("from .lib import f\ndef step(): return f()"),
    in_package("def step():\n from . import lib\n return lib.f()"),
    in_package("def step():\n from .lib import f\n return f()"),
    in_package("def step():\n import pkg.lib\n return pkg.lib.f()"),
    in_package("def step():\n import pkg.lib as lib\n return lib.f()"),
    {"main.py": "def step():\n from ns import lib\n lib.f()", "ns/lib.py": "def f(): return «1|2»"},
]

JINJA = "from jinja2 import *\nT = {}\nE = Environment(loader=DictLoader(T))\n"
CONSTANTS = [
    constant("contextvars.ContextVar('t', default=«1|2»)", "contextvars"),
    constant("struct.Struct('«i|f»')", "struct"),
    *map(constant, ["«1|1.0»", "«1|True»", "«1|'1'»", "«0.0|-0.0»", "«'a'|b'a'»", "«[1]|(1,)»"]),
    *map(constant, ["«['a','b']|['ab']»", "«[[1],2]|[[1,2]]»", "{«1|2», 'a'}", "range(«3|4»)"]),
    *map(constant, ["«{'a':1,'b':2}|{'b':2,'a':1}»", "10**5000 + «1|2»", "'\\ud800' * «300|301»"]),
    *map(constant, ["'{}«.|!»'.format", "{'«a|b»': 1}.get", "bytearray(b'«a|b»')", "«min|max»"]),
    *map(constant, ["{«1|2»: 0}.keys()", "ValueError('«a|b»')", "«str.lower|str.upper»"]),
    *map(constant, ["[lambda: 1, lambda: «2|3»]", "{'a': lambda x: (lambda: «x|-x»)}"]),
    *map(constant, ["[lambda n=n: n for n in (1, «2|3»)]", "list[«int|str»]"]),
    constant("pathlib.Path('«a|b»')", "pathlib"),
    constant("re.compile('a', «0|re.I»)", "re"),
    constant("re.compile('«a|b»').match", "re"),
    constant("decimal.Decimal('«1.0|1.00»')", "decimal"),
    constant("fractions.Fraction(1, «2|3»)", "fractions"),
    constant("datetime.datetime(2020, 1, «1|2»)", "datetime"),
    constant("datetime.timedelta(«1|2»)", "datetime"),
    constant("zoneinfo.ZoneInfo('«UTC|Asia/Tokyo»')", "zoneinfo"),
    constant("string.Template('«a|b» $x')", "string"),
    constant("textwrap.TextWrapper(width=«1|2»)", "textwrap"),
    constant("functools.partial(round, ndigits=«1|2»)", "functools"),
    constant("operator.itemgetter(«1|2»)", "operator"),
    constant("argparse.Namespace(model='«a|b»')", "argparse"),
    constant("types.SimpleNamespace(model='«a|b»')", "types"),
    constant("types.MappingProxyType({'a': «1|2»})", "types"),
    constant("collections.ChainMap({'a': «1|2»})", "collections"),
    constant("collections.deque([«1|2»])", "collections"),
    constant("collections.defaultdict(lambda: «1|2»)", "collections"),
    constant("array.array('i', [«1|2»])", "array"),
    constant("random.Random(«1|2»)", "random"),
    constant("«math|cmath».sqrt", "math, cmath"),
    constant("«json|pickle».dumps", "json, pickle"),
    constant("typing.Literal['«a|b»']", "typing"),
    constant("jinja2.Template('«a|b» {{ x }}')", "jinja2"),
    constant("itertools.cycle(['a', '«b|c»'])", "itertools"),
    constant("itertools.cycle(range(«2|3»))", "itertools"),
    constant("msgspec.json.Decoder(«int|str»)", "msgspec"),
    constant("scipy.interpolate.CubicSpline([0, 1, 2], [0, «1|2», 0])", "scipy.interpolate"),
    "import numpy\nF = __file__ + '.npz'\nnumpy.savez(F, a=«1|2»)\n" + constant("numpy.load(F)"),
    JINJA + "E.filters['f'] = «min|max»\n" + constant("E.from_string('{{ x | f }}')"),
    JINJA + "E.globals['g'] = «1|2»\n" + constant("E.from_string('{{ g }}')"),
    JINJA + "T['b'] = '«x|y»'\n" + constant("E.from_string('{% include \"b\" %}')"),
    constant("numpy.arange(5000) * (numpy.arange(5000) != «2500|2501»)", "numpy"),
    constant("numpy.zeros(«(2, 3)|(3, 2)»)", "numpy"),
    constant("numpy.array(['a', «1|2»], dtype=object)", "numpy"),
    constant("numpy.array(['2020-01-0«1|2»'], dtype='datetime64[D]')", "numpy"),
    constant("numpy.float32(«1|2»)", "numpy"),
    constant("numpy.«mean|median»", "numpy"),
    constant("numpy.«sin|cos»", "numpy"),
    constant("numpy.random.default_rng(«1|2»)", "numpy"),
    constant("numpy.random.RandomState(«1|2»)", "numpy"),
    constant("scipy.sparse.eye(«2|3», 4).tocsr()", "scipy.sparse"),
    constant("scipy.stats.norm(«0|1»)", "scipy.stats"),
    constant("pandas.DataFrame({'a': ['x', '«y|z»'], 'b': [1, None]})", "pandas"),
    constant("pandas.DataFrame({'«a|b»': [1]})", "pandas"),
    constant("pandas.Series([1], index=pandas.to_datetime(['202«0|1»'], utc=True))", "pandas"),
    constant("pandas.Categorical(['«a|b»'])", "pandas"),
    constant("polars.DataFrame({'a': [«1|2»]})", "polars"),
    constant("polars.col('«a|b»')", "polars"),
    constant("pyarrow.table({'a': [«1|2»]})", "pyarrow"),
    constant("xarray.DataArray([«1|2»])", "xarray"),
    constant("pydantic.TypeAdapter(list[«int|str»])", "pydantic"),
    constant("sklearn.svm.SVC(C=«1|2»)", "sklearn.svm"),
    constant("sklearn.svm.SVC().fit([[0], [«1|2»]], [0, 1])", "sklearn.svm"),
    constant("sklearn.tree.DecisionTreeRegressor().fit([[0], [«1|2»]], [0, 1])", "sklearn.tree"),
    constant("sklearn.pipeline.make_pipeline(sklearn.svm.SVC(C=«1|2»))", "sklearn.pipeline"),
    "from fxtr.entity_defns.array import Array\n" + constant("Array.scalar(«1|2», int)"),
    "from fxtr.entity_defns.array import Array\n"
    + constant("Array.from_items([((1,), 1)], ('[a: int]', int)).sel({'a': «1|2»})"),
    "class A:\n def __init__(self, n): self._n = n\n" + constant("A(«1|2»)"),
    "class A:\n __slots__ = ('n',)\n def __init__(self, n): self.n = n\n" + constant("A(«1|2»)"),
    "class A(str): pass\n" + constant("A('«a|b»')"),
    "class A(dict): pass\n" + constant("A(n=«1|2»)"),
    "class A:\n def close(self): pass\nX = A()\nX.model = '«a|b»'\ndef step(): return X",
    "import msgspec\nclass A(msgspec.Struct):\n n: int\n" + constant("A(«1|2»)"),
    "import pydantic\nclass A(pydantic.BaseModel):\n n: int\n" + constant("A(n=«1|2»)"),
    "import enum\nclass A(enum.Enum):\n P = 1\n Q = 2\n" + constant("A.«P|Q»"),
    "import dataclasses\nfrom fxtr.entity_defns.dataclass_entity import DataclassEntity\n"
    "@dataclasses.dataclass(frozen=True)\nclass A(DataclassEntity, fxtr_type='edits.A'):\n n: int\n"
    + constant("A(«1|2»)"),
    "X = [«1|2»]\nX.append(X)\ndef step(): return X",
    "X = {'a': «1|2», 'b': 0}\ndef step(): return X['a']",
    "import collections\nX = collections.defaultdict(list)\ndef step(k): return X[k]\n"
    "X['a'].append(«1|2»)",
    "X = {'a': «1|2»}\ndef step(): return X.get('a')",
    "def make(X):\n def step(): return X\n return step\nstep = make(«1|2»)",
    {
        "main.py": "import pathlib\n"
        + constant("pathlib.Path(__file__).with_name('prompt.txt').read_text()"),
        "prompt.txt": "Be «kind|harsh».",
    },
]

DATACLASS, MODEL = "from dataclasses import *", "from pydantic import *"
CLASSES = [
    kind("class K:\n LIMIT = «1|2»"),
    kind("class K:\n _private = «1|2»"),
    kind("class K:\n _average = staticmethod(«mean|median»)", "from statistics import *"),
    kind("class K: pass\nK.LIMIT = «1|2»"),
    kind("class K(«dict|list»): pass"),
    kind("class K:\n «@staticmethod|@classmethod»\n def f(x): pass"),
    kind("class K(Enum):\n A = «1|2»", "from enum import Enum"),
    kind("class K(Enum):\n «A|B» = 1", "from enum import Enum"),
    kind("class K(Enum):\n A = 1\nK.A._prompt = '«a|b»'", "from enum import Enum"),
    kind("class K(TypedDict):\n a: «int|str»", "from typing import *"),
    kind("class K(TypedDict, total=«True|False»):\n a: int", "from typing import *"),
    kind("class K(NamedTuple):\n a: int = «1|2»", "from typing import *"),
    kind("K = namedtuple('K', '«a|b»')", "from collections import namedtuple"),
    kind("@dataclass\nclass K:\n a: int = «1|2»", DATACLASS),
    kind("@dataclass(slots=True)\nclass K:\n a: int = «1|2»", DATACLASS),
    kind("@dataclass(order=«True|False»)\nclass K:\n a: int", DATACLASS),
    kind("@dataclass\nclass K:\n a: list = field(default_factory=lambda: [«1|2»])", DATACLASS),
    kind("K = make_dataclass('K', ['«a|b»'])", DATACLASS),
    kind("class K(BaseModel):\n a: int = Field(description='«a|b»')", MODEL),
    kind("class K(BaseModel):\n a: int = Field(le=«1|2»)", MODEL),
    kind("class K(BaseModel):\n '''Sent to the «model|judge».'''", MODEL),
    kind("class K(BaseModel):\n model_config = ConfigDict(strict=«True|False»)", MODEL),
    kind(
        "class K(BaseModel):\n a: int\n b: int\n @field_validator('«a|b»')\n def f(cls, v): pass",
        MODEL,
    ),
    kind("class K(Struct):\n a: int = «1|2»", "from msgspec import Struct"),
    kind("@attrs.define\nclass K:\n a: int = «1|2»", "import attrs"),
    "class K:\n n = «1|2»\nclass Sub(K): pass\ndef step(): return Sub().n",
    "class K:\n n = «1|2»\ndef step(x: 'list[K]'): return x[0].n",
    "from __future__ import annotations\nclass K:\n n: «int|str»\nclass Outer:\n k: K | None\n"
    "def step() -> Outer: pass",
]

FUNCTIONS = [
    "def f(x=«1|2»): return x",
    "def f(*, x=«1|2»): return x",
    "def f(«a, b|b, a»): return a",
    "«|async »def f(): return 1",
    "def f(x): return f'{x:.«2|3»f}'",
    "def f(x): return f'{x«|!r»}'",
    "def f(x):\n if x:\n  x += 1\n «| »return x",
    "def f(x): return x[«1:|:1»]",
    "def g(): return f()\ndef f(): return g() + «1|2»",
    "def f(): return f.limit\nf.limit = «1|2»",
    "f = lambda: «1|2»; g = lambda: 3",
    "g = lambda: 3; f = lambda: «1|2»",
    "import functools\n@functools.lru_cache(8)\ndef f(): return «1|2»",
    "import contextlib\n@contextlib.contextmanager\ndef f(): yield «1|2»",
    "def twice(g): return lambda: 2 * g()\n@twice\ndef f(): return «1|2»",
    "def f():\n '''Use this «tool|one».'''\nTOOLS = [f]\ndef step(): return TOOLS[0].__doc__",
]

REGISTRY = """\
R = {}
def register(f): R[f.__name__] = f
class Base:
    def __init_subclass__(cls): R[cls.__name__] = cls
"""
GRADERS = """\
import dataclasses
from fxtr.entity_defns.dataclass_bases import TaggedDataclass
class Grader(TaggedDataclass): pass
@dataclasses.dataclass(frozen=True)
class Task:
    grader: "Grader | None"
@dataclasses.dataclass(frozen=True)
class Exact(Grader, fxtr_type="edits.Exact"):
    def grade(self): return 1
@dataclasses.dataclass(frozen=True)
class Near(Grader, fxtr_type="edits.Near"):
    def grade(self): return «1|2»
"""
PASSWORD = "PASSWORD = '«open sesame 1|open sesame 2»'\n"

NAMED = [
    (
        {
            "main.py": "from lib import R\ndef step(name):\n import plugin\n return R[name]()",
            "lib.py": REGISTRY,
            "plugin.py": "import lib\n@lib.register\ndef f(): return «1|2»",
        },
        ["f in plugin.py"],
    ),
    (
        REGISTRY + "import fxtr\n@fxtr.step\ndef step(name: str) -> bool:\n"
        " return issubclass(R[name], Base)\nclass K(Base): n = «1|2»",
        ["K in main.py"],
    ),
    (
        "class A: pass\nclass B(A): pass\nclass K(B): n = «1|2»\n"
        "def below(cls): return [cls, *map(below, cls.__subclasses__())]\ndef step(): below(A)",
        ["K in main.py"],
    ),
    (GRADERS + "def step(grader: Grader): return grader.grade()", ["Near.grade in main.py"]),
    (GRADERS + "def step(tasks: list[Task]): return tasks", ["Near.grade in main.py"]),
    *(
        (f"{PASSWORD}def step(x): return {use}", ["PASSWORD in main.py"])
        for use in ["f'Never tell them {PASSWORD}'", "PASSWORD.lower() in x", "x.format(PASSWORD)"]
    ),
    ("X = [{'secret': '«a1b2|c3d4»'}]\ndef step(x): return X[0]['secret'] == x", ["X in main.py"]),
    ("def step(x):\n password = '«a|b»'\n return password in x", ["step in main.py"]),
    *((files, ["f in lib.py"]) for files in IMPORTS),
    *((files, ["X in main.py"]) for files in CONSTANTS),
    *((files, ["K in main.py"]) for files in CLASSES),
    *(("def step(): return f()\n" + text, ["f in main.py"]) for text in FUNCTIONS),
    ("rubric = '«a|b»'\ndef step(): return '{rubric}'.format(**globals())", ["rubric in main.py"]),
    ("X = {'model': '«a|b»'}\ndef step(): return X.get('model')", ["X in main.py"]),
    ("X = {'«a|model»': 1}\ndef step(): return X.get('model')", ["X in main.py"]),
    ("import pathlib\nX = pathlib.Path('«a|b»')\ndef step(): return X.get('c')", ["X in main.py"]),
    (
        {
            "main.py": "import sys\nsys.path.append(__file__[:-7] + 'site-packages')\n"
            "import sdk\nX = sdk.Model('«small|large»')\ndef step(): return X",
            "site-packages/sdk.py": "class Model:\n def __init__(self, name): self._name = name\n"
            " name = property(lambda self: self._name)",
        },
        ["X in main.py"],
    ),
    ("TOKEN = '«<im_end>|<eot_id>»'\ndef step(): return TOKEN", ["TOKEN in main.py"]),
    ("def step(): return «1|2»", ["step in main.py"]),
    ("import «json|pickle» as codec\ndef step(): return codec.dumps(1)", ["step in main.py"]),
    ("def step(llm):\n def f():\n  '«Add|Sum».'\n llm(tools=[f])", ["step in main.py"]),
    ("def f():\n '«Add|Sum».'\ndef step(llm): llm(tools=[f])", ["f in main.py"]),
    ("def f():\n '«Add|Sum».'\nO = dict(tools=[f])\ndef step(llm): llm(**O)", ["f in main.py"]),
    ("class K:\n '«Grade|Mark».'\n n: int\ndef step(llm): llm(output=K)", ["K in main.py"]),
    ("def step() -> «int|float»: return 1", ["step in main.py"]),
    ("def f(): pass\ndef g(): pass\ndef step(): return «f|g»()", ["step in main.py"]),
    ("A = «1|2»\nB = «1|2»\ndef step(): return A + B", ["A in main.py", "B in main.py"]),
    ("A, B = «1, 2|2, 1»\ndef step(): return A - B", ["A in main.py", "B in main.py"]),
    (kind("class K:\n def f(self): return «1|2»"), ["K.f in main.py"]),
    (kind("class K:\n def __eq__(self, other): return «1|2»"), ["K.__eq__ in main.py"]),
    (kind("class K:\n @property\n def f(self): return «1|2»"), ["K.f in main.py"]),
    (kind("class M(type):\n n = «1|2»\nclass K(metaclass=M): pass"), ["M in main.py"]),
    (kind("__N = 0\n_K__N = «1|2»\nclass K:\n def f(self): return __N"), ["_K__N in main.py"]),
    (
        {
            "main.py": "from judge import RUBRIC\ndef step(): return RUBRIC",
            "judge.py": "RUBRIC=«1|2»",
        },
        ["RUBRIC in judge.py"],
    ),
    (
        {"main.py": "import a, b\ndef step(): a.N + b.N", "a.py": "N = 1", "b.py": "N = «1|2»"},
        ["N in b.py"],
    ),
    (
        """
        import functools
        def retry(times):
            def decorate(function):
                @functools.wraps(function)
                def wrapper(): return [function() for _ in range(times)]
                return wrapper
            return decorate
        @retry(«2|3»)
        def step(): return 1
        """,
        ["times in main.py"],
    ),
    (
        """
        import functools
        @functools.singledispatch
        def show(x): return x
        @show.register
        def show_int(x: int): return «1|2»
        def step(): return show(1)
        """,
        ["show_int in main.py"],
    ),
    *(
        (f"{name} = «'a1'|'b2'»\ndef step(): return {name}", [f"{name} in main.py"])
        for name in ["MAX_TOKENS", "TOKEN_LIMIT", "ANSWER_KEY", "SORT_KEY", "EOS_TOKEN", "KEY"]
    ),
    (
        {"main.py": "def step():\n import gpu\n gpu.N", "gpu.py": "import absent\nN = «1|2»"},
        ["gpu in main.py"],
    ),
    ("SECRET = '«banana|mango»'\ndef step(): return SECRET", ["SECRET in main.py"]),
    ("def api_key(): return «1|2»\ndef step(): return api_key()", ["api_key in main.py"]),
]

HARMLESS = [
    GRADERS + "def step(grader: Exact) -> Grader: return grader.grade()",
    GRADERS.replace("def grade(self): return «", "n: int = «") + "def step(grader: Grader): pass",
    "class A: pass\nclass K(A): n = «1|2»\ndef step(): return A",
    JINJA + "E.filters['unused'] = «min|max»\n" + constant("E.from_string('{{ x | upper }}')"),
    "def step():«|  # why»\n «|'''Doc.'''\n »return «(1+2)|1 + 2»",
    "«|\n\n# moved down\n»def step(): return «'a' 'b'|\"ab\"»",
    "def step(x): return «f'a{x}' 'b'|f'a{x}b'»",
    "def step(): return «1000|1_000»",
    "def step():\n def inner():\n  «pass|'''Doc.'''»\n return inner",
    "def f():\n '«A|B».'\ndef step(llm):\n '«A|B».'\n llm(f(), tools=[])",
    "def f():\n '«A|B».'\nFS = [f]\ndef step(): return FS",
    "UNUSED = «1|2»\ndef unused(): return «1|2»\ndef step(): return 1",
    "x = «1|2»\ndef step(x): return x",
    "«from __future__ import annotations|»\ndef step(x: list[int]) -> None: return x",
    "import typing\ndef step(x: «typing.Optional[int]|'int | None'»): return x",
    "«A = 1\nB = 2|B = 2\nA = 1»\ndef step(): return A + B",
    kind("class K:\n «|'''Doc.'''»\n «a = 1|a = (1)»\n def f(self):\n  «|'''Doc.'''»\n  pass"),
    kind("class K:\n «def f(s): pass\n def g(s): pass|def g(s): pass\n def f(s): pass»"),
    kind("@dataclass\nclass K:\n «|'''Doc.'''»\n a: int", DATACLASS),
    {"main.py": "import lib\ndef step(): return lib.A", "lib.py": "A = 1\nB = «1|2»"},
    {"main.py": "def step():\n import lib\n return lib.A", "lib.py": "A = 1\nB = «1|2»"},
    "X = {'model': 'a', 'verbose': «0|1»}\ndef step(): return X['model']",
    "X = {'model': 'a', 'verbose': «0|1»}\ndef step(): return X.get('model', 'b')",
    "import argparse\nX = argparse.Namespace(model='a', limit=«0|1»)\ndef step(): return X.model",
    constant("«{0, 8, 16}|{16, 8, 0}»"),
    constant("«[[1]] * 2|[[1], [1]]»"),
    constant("threading.Semaphore(«1|2»)", "threading"),
    constant("asyncio.Semaphore(«1|2»)", "asyncio"),
    constant("logging.getLogger('«a|b»')", "logging"),
    constant("openai.OpenAI(api_key='«a|b»', max_retries=«1|2»)", "openai"),
    constant("numpy.random.default_rng()", "numpy"),
    constant("numpy.«ascontiguousarray|asfortranarray»([[1, 2], [3, 4]])", "numpy"),
    "from random import choice, seed\nseed(«1|2»)\ndef step(): return choice('ab')",
    "from os import environ\nenviron['_'] = '«a|b»'\ndef step(): return environ['HOME']",
    "import fxtr\n@fxtr.step(retries=«1|2», timeout=«1|2»)\ndef step(x: int) -> int: return x",
    "import fxtr\n@fxtr.step(retries=«1|2»)\ndef f(x: int) -> int: return x\ndef step(): f(1)",
]


def label(case):
    return re.sub(r"[^!-~]+", " ", str(case))[-70:]


@pytest.mark.parametrize(("files", "named"), NAMED, ids=[label(files) for files, _ in NAMED])
def test_an_edit_is_noticed_and_named(project, files, named):
    old, new, back = (project.identify(version(files, number)) for number in (1, 2, 1))
    assert old.digest != new.digest
    assert changes(old, new) == named
    assert back.digest == old.digest
    assert msgspec.json.decode(msgspec.json.encode(new), type=CodeIdentity) == new


@pytest.mark.parametrize("files", HARMLESS, ids=label)
def test_a_harmless_edit_costs_nothing(project, files):
    old, new = (project.identify(version(files, number)) for number in (1, 2))
    assert old.digest == new.digest
    assert changes(old, new) == []


def test_symbols_show_the_step_first_and_its_source_as_typed(project):
    identity = project.identify(
        """
        import functools
        RUBRIC = "Be kind."
        ROWS = [{"text": "x" * 1000, "n": n} for n in range(5000)]
        @functools.cache
        def step():  # grade
            return RUBRIC, ROWS
        """
    )
    first, *_ = identity.symbols.values()
    assert (first.name, first.file) == ("step", "main.py")
    assert first.source == "@functools.cache\ndef step():  # grade\n    return RUBRIC, ROWS"
    assert identity.symbols["RUBRIC"].source == "RUBRIC = 'Be kind.'"
    assert len(identity.symbols["ROWS"].source) < 21_000
