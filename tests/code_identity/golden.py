"""A step that uses the syntax and classes that differ most between Python versions."""

import abc
import collections
import contextlib
import dataclasses
import datetime
import decimal
import enum
import functools
import math
import operator
import random
import re
import string
import threading
import typing
from os.path import join
from pathlib import Path

T = typing.TypeVar("T")
Score = typing.NewType("Score", float)
CALLS = collections.Counter()
LOCK = threading.Lock()
VALUES = [
    Path("a/b"),
    Path,
    join,
    math.sqrt,
    re.compile("a+", re.I),
    re.I | re.M,
    decimal.Decimal("1.5"),
    datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC),
    datetime.timedelta(days=1),
    string.Template("$x"),
    functools.partial(round, ndigits=2),
    functools.reduce,
    operator.itemgetter(1),
    random.Random(7),
    random.choice,
    collections.OrderedDict(a=1),
    {"é", "🫨", 1.5, None},
    range(3),
]
SCORERS = {"same": lambda a, b: a == b, "near": lambda a, b: lambda: [abs(a - x) for x in b]}
SCALES = [lambda x, n=n: x * n for n in range(2)]


class Colour(enum.StrEnum):
    RED = enum.auto()

    def shout(self):
        return self.upper()


class Rights(enum.Flag):
    READ = 1
    WRITE = 2


class Verdict(typing.TypedDict, total=False):
    score: typing.Required[Score]
    label: typing.Literal["a", "b"] | None
    notes: "list[Verdict]"


class Point(typing.NamedTuple):
    x: int = 0


class Grader(typing.Protocol[T]):
    def grade(self, answer: T) -> float: ...


class Base(abc.ABC):
    @abc.abstractmethod
    def size(self): ...


@dataclasses.dataclass(frozen=True, order=True, slots=True)
class Settings(Base):
    """Indented
    text."""

    LIMIT: typing.ClassVar[int] = 3
    seed: dataclasses.InitVar[int] = 0
    stops: list[str] = dataclasses.field(default_factory=lambda: ["\n"])
    check: typing.Callable[..., typing.Any] = len

    @property
    def size(self):
        return super().__repr__()


@functools.lru_cache
def helper(x, /, *rest, width=8, **options):
    return f"a{x!r:>{width}}" "b" f"{x=} {x:.2f}{{}}\N{BULLET}{x:}" f"{f'{rest}'}" f""  # fmt: skip


@contextlib.contextmanager
def held():
    with LOCK:
        yield


async def step(answer: typing.Annotated[str, "text"], grader: Grader[str]) -> Verdict:
    CALLS["step"] += 1
    assert answer, "empty"
    match answer:
        case {"a": [first, *_]} if n := len(first):
            return n
        case None | Point(x=1):
            pass
    try:
        with held():
            kept = {k: [f(k, y) async for y in grader] for k, f in SCORERS.items()}
    except* ValueError as error:
        raise KeyError from error

    class Local(Base):
        def size(self) -> int:
            return helper(-1, b"x", 2j, ...)

    return kept, Local, VALUES, SCALES, Colour.RED, Rights(3), Settings(), Point(), Settings.__doc__
