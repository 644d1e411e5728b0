"""Turning exceptions into text that is safe to store and points at the user's code."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from traceback import FrameSummary, StackSummary, TracebackException
from typing import Any

from fxtr.core.secrets import redact
from fxtr.experiment.code.ownership import is_library_file
from fxtr.store.records import Failure

MAX_TEXT = 20_000

_OURS = str(Path(__file__).parent.parent / "_")[:-1]


def storable(text: str, limit: int = MAX_TEXT) -> str:
    """Without credentials or broken Unicode, and cut in the middle if it is very long."""
    text = redact(text).encode(errors="backslashreplace").decode()
    if len(text) > limit:
        return f"{text[: limit // 2]} … ({len(text):,} characters) … {text[-limit // 2 :]}"
    return text


def describe(error: BaseException, where: Callable[..., Any] | None = None) -> Failure:
    """`where` is the function to point at if the error did not pass through the user's code."""
    report = TracebackException.from_exception(error, lookup_lines=False)
    for each in _chain(report):
        each.stack = StackSummary.from_list(_users_frames(each.stack))
    code = getattr(inspect.unwrap(where), "__code__", None) if where else None
    if not report.stack and code is not None:
        report.stack.append(FrameSummary(code.co_filename, code.co_firstlineno, code.co_name))
    last = report.stack[-1] if report.stack else None
    return Failure(
        type(error).__name__,
        storable(str(report)),
        storable("".join(report.format())),
        storable(f"{Path(last.filename).name}:{last.lineno}") if last else "",
    )


def describe_bug(error: BaseException) -> Failure:
    """An error in fxtr itself, whose frames are the ones that matter."""
    report = TracebackException.from_exception(error)
    return Failure(type(error).__name__, storable(str(report)), storable("".join(report.format())))


def _users_frames(stack: StackSummary) -> list[FrameSummary]:
    foreign = [frame for frame in stack if not frame.filename.startswith(_OURS)]
    own = [index for index, frame in enumerate(foreign) if not is_library_file(frame.filename)]
    return foreign[own[0] : own[-1] + 1] if own else foreign


def _chain(report: TracebackException) -> Iterator[TracebackException]:
    unvisited = [report]
    while unvisited:
        each = unvisited.pop()
        yield each
        linked = [each.__cause__, each.__context__, *(each.exceptions or ())]
        unvisited += [link for link in linked if link is not None]
