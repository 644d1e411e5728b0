"""One call of a job as its record has it, and why it ran."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.schema import ArrayType
from fxtr.experiment.addresses import Address, Key, parse_keys
from fxtr.project.job_nodes import Node
from fxtr.runner.cells import cell_array
from fxtr.runner.history import differences, overlapping, read_entry
from fxtr.store.calls import RecordedCalls
from fxtr.store.records import ROW_BITS, Batch, CallNotes, Failure, Recipe, key_of
from fxtr.store.store import Store


@dataclass(frozen=True)
class CallRecord:
    node: Node
    key: Key  # over the node's first `key_length` dimensions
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


def read_call(store: Store, node: Node, recorded: RecordedCalls, key: bytes) -> CallRecord:
    assert node.type is not None
    batch, entries, row = recorded.locate(recorded.numbers[key])
    request, cell = entries.requests[row], entries.results[row]
    output = ArrayType(node.type.dims[node.key_length :], node.type.schema)
    return CallRecord(
        node=node,
        key=parse_keys([key])[0],
        address=Address(batch.site, key_of(request)),
        request=request,
        result=None if batch.failed else cell_array(output, cell, store.objects),
        failure=read_failure(cell) if batch.failed else None,
        seconds=entries.microseconds[row] / 1e6,
        notes=entries.notes.get(row) or CallNotes(),
        recipe=store.cache.recipe(batch.recipe),
        batch=batch,
    )


read_failure = msgspec.msgpack.Decoder(Failure).decode


def group_failures(node: Node, recorded: RecordedCalls) -> list[FailureGroup]:
    cells = recorded.results(failed=True)
    groups: dict[tuple[str, str], FailureGroup] = {}
    for key, cell in sorted(zip(parse_keys(list(cells)), cells.values(), strict=True)):
        failure = read_failure(cell)
        if not failure.is_interruption:
            groups.setdefault(failure.cause, FailureGroup(node, failure)).keys.append(key)
    return sorted(groups.values(), key=lambda group: -len(group.keys))


def key_at(address: Address, recorded: RecordedCalls) -> bytes | None:
    """The node's key for its call at an address, if it has one."""
    at_site = [batch for batch in recorded.batches.values() if batch.site == address.site]
    candidates = {batch.id for batch in overlapping(at_site, [address.key])}
    recorded.load(candidates)
    for key, number in recorded.numbers.items() if candidates else ():
        if number >> ROW_BITS in candidates:
            _, entries, row = recorded.locate(number)
            if entries.requests[row].startswith(address.key + b"\0"):
                return key
    return None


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
