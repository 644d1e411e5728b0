"""What went wrong in a job, and how to carry on."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from fxtr.core.wording import counted, named_key, printable
from fxtr.entity_defns.display import cell_text
from fxtr.project.job_calls import FailureGroup, errors_by_cause, held_by_reason
from fxtr.project.jobs import Job, JobStatus
from fxtr.store.records import Conflict, Failure

_SHOWN_CAUSES = 8
_SHOWN_KEYS = 5


class WayOn(NamedTuple):
    advice: str
    command: str = ""


def trouble_report(job: Job, status: JobStatus | None = None) -> str:
    """One traceback for each distinct error, then the ways on. Empty if all went well."""
    status = status or job.status
    by_cause = errors_by_cause(status.errors)
    causes = [*map(_workflow_error, by_cause), *map(_failed_calls, job.failures())]
    parts = causes[:_SHOWN_CAUSES]
    if len(causes) > _SHOWN_CAUSES:
        more = counted(len(causes) - _SHOWN_CAUSES, "other error")
        parts.append(f"… and {more}: fxtr jobs logs {job.short_id}")
    if status.cache_conflicts:
        parts.append(_conflicts(status.cache_conflicts))
    if status.state == "stopped":
        ways = ("  ".join(way).rstrip() for way in ways_on(status))
        parts.append("\n".join([f"Job {job.short_id} stopped. {status.reason}", *ways]))
    return printable("\n\n".join(parts))


def ways_on(status: JobStatus) -> Iterator[WayOn]:
    id = status.job_id[:8]
    if status.errors:
        yield WayOn("Correct the error and launch it again: finished calls are reused.")
    elif status.cache_conflicts:
        yield WayOn("To rerun them:", f"fxtr resume {id} --overwrite-cache-conflicts")
        if any(conflict.old_identity for conflict in status.cache_conflicts):
            yield WayOn("To keep them, if the code change is harmless:", f"fxtr cache keep {id}")
    else:
        advice = "Finished calls are saved. To carry on, launch it again or run:"
        yield WayOn(advice, f"fxtr resume {id}")


def _workflow_error(failures: list[tuple[str, Failure]]) -> str:
    address, failure = failures[0]
    others = f" and {len(failures) - 1:,} more" if len(failures) > 1 else ""
    return f"Workflow {cell_text(address, 200)}{others}:\n{_indented(failure)}"


def _failed_calls(group: FailureGroup) -> str:
    node = group.node
    names = node.type.names if node.type else ()
    keys = [named_key(names, key) for key in group.keys[:_SHOWN_KEYS]]
    more = [f"… and {len(group.keys) - _SHOWN_KEYS:,} more"] * (len(group.keys) > _SHOWN_KEYS)
    outcome = "failed and gave None" if node.progress.nulled else "failed"
    lines = [f"{node.path}: {counted(len(group.keys), 'call')} {outcome}"]
    lines += [f"  at {key}" for key in keys if key] + [f"  {line}" for line in more]
    return "\n".join([*lines, _indented(group.failure)])


def _conflicts(conflicts: list[Conflict]) -> str:
    return "\n".join(
        f"{step}: {counted(count, 'saved call')} no longer valid. Changed: {reason}."
        for (step, reason), count in held_by_reason(conflicts)[:_SHOWN_CAUSES]
    )


def _indented(failure: Failure) -> str:
    return textwrap.indent(failure.traceback.rstrip(), "    ")
