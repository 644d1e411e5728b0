"""What went wrong in a job, grouped by cause, and how to carry on."""

from typing import Any

from fxtr.project.job_calls import errors_by_cause, held_by_reason
from fxtr.project.reports import WayOn, ways_on
from fxtr.viewer.data.snapshot import Snapshot
from fxtr.viewer.pages.visit import Page, Visit, job_page

SHOWN_CAUSES = 50
SHOWN_KEYS, MORE_KEYS = 12, 1000


def failures(visit: Visit) -> Page:
    keys = MORE_KEYS if visit.url.get("full") else SHOWN_KEYS
    return job_page("failures.html", visit.job, shown_keys=keys, **troubles(visit.job))


def troubles(job: Snapshot) -> dict[str, Any]:
    """The values of the template `parts/troubles.html`."""
    errors = errors_by_cause(job.row.outcome.errors if job.row.outcome else {})
    held = job.remember("conflicts", lambda: held_by_reason(job.conflicts()))
    groups = sorted(job.failures(), key=lambda group: -len(group.keys))
    return {
        "groups": groups[:SHOWN_CAUSES],
        "errors": errors[:SHOWN_CAUSES],
        "held": held[:SHOWN_CAUSES],
        "other_causes": sum(max(0, len(each) - SHOWN_CAUSES) for each in (groups, errors, held)),
        "next_steps": next_steps(job),
    }


def next_steps(job: Snapshot) -> list[WayOn]:
    if job.state != "stopped":
        return []
    return job.remember("ways on", lambda: list(ways_on(job.status)))
