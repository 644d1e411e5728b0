"""Saving all that a running job has produced since last time, in one transaction."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from fxtr.store.cache import Vacancies, insert_batches, key_bounds
from fxtr.store.database import Database, Session
from fxtr.store.objects import save_objects
from fxtr.store.owners import Owner, Owners, OwnershipLost
from fxtr.store.reach import Reach
from fxtr.store.records import (
    ROW_BITS,
    Batch,
    Entries,
    NodeInfo,
    Outcome,
    Progress,
    Record,
    RecordKind,
    RunningCall,
    pack,
)


class EndedCalls(NamedTuple):
    node: str
    site: str
    recipe: bytes
    failed: bool
    keys: list[bytes]  # within the node, which differ from the site's under an overriding prefix
    entries: Entries


@dataclass
class Commit:
    objects: dict[bytes, bytes] = field(default_factory=dict)
    recipes: list[tuple[bytes, bytes]] = field(default_factory=list)
    calls: list[EndedCalls] = field(default_factory=list)
    records: list[tuple[str, RecordKind, Record]] = field(default_factory=list)
    new_nodes: list[tuple[int, NodeInfo]] = field(default_factory=list)
    progress: dict[str, Progress] = field(default_factory=dict)
    running: list[RunningCall] | None = None
    outcome: Outcome | None = None
    refused: bool = False  # its owner had lost its place, so what could be kept of it has been


def save(database: Database, owners: Owners, owner: Owner, attempt: int, commit: Commit) -> None:
    """Raises OwnershipLost, once for each commit, if another process has taken the owner's place.

    Even then, paid results are kept where they cannot get in a successor's way.
    """
    if commit.refused:
        return
    insert = _prepare(owner.job, attempt, commit)

    def work(session: Session) -> None:
        owners.confirm(session, owner)
        insert(session)

    try:
        database.write(work)
    except OwnershipLost:
        database.write(lambda session: _salvage(session, owner.job, attempt, commit))
        commit.refused = True
        raise


def _prepare(
    job: str, attempt: int, commit: Commit, *, cache_only: bool = False
) -> Callable[[Session], None]:
    """Pack a commit, so that its transaction has only to insert it."""
    now = time.time()
    batches = [
        (
            Batch(0, each.site, each.recipe, job, attempt, each.failed, now, low, high, []),
            pack(each.entries),
        )
        for each in commit.calls
        for low, high in [key_bounds(each.entries.keys())]
    ]
    records = [(job, node, kind, attempt, pack(record)) for node, kind, record in commit.records]
    infos = {info.id: (position, pack(info)) for position, info in commit.new_nodes}
    nodes = [
        (job, id, attempt, position, pack(progress), info)
        for id, progress in commit.progress.items()
        for position, info in [infos.get(id, (0, b""))]
    ]

    def insert(session: Session) -> None:
        save_objects(session, commit.objects, _mentions(commit))
        session.insert("recipes", commit.recipes, "ON CONFLICT DO NOTHING")
        ids = insert_batches(session, batches)
        if cache_only:
            return
        made = [
            (job, each.node, "calls", attempt, pack(_record_of(each, id)))
            for each, id in zip(commit.calls, ids, strict=True)
        ]
        session.insert("records (job, node, kind, attempt, data)", records + made)
        session.insert("nodes", nodes, _UPDATE_NODE)
        if commit.running is not None:
            session.execute("UPDATE jobs SET running = ? WHERE id = ?", [pack(commit.running), job])
        if commit.outcome is not None:
            session.execute("UPDATE jobs SET outcome = ? WHERE id = ?", [pack(commit.outcome), job])

    return insert


def _mentions(commit: Commit) -> Iterator[bytes]:
    for each in commit.calls:
        yield b"".join(each.entries.results)
    for _, kind, record in commit.records:
        if kind == "values":
            yield b"".join(record.items)


def _salvage(session: Session, job: str, attempt: int, commit: Commit) -> None:
    """Save an evicted owner's results that no one else has made or may be making."""
    save_objects(session, commit.objects, _mentions(commit))
    session.insert("recipes", commit.recipes, "ON CONFLICT DO NOTHING")
    claimed = {site for (site,) in session.execute("SELECT site FROM claims")}
    vacancies = Vacancies(session)
    kept = Commit(new_nodes=commit.new_nodes, progress=commit.progress)
    for calls in commit.calls:
        if calls.failed or calls.site in claimed or not _is_intact(session, calls):
            continue
        if rows := vacancies.fill(
            calls.site, calls.recipe, dict(enumerate(calls.entries.requests))
        ):
            keys = [calls.keys[row] for row in rows]
            kept.calls.append(calls._replace(keys=keys, entries=calls.entries.only(rows)))
    if commit.outcome is not None:
        kept.outcome, kept.running = Outcome(time.time(), None, str(OwnershipLost())), []
    still_ours = session.execute("SELECT 1 FROM jobs WHERE id = ? AND attempt = ?", [job, attempt])
    _prepare(job, attempt, kept, cache_only=not still_ours)(session)


def _is_intact(session: Session, calls: EndedCalls) -> bool:
    """Garbage may have been collected since the owner saved what these calls refer to."""
    reach = Reach(session)
    reach.add_entries(msgspec.structs.replace(calls.entries, requests=[]))
    found = {id for id, _ in reach.objects()}
    has_recipe = session.execute("SELECT 1 FROM recipes WHERE id = ?", [calls.recipe])
    return bool(has_recipe) and found == reach.mentioned


# A node's description is sent once an attempt; afterwards only its progress changes.
_UPDATE_NODE = """
    ON CONFLICT (job, id) DO UPDATE SET attempt = excluded.attempt, progress = excluded.progress,
    info = CASE WHEN length(excluded.info) > 0 THEN excluded.info ELSE nodes.info END
"""


def _record_of(calls: EndedCalls, batch: int) -> Record:
    first = batch << ROW_BITS
    return Record(calls.keys, list(range(first, first + len(calls.keys))))
