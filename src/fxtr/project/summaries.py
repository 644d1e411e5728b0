"""Jobs and their progress as short text, for whichever front shows it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fxtr.core.wording import dollars, duration
from fxtr.entity_defns.display import cell_text
from fxtr.project.job_nodes import Node
from fxtr.store.records import JobRow, Progress, Usage

if TYPE_CHECKING:
    from fxtr.project.jobs import Job


def headline(row: JobRow) -> str:
    spec = row.spec
    label = f" {spec.label!r}" if spec.label else ""
    return cell_text(
        f"Job {row.id[:8]}{label} {row.state}: {spec.workflow} under {spec.root!r}", 300
    )


def cost_text(usage: Usage) -> str:
    if not usage.unpriced:
        return dollars(usage.cost)
    return f"{dollars(usage.cost)} + unknown" if usage.cost else "unknown"


def usage_text(model: str, usage: Usage) -> str:
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"{cell_text(model)}: {tokens}, cost {cost_text(usage)}"


def total_usage(usage: Mapping[str, Usage]) -> Usage:
    return sum(list(usage.values()), Usage())


def total_text(progress: Progress) -> str:
    """Its calls, with a + while the keys of some are unknown."""
    if progress.unaligned:
        return f"{progress.total:,}+" if progress.total else "?"
    return f"{progress.total:,}"


def total_progress(job: "Job") -> Progress:
    """Its usage includes steps that only an earlier attempt reached: they were paid for."""
    total = Progress(usage=job.usage)
    counts = ("total", "unaligned", "done", "cached", "failed", "nulled", "held", "running")
    for step in job.steps():
        for name in (*counts, "executed", "seconds"):
            setattr(total, name, getattr(total, name) + getattr(step.progress, name))
    return total


def progress_rows(nodes: Sequence[Node]) -> list[list[str]]:
    """A header, then a row for each node. Columns that are empty throughout are left out."""
    states = ["done", "cached", "failed", "null", "held"]
    rows = [["node", "calls", *states, "call time", "tokens", "cost"]]
    for node in nodes:
        each = node.progress
        usage = total_usage(each.usage)
        counts = (each.done, each.cached, each.failed, each.nulled, each.held)
        rows.append(
            [
                cell_text(node.path),
                total_text(each),
                *(f"{count:,}" if count else "" for count in counts),
                duration(each.seconds) if each.executed else "",
                f"{usage.input_tokens + usage.output_tokens:,}" if usage.requests else "",
                cost_text(usage) if usage.requests else "",
            ]
        )
    used = [index for index in range(len(rows[0])) if index < 2 or any(r[index] for r in rows[1:])]
    return [[row[index] for index in used] for row in rows]
