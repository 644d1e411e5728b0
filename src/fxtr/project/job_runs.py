"""The runs of a child workflow, as a job's record has them."""

from fxtr.experiment.addresses import Address, Key, parse_keys, slots
from fxtr.project.job_nodes import Node
from fxtr.project.jobs import Job
from fxtr.project.key_sets import KeySet
from fxtr.store.records import Failure, RecordKind

_TRACES: tuple[RecordKind, ...] = ("graph", "values", "log")


def run_keys(job: Job, workflow: Node) -> KeySet:
    """Every run that added a node, logged, returned or failed, in order."""
    keys = set(run_errors(job, workflow))
    for kind in _TRACES:
        for record in job.store.jobs.records(job.job_id, workflow.info.id, kind):
            keys.update(parse_keys(record.keys))
    return KeySet.listed(workflow.call_dims, sorted(keys))


def run_errors(job: Job, workflow: Node) -> dict[Key, Failure]:
    """The errors of its runs, unless it was given an address of its own."""
    root, outcome = Address.parse(job.root), job.row.outcome
    site, skipped = root.site + _site(workflow), len(parse_keys([root.key])[0])
    return {
        parse_keys([address.key])[0][skipped:]: failure
        for text, failure in (outcome.errors.items() if outcome else ())
        if (address := Address.parse(text)).site == site
    }


def _site(workflow: Node) -> str:
    """A workflow's site, without the root's."""
    if workflow.parent is None or (type := workflow.own_type) is None:
        return ""
    mapped = slots(type.dims[: workflow.info.call_dims])
    return f"{_site(workflow.parent)}/{workflow.info.name}{mapped}"
