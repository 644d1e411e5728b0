"""Adding the job of a file to a store."""

import msgspec

from fxtr.store.cache import insert_batches, key_bounds, recipe_row
from fxtr.store.database import Session
from fxtr.store.job_files.checking import check
from fxtr.store.job_files.framing import JobFileError, Reader
from fxtr.store.job_files.parts import (
    BatchPart,
    JobPart,
    NodePart,
    ObjectsPart,
    Part,
    RecipePart,
    RecordPart,
)
from fxtr.store.records import ROW_BITS, ROW_MASK, Batch, JobRow, Record, pack
from fxtr.store.store import Store


def add_job(store: Store, file: Reader) -> str:
    """Check the whole file, then save it in one transaction, outside the cache. Returns its ID."""
    job = check(file)

    def work(session: Session) -> None:
        if not session.execute("SELECT 1 FROM jobs WHERE id = ?", [job.id]):
            saver = _Saver(session, job.id)
            for part in file:
                saver.add(part)

    for known in store.jobs.find(job.id):
        if known.state == "stopped" and _stage(job) > _stage(known):
            raise JobFileError(
                f"has job {job.id[:8]} at a later stage than this store has it. To replace that,"
                f" first run: fxtr jobs delete {job.id[:8]}."
            )
    store.database.write(work)
    return job.id


def _stage(job: JobPart | JobRow) -> tuple[bool, int, float]:
    outcome = job.outcome
    return bool(outcome and outcome.result), job.attempt, outcome.ended if outcome else 0.0


class _Saver:
    def __init__(self, session: Session, job: str) -> None:
        self._session = session
        self._job = job
        self._nodes = 0
        self._recipes: list[bytes] = []  # the store's IDs, in the file's order
        self._batches: list[int] = []

    def add(self, part: Part) -> None:
        insert = self._session.insert
        match part:
            case JobPart(id, attempt, spec, outcome):
                row = (id, attempt, 0, pack(outcome) if outcome else None, pack(spec))
                insert("jobs (id, attempt, cancelled, outcome, spec)", [row])
            case NodePart(attempt, info, progress):
                insert(
                    "nodes",
                    [(self._job, info.id, attempt, self._nodes, pack(progress), pack(info))],
                )
                self._nodes += 1
            case RecipePart(recipe):
                recipe_id, data = recipe_row(recipe)
                insert("recipes", [(recipe_id, data)], "ON CONFLICT DO NOTHING")
                self._recipes.append(recipe_id)
            case BatchPart():
                self._add_batch(part)
            case RecordPart():
                self._add_record(part)
            case ObjectsPart(objects):
                insert("objects", sorted(objects.items()), "ON CONFLICT DO NOTHING")

    def _add_batch(self, part: BatchPart) -> None:
        keys = part.entries.keys()
        made = (part.job, part.attempt, part.failed, part.saved)
        every_row = list(range(len(keys)))
        batch = Batch(0, part.site, self._recipes[part.recipe], *made, *key_bounds(keys), every_row)
        self._batches += insert_batches(self._session, [(batch, pack(part.entries))])

    def _add_record(self, part: RecordPart) -> None:
        items = msgspec.msgpack.decode(part.items)
        if part.kind == "calls":
            items = [self._batches[n >> ROW_BITS] << ROW_BITS | n & ROW_MASK for n in items]
        row = (self._job, part.node, part.kind, part.attempt, pack(Record(part.keys, items)))
        self._session.insert("records (job, node, kind, attempt, data)", [row])
