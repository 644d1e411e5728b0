"""Reading a job out of a store as the parts of a file."""

import time
from bisect import bisect_left
from collections.abc import Iterator

import msgspec

from fxtr.store.cache import stream_entries
from fxtr.store.database import StoreError, runs
from fxtr.store.job_files.parts import (
    BatchPart,
    JobPart,
    NodePart,
    ObjectsPart,
    Part,
    RecipePart,
    RecordPart,
)
from fxtr.store.reach import Reach, last_record
from fxtr.store.records import ROW_BITS, ROW_MASK, JobRow, Outcome, Record, unpack
from fxtr.store.store import Store

_OBJECT_PART_BYTES = 1 << 20


def job_parts(store: Store, job: JobRow) -> Iterator[Part]:
    """A running job is taken as far as it has got."""
    outcome = job.outcome
    if job.state == "running":
        outcome = Outcome(time.time(), None, "It was exported while it was running.")
    reach, last = Reach(store.database), last_record(store.database)
    reach.add_job(job.spec, outcome)
    reach.add_records(job.id, last)
    yield JobPart(job.id, job.attempt, job.spec, outcome)
    for info, progress, attempt in store.jobs.nodes(job.id):
        yield NodePart(attempt, info, msgspec.structs.replace(progress, running=0, waiting={}))
    yield from _batches(store, reach)
    yield from _records(store, job.id, last, reach)
    for objects in runs(reach.objects(), lambda pair: len(pair[1]), _OBJECT_PART_BYTES):
        yield ObjectsPart(dict(objects))
    if [row.attempt for row in store.jobs.find(job.id)] != [job.attempt]:
        raise StoreError(f"Job {job.id[:8]} was resumed or deleted during the export. Try again.")


def _batches(store: Store, reach: Reach) -> Iterator[Part]:
    batches = store.cache.batches(reach.rows)
    recipes = sorted({batch.recipe for batch in batches.values()})
    places = {recipe: place for place, recipe in enumerate(recipes)}
    for recipe in recipes:
        yield RecipePart(store.cache.recipe(recipe))
    for id, entries in stream_entries(store.database, batches):
        batch, own = batches[id], entries.only(reach.rows[id])
        reach.add_entries(own)
        made = (batch.job, batch.attempt, batch.failed, batch.saved)
        yield BatchPart(batch.site, places[batch.recipe], *made, own)


def _records(store: Store, job: str, last: int, reach: Reach) -> Iterator[RecordPart]:
    places = {id: place for place, id in enumerate(sorted(reach.rows))}

    def renumber(number: int) -> int:
        batch = number >> ROW_BITS
        return places[batch] << ROW_BITS | bisect_left(reach.rows[batch], number & ROW_MASK)

    sql = "SELECT id, node, kind, attempt FROM records WHERE job = ? AND id <= ?"
    about = {id: rest for id, *rest in store.database.execute(sql, [job, last])}
    for id, data in store.database.stream("records", "data", about):
        (node, kind, attempt), record = about[id], unpack(data, Record)
        items = list(map(renumber, record.items)) if kind == "calls" else record.items
        encoded = msgspec.Raw(msgspec.msgpack.encode(items))
        yield RecordPart(node, kind, attempt, record.keys, encoded)
