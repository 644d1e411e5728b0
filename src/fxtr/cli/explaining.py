"""`fxtr why`."""

from collections.abc import Iterator

import numpy as np

from fxtr.cli.exits import Mistake
from fxtr.cli.job_text import call_text
from fxtr.experiment.addresses import Address
from fxtr.project.job_nodes import Node
from fxtr.project.jobs import Job
from fxtr.store.records import ROW_BITS

_SHOWN_CALLS = 5


def explain(job: Job, text: str) -> Iterator[str]:
    """An address may leave out the job's root. A step's name stands for a few of its calls."""
    name = text.removeprefix(f"{job.root}/")
    steps = job.steps()
    if named := [node for node in steps if name in (node.path, node.info.name)]:
        for node in named:
            yield from _some_calls(job, node)
        return
    if "[" not in text and "/" not in text:
        listing = ", ".join(node.path for node in steps) or "none"
        raise Mistake(f"Job {job.short_id} has no step named {text!r}. It has: {listing}")
    is_relative = any(
        name.startswith((f"{n.info.name}[", f"{n.info.name}/")) for n in job.nodes()[1:]
    )
    address = str(Address.parse(f"{job.root}/{name}" if is_relative else text))
    if any(conflict.cache_address == address for conflict in job.conflicts()):
        yield f"{address}\n  {job.why(address)}"
    else:
        yield call_text(job, job.call_at(address))


def _some_calls(job: Job, node: Node) -> Iterator[str]:
    """One call of each origin, by job, code and outcome, then others to make up the number."""
    index = job.call_index(node)
    origins = {id: (each.job, each.recipe, each.failed) for id, each in index.batches.items()}
    batches, firsts = np.unique(index.numbers >> ROW_BITS, return_index=True)
    samples = {origins[id]: at for id, at in zip(batches[::-1], firsts[::-1], strict=True)}
    shown = list(dict.fromkeys([*samples.values(), *range(len(index))[:_SHOWN_CALLS]]))
    del shown[_SHOWN_CALLS:]
    for call in sorted(index.records(shown), key=lambda call: call.key):
        yield call_text(job, call)
    held = job.conflicts(node)[:1]
    for conflict in held:
        yield f"{conflict.cache_address}\n  {job.why(conflict.cache_address)}"
    if not shown and not held:
        yield f"No call of {node.path} has ended. See: fxtr jobs status {job.short_id}"
    elif (more := node.progress.total - len(shown) - len(held)) > 0:
        yield f"… and {more:,} more. To see another, give its address."
