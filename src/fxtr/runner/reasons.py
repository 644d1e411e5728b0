"""Saying why a job that nobody stopped could not finish."""

from collections.abc import Mapping, Sequence

from fxtr.core.wording import counted, dollars, duration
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
