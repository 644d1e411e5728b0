"""A job's calls as its record has them: why one ran, and how failures are grouped."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.schema import ArrayType
from fxtr.experiment.addresses import Address, Key
from fxtr.project.job_nodes import Node
from fxtr.runner.cells import cell_array
from fxtr.runner.history import differences, overlapping, read_entry
from fxtr.store.records import (
    Batch,
    CallNotes,
    Conflict,
    Entries,
    Failure,
    Recipe,
    key_of,
    read_failure,
)
from fxtr.store.store import Store


@dataclass(frozen=True)
class CallRecord:
    node: Node
    key: Key  # over the node's `call_dims`
    address: Address
    request: bytes
    result: Array[Any] | None
    failure: Failure | None
    seconds: float
    notes: CallNotes
    recipe: Recipe  # with the source that made it
    batch: Batch  # with the job that made it, and when


@dataclass
class FailureGroup:
    """A node's calls that failed the same way."""

    node: Node
    failure: Failure  # that of the first key
    keys: list[Key] = field(default_factory=list)


def call_record(
    store: Store, node: Node, key: Key, batch: Batch, entries: Entries, row: int
) -> CallRecord:
    assert node.type is not None
    request, cell = entries.requests[row], entries.results[row]
    output = ArrayType(node.type.dims[node.key_length :], node.type.schema)
    return CallRecord(
        node=node,
        key=key,
        address=Address(batch.site, key_of(request)),
        request=request,
        result=None if batch.failed else cell_array(output, cell, store.objects),
        failure=read_failure(cell) if batch.failed else None,
        seconds=entries.microseconds[row] / 1e6,
        notes=entries.notes.get(row) or CallNotes(),
        recipe=store.cache.recipe(batch.recipe),
        batch=batch,
    )


def errors_by_cause(errors: Mapping[str, Failure]) -> list[list[tuple[str, Failure]]]:
    """Workflows' errors with their addresses, in groups that happened the same way."""
    groups: dict[tuple[str, str], list[tuple[str, Failure]]] = {}
    for address, failure in errors.items():
        groups.setdefault(failure.cause, []).append((address, failure))
    return list(groups.values())


def held_by_reason(conflicts: Iterable[Conflict]) -> list[tuple[tuple[str, str], int]]:
    """How many calls were held back, by step and reason, the most common first."""
    return Counter((each.step_name, each.reason) for each in conflicts).most_common()


def explain(store: Store, job: str, call: CallRecord) -> str:
    """Why the job made this call, or where it got the result from."""
    if call.batch.job != job:
        code = call.node.info.code
        if code is not None and code.digest != call.recipe.code.digest:
            return f"Reused from job {call.batch.job[:8]}, whose different code was kept."
        return f"Reused from job {call.batch.job[:8]}: the inputs and the code were the same."
    before = [b for b in store.cache.batches_at(call.address.site) if b.id < call.batch.id]
    before = overlapping(before, [call.address.key])
    failed, closest = False, None
    for batch in reversed(before):
        entries = store.cache.entries([batch.id])[batch.id]
        keys = entries.keys()
        if call.address.key not in keys:
            continue
        row = keys.index(call.address.key)
        if batch.failed:
            failed = True
        elif row not in batch.cleared:
            old = read_entry(store.cache.recipe(batch.recipe), entries, row)
            changed = differences(old, call.recipe, call.request, same_code=False)
            if closest is None or len(changed) < len(closest[1]):
                closest = batch.job, changed
            if len(changed) == 1:
                break
        elif closest is None:
            return f"Ran because the result from job {batch.job[:8]} had been cleared."
    if closest is not None:
        return f"Ran because of a change since job {closest[0][:8]}: {', '.join(closest[1])}."
    if failed:
        return "Ran because earlier attempts at this address had not succeeded."
    return "Ran because the cache had nothing at this address."
