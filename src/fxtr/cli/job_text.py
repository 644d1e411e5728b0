"""Jobs and calls as the command line describes them."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from fxtr.cli.output import moment, short_moment
from fxtr.core.text_tables import text_table
from fxtr.core.wording import counted, duration, named_key
from fxtr.entity_defns.display import cell_text
from fxtr.project.job_calls import CallRecord
from fxtr.project.job_logs import LogLine
from fxtr.project.job_nodes import Node
from fxtr.project.jobs import Job
from fxtr.project.reports import trouble_report
from fxtr.project.summaries import (
    cost_text,
    headline,
    progress_rows,
    total_progress,
    total_usage,
    usage_text,
)
from fxtr.store.records import Usage


def job_record(job: Job) -> dict[str, Any]:
    row, spec = job.row, job.spec
    progress = total_progress(job)
    return {
        "job_id": job.job_id,
        "state": row.state,
        "workflow": spec.workflow,
        "root": spec.root,
        "label": spec.label,
        "started": moment(spec.created),
        "ended": moment(row.outcome.ended if row.outcome else None),
        "attempts": row.attempt,
        "calls": progress.total,
        "done": progress.done,
        "cached": progress.cached,
        "failed": progress.failed + progress.nulled,
        "usage": _fields(total_usage(progress.usage)),
    }


def job_cells(record: Mapping[str, Any]) -> dict[str, Any]:
    finished, usage = record["done"] + record["cached"], Usage(**record["usage"])
    return {
        "job": record["job_id"][:8],
        "state": record["state"],
        "started": short_moment(record["started"]),
        "workflow": record["workflow"],
        "root": record["root"],
        "calls": f"{finished:,} of " * (finished < record["calls"]) + f"{record['calls']:,}",
        "failed": record["failed"] or "",
        "cost": cost_text(usage) if usage.requests else "",
        "label": record["label"] or "",
    }


def status_record(job: Job) -> dict[str, Any]:
    status = job.status
    return job_record(job) | {
        "reason": status.reason,
        "options": _fields(job.spec.options),
        "commit": job.spec.commit,
        "nodes": [_node_record(node) for node in job.nodes()],
        "errors": {address: _fields(failure) for address, failure in status.errors.items()},
        "failures": [
            {"node": group.node.name, "keys": group.keys, **_fields(group.failure)}
            for group in job.failures()
        ],
        "conflicts": [
            {"address": each.cache_address, "step": each.step_name, "reason": each.reason}
            for each in status.cache_conflicts
        ],
    }


def _node_record(node: Node) -> dict[str, Any]:
    progress = _fields(node.progress)
    del progress["result"]
    progress["usage"] = {model: _fields(usage) for model, usage in node.progress.usage.items()}
    identity = {"node": node.name, "kind": node.info.kind, "type": node.type and str(node.type)}
    return identity | (progress if node.info.kind in ("step", "workflow") else {})


def _fields(struct: msgspec.Struct) -> dict[str, Any]:
    return msgspec.structs.asdict(struct)


def status_text(job: Job) -> str:
    steps = job.steps()
    parts = [
        f"{headline(job.row)}\n{_circumstances(job)}",
        text_table(progress_rows(steps)) if steps else "",
        "\n".join(_activity(steps)) if job.state == "running" else "",
        _spending(job, steps),
        trouble_report(job),
    ]
    return "\n\n".join(filter(None, parts))


def _circumstances(job: Job) -> str:
    row, spec = job.row, job.spec
    parts = [f"Started {short_moment(moment(spec.created))}"]
    if row.attempt > 1:
        parts.append(f"attempt {row.attempt}")
    if row.outcome:
        parts.append(f"ended {duration(max(0, row.outcome.ended - spec.created))} later")
    if spec.commit:
        parts.append(f"commit {spec.commit[:8]}")
    options = msgspec.to_builtins(spec.options).items()
    return ", ".join([*parts, *(f"{name} {cell_text(value)}" for name, value in options)])


def _activity(steps: list[Node]) -> Iterator[str]:
    for node in steps:
        if node.progress.running:
            yield f"{node.path}: {counted(node.progress.running, 'call')} running"
        for reason, count in node.progress.waiting.items():
            yield f"{node.path}: {counted(count, 'call')} waiting for {reason}"


def _spending(job: Job, steps: list[Node]) -> str:
    spent = [(n.path, model, usage) for n in steps for model, usage in n.progress.usage.items()]
    if len(spent) > 1:
        spent.append(("total", "", total_usage(job.usage)))
    rows = [["node", "model", "requests", "tokens in", "tokens out", "cost"]]
    for path, model, usage in spent:
        counts = (usage.requests, usage.input_tokens, usage.output_tokens)
        rows.append(
            [cell_text(path), cell_text(model), *map("{:,}".format, counts), cost_text(usage)]
        )
    return text_table(rows, left=(0, 1)) if spent else ""


def log_record(line: LogLine) -> dict[str, Any]:
    return {
        "time": moment(line.time),
        "node": line.node.path,
        "key": {dim.name: part for dim, part in zip(line.node.dims, line.key, strict=False)},
        "text": line.text,
        "error": line.failure and line.failure.type_name,
        "job_id": line.job,
    }


def log_text(line: LogLine, job: Job) -> str:
    key = named_key((dim.name for dim in line.node.dims), line.key)
    place = (line.node.path or "workflow") + (f"[{key}]" if key else "")
    origin = "" if line.job == job.job_id else f" (in job {line.job[:8]})"
    # Later lines are indented, so that they cannot pass for lines of another call.
    text = line.text.rstrip().replace("\n", "\n    ")
    return f"{short_moment(moment(line.time))}  {cell_text(place, 200)}{origin}  {text}"


def call_text(job: Job, call: CallRecord) -> str:
    saved = short_moment(moment(call.batch.saved))
    lines = [f"{call.recipe.step} took {duration(call.seconds)}, and was saved {saved}."]
    lines += [usage_text(model, usage) for model, usage in call.notes.usage.items()]
    lines += [f"Log: {text}" for text in call.notes.logs]
    if call.failure is not None:
        lines.append(call.failure.traceback.rstrip() or call.failure.message)
    elif call.result is not None and call.result.type.dims:
        lines.append(f"Result: {call.result}")
    elif call.result is not None:
        lines.append(f"Result: {cell_text(call.result.item(), 2000)}")
    return f"{call.address}\n" + textwrap.indent("\n".join([job.why(call), *lines]), "  ")
