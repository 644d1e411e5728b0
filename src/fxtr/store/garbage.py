"""Removing what no job, cache entry or project array reaches."""

import time
from typing import NamedTuple

from fxtr.store.cache import read_batches, stream_entries
from fxtr.store.database import Row, Session
from fxtr.store.jobs import JobBusyError
from fxtr.store.owners import Owner
from fxtr.store.reach import Reach, last_record
from fxtr.store.records import JobSpec, Outcome, unpack
from fxtr.store.store import Store

LOAN_SECONDS = 7 * 24 * 3600  # how long the entities of a client that never closed are spared
_PAGE_ROWS = 50_000


class Collected(NamedTuple):
    objects: int = 0
    batches: int = 0
    bytes: int = 0


def collect_garbage(store: Store, *, dry_run: bool = False) -> Collected:
    """Raises JobBusyError while a job runs, since it may yet refer to anything that it has seen.

    A dry run only counts, and can be made at any time.
    """
    if dry_run:
        return _count(_find_garbage(store.database))
    collected = Collected()

    def work(session: Session) -> Owner | None:
        nonlocal collected
        if rival := store.owners.clear(session):
            return rival
        garbage = _find_garbage(session)
        for table, rows in garbage.items():
            session.for_each(f"DELETE FROM {table} WHERE id IN ({{}})", [id for id, _ in rows])
        session.execute("DELETE FROM loans WHERE saved < ?", [time.time() - LOAN_SECONDS])
        collected = _count(garbage)
        return None

    if rival := store.owners.outlast(work):
        raise JobBusyError(rival)
    store.owners.remove_unused_locks()
    store.database.compact()
    return collected


def _count(garbage: dict[str, list[Row]]) -> Collected:
    size = sum(size for rows in garbage.values() for _, size in rows)
    return Collected(len(garbage["objects"]), len(garbage["batches"]), size)


def _find_garbage(session: Session) -> dict[str, list[Row]]:
    """By table, the ID and size of each row to remove."""
    reach = _roots(session)
    sizes: dict[int, int] = dict(session.execute("SELECT id, length(entries) FROM batches"))
    batches = {batch.id: batch for batch in read_batches(session, sizes)}
    dead_batches, recipes = [], set()
    for id, entries in stream_entries(session, batches):
        dead = set(batches[id].cleared).difference(reach.rows.get(id, ()))
        if live := [row for row in range(len(entries.requests)) if row not in dead]:
            reach.add_entries(entries.only(live) if dead else entries)
            recipes.add(batches[id].recipe)
        else:
            dead_batches.append((id, sizes[id]))
    for _ in reach.objects():
        pass
    return {
        "batches": dead_batches,
        "recipes": _rows_outside(session, "recipes", recipes),
        "objects": _rows_outside(session, "objects", reach.mentioned),
    }


def _roots(session: Session) -> Reach:
    reach, last = Reach(session), last_record(session)
    for job, spec, outcome in session.execute("SELECT id, spec, outcome FROM jobs"):
        reach.add_job(unpack(spec, JobSpec), unpack(outcome, Outcome) if outcome else None)
        reach.add_records(job, last)
    held = "SELECT object FROM arrays UNION SELECT object FROM loans WHERE saved >= ?"
    reach.mentioned.update(id for (id,) in session.execute(held, [time.time() - LOAN_SECONDS]))
    return reach


def _rows_outside(session: Session, table: str, kept: set[bytes]) -> list[Row]:
    sql = f"SELECT id, length(data) FROM {table} WHERE id > ? ORDER BY id LIMIT {_PAGE_ROWS}"
    found, after = [], b""
    while page := session.execute(sql, [after]):
        found += [row for row in page if row[0] not in kept]
        after = page[-1][0]
    return found
