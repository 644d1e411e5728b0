"""No global crashes, hangs or is disturbed by being identified."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fxtr.experiment.code import identify
from tests.code_identity.test_edits import label

HOSTILE = """
def refuse(*args): raise SystemExit("touched")
class Hostile:
    __getattribute__ = __getattr__ = __eq__ = __repr__ = __bool__ = __len__ = refuse
    __iter__ = __reduce_ex__ = __call__ = refuse
    __hash__ = object.__hash__
    __class__ = __dict__ = property(refuse)
class Meta(type):
    __getattr__ = __eq__ = __repr__ = refuse
    __hash__ = None
"""
ODD = [
    HOSTILE + "X = Hostile()",
    HOSTILE + "X = [Hostile(), {Hostile(): Hostile()}, {Hostile()}, Hostile]",
    HOSTILE + "class A(dict):\n items = keys = values = __iter__ = __len__ = refuse\nX = A(a=1)",
    HOSTILE + "class X(metaclass=Meta): pass",
    HOSTILE + "class A(metaclass=Meta): pass\nX = A()",
    HOSTILE + "class X:\n a = Hostile()",
    HOSTILE + "def X(a: Hostile() = Hostile()): pass",
    HOSTILE + "import types\nX = types.ModuleType('lazy')\nX.__getattr__ = refuse",
    HOSTILE + "import weakref\nkept = Hostile()\nX = weakref.proxy(kept)",
    "from unittest import mock\nX = [mock.MagicMock(), mock.Mock(spec=dict), mock.AsyncMock()]",
    "from unittest import mock\nX = mock.create_autospec(lambda a: 1)",
    "import openai\nX = openai.chat",
    "import sys, sqlite3\nX = [sys.stdout, sys.modules['os'], sqlite3.connect(':memory:')]",
    "import contextvars\nX = [contextvars.ContextVar('a'), object(), ..., NotImplemented]",
    "X = (n for n in range(3))",
    "X = float('nan')",
    "X = []\nfor _ in range(5_000): X = [X]",
    "X = ()\nfor _ in range(200): X = (X, X)",
    "X = ['x' * 1_000_000] * 20_000",
    "X = [[] for _ in range(40)]\nfor x in X: x += X",
    "def X(a: 'not python', b: 'Missing', c: 1 = 2): pass",
    "def X(): return " + "+".join(["missing"] * 400),
    "def X():\n import no_such_module\n from . import nothing\n import broken",
    "def X(): pass\nX.__wrapped__ = X",
    "def make():\n def f(): return late\n return f\n late = 1\nX = make()",
]


@pytest.mark.parametrize("text", ODD, ids=label)
def test_an_odd_global_has_a_steady_identity(project, text):
    files = {
        "main.py": text + "\ndef step(k): return X, X.a, X['a'], X[k].b(), X()",
        "broken.py": "raise SystemExit(1)",
    }
    first = project.identify(files)
    assert len(first.symbols) > 1
    assert project.identify(files).digest == first.digest


def test_a_long_chain_of_helpers_is_followed_to_its_end(project):
    chain = "".join(f"def f{n}(): return f{n + 1}()\n" for n in range(1100))
    assert "f1099" in project.identify(chain + "def step(): return f0()").symbols


DATA = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from([1.0, "", "1", b"1", "'"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from("ab"), inner)
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(DATA, DATA)
def test_data_has_the_same_digest_exactly_when_it_is_written_the_same(a, b):
    def digest(value):
        return identify(lambda: value).digest

    assert (digest(a) == digest(b)) == (repr(a) == repr(b))
