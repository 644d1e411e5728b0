"""What a job's workflows and calls logged, and the errors that they ended with."""

from collections.abc import Iterator
from typing import NamedTuple

from fxtr.experiment.addresses import Key, parse_keys
from fxtr.project.job_nodes import Node
from fxtr.project.jobs import Job
from fxtr.store.cache import stream_entries
from fxtr.store.records import ROW_BITS, Failure, read_failure


class LogLine(NamedTuple):
    time: float  # for a call, when it was saved
    node: Node
    key: Key  # over the node's `call_dims`
    text: str  # for an error, its traceback
    job: str  # the job that wrote it: another one, if the call came from the cache
    failure: Failure | None = None


def read_logs(job: Job, node: str | Node | None = None) -> list[LogLine]:
    """The lines of one node or of all, over all attempts and retries, oldest first."""
    lines: list[LogLine] = []
    for each in job.nodes() if node is None else [job.node(node)]:
        if each.info.kind == "step":
            lines += _call_lines(job, each)
        elif each.info.kind == "workflow":
            lines += _workflow_lines(job, each)
    return sorted(lines, key=lambda line: line.time)


def _workflow_lines(job: Job, node: Node) -> Iterator[LogLine]:
    for record in job.store.jobs.records(job.job_id, node.info.id, "log"):
        for key, (time, text) in zip(parse_keys(record.keys), record.items, strict=True):
            yield LogLine(time, node, key, text, job.job_id)
    if node.parent is None and (outcome := job.row.outcome):
        for address, failure in outcome.errors.items():
            text = f"Workflow {address}:\n{failure.traceback}"
            yield LogLine(outcome.ended, node, (), text, job.job_id, failure)


def _call_lines(job: Job, node: Node) -> Iterator[LogLine]:
    keys: dict[int, bytes] = {}
    for record in job.store.jobs.records(job.job_id, node.info.id, "calls"):
        keys.update(zip(record.items, record.keys, strict=True))
    batches = job.store.cache.batches({number >> ROW_BITS for number in keys})
    for id, entries in stream_entries(job.store.database, batches):
        batch = batches[id]
        for row in range(len(entries.results)) if batch.failed else entries.notes:
            if (text := keys.get(id << ROW_BITS | row)) is None:
                continue
            [key] = parse_keys([text])
            for line in entries.notes[row].logs if row in entries.notes else ():
                yield LogLine(batch.saved, node, key, line, batch.job)
            failure = read_failure(entries.results[row]) if batch.failed else None
            if failure and not failure.is_interruption:
                yield LogLine(batch.saved, node, key, failure.traceback, batch.job, failure)
