"""Saying why a job that nobody stopped could not finish, and figures as people read them."""

from collections.abc import Mapping, Sequence

from fxtr.runner.guard import Guard
from fxtr.runner.tally import FIRST_CALLS, Tally
from fxtr.store.records import Failure


def why_stuck(tallies: Sequence[Tally], errors: Mapping[str, Failure], guard: Guard) -> str:
    reasons = []
    if failed := sum(tally.progress.failed for tally in tallies if tally.info.kind == "step"):
        reasons.append(f"{counted(failed, 'call')} failed.")
    reasons += [
        f"{tally.path!r} was stopped early, as its first {FIRST_CALLS} calls failed the same way."
        for tally in tallies
        if tally.abandoned
    ]
    if errors:
        reasons.append(f"{counted(len(errors), 'workflow')} had an error.")
    if (held := guard.held).calls:
        cost = f" and cost {dollars(held.cost)}" if held.cost else ""
        reasons.append(
            f"{counted(held.calls, 'call')} would replace saved results that took"
            f" {duration(held.seconds)}{cost}."
        )
    return " ".join(reasons) or "It waits for calls that were not made."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.4f}"


def duration(seconds: float) -> str:
    for unit, size, below in (
        ("ms", 1e-3, 1),
        ("s", 1, 90),
        ("min", 60, 5400),
        ("h", 3600, 172800),
    ):
        if seconds < below:
            count = seconds / size
            return f"{count:.1f} {unit}" if count < 10 else f"{count:.0f} {unit}"
    return f"{seconds / 86400:,.0f} days"
