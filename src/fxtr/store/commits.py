"""Saving all that a running job has produced since last time, in one transaction."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from fxtr.store.cache import insert_batches, key_bounds
from fxtr.store.database import Database, Session
from fxtr.store.objects import save_objects
from fxtr.store.owners import Owner, Owners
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


def save(database: Database, owners: Owners, owner: Owner, attempt: int, commit: Commit) -> None:
    """Raises OwnershipLost, and saves nothing, if another process has taken the owner's place."""
    job, now = owner.job, time.time()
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

    def mentions() -> list[bytes]:
        cells = [each.entries.results for each in commit.calls]
        cells += [record.items for _, kind, record in commit.records if kind == "values"]
        return [b"".join(each) for each in cells]

    def work(session: Session) -> None:
        owners.confirm(session, owner)
        save_objects(session, commit.objects, mentions())
        session.insert("recipes", commit.recipes, "ON CONFLICT DO NOTHING")
        made = [
            (job, each.node, "calls", attempt, pack(_record_of(each, id)))
            for each, id in zip(commit.calls, insert_batches(session, batches), strict=True)
        ]
        session.insert("records (job, node, kind, attempt, data)", records + made)
        session.insert("nodes", nodes, _UPDATE_NODE)
        if commit.running is not None:
            session.execute("UPDATE jobs SET running = ? WHERE id = ?", [pack(commit.running), job])
        if commit.outcome is not None:
            session.execute("UPDATE jobs SET outcome = ? WHERE id = ?", [pack(commit.outcome), job])

    database.write(work)


# A node's description is sent once an attempt; afterwards only its progress changes.
_UPDATE_NODE = """
    ON CONFLICT (job, id) DO UPDATE SET attempt = excluded.attempt, progress = excluded.progress,
    info = CASE WHEN length(excluded.info) > 0 THEN excluded.info ELSE nodes.info END
"""


def _record_of(calls: EndedCalls, batch: int) -> Record:
    first = batch << ROW_BITS
    return Record(calls.keys, list(range(first, first + len(calls.keys))))
