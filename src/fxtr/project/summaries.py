"""Jobs and their progress as short text, for whichever front shows it."""

import re
from collections.abc import Mapping, Sequence

from fxtr.entity_defns.display import cell_text
from fxtr.runner.reasons import dollars, duration
from fxtr.store.records import JobRow, Progress, Usage

_NOT_PRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text of any number of lines that cannot steer a terminal."""
    return _NOT_PRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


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


def progress_rows(nodes: Sequence[tuple[str, Progress]]) -> list[list[str]]:
    """A header, then a row for each node. Columns that are empty throughout are left out."""
    counted = ["done", "cached", "failed", "null", "held"]
    rows = [["node", "calls", *counted, "call time", "tokens", "cost"]]
    for path, each in nodes:
        usage = total_usage(each.usage)
        counts = (each.done, each.cached, each.failed, each.nulled, each.held)
        rows.append(
            [
                cell_text(path),
                total_text(each),
                *(f"{count:,}" if count else "" for count in counts),
                duration(each.seconds) if each.executed else "",
                f"{usage.input_tokens + usage.output_tokens:,}" if usage.requests else "",
                cost_text(usage) if usage.requests else "",
            ]
        )
    used = [index for index in range(len(rows[0])) if index < 2 or any(r[index] for r in rows[1:])]
    return [[row[index] for index in used] for row in rows]


def text_table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Columns are set to the right, except those at the positions `left`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index in left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
