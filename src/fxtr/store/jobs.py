"""Jobs, and each job's own record of its graph and results."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.codec import encode_entity
from fxtr.store.database import Database, Row, Session, StoreError
from fxtr.store.objects import save_objects
from fxtr.store.owners import Owner, Owners
from fxtr.store.records import (
    JobRow,
    JobSpec,
    NodeInfo,
    Outcome,
    Progress,
    Record,
    RecordKind,
    RunningCall,
    pack,
    unpack,
)


class JobBusyError(StoreError):
    """Another process is running the job."""

    def __init__(self, owner: Owner) -> None:
        super().__init__(
            f"Job {owner.job[:8]} is running in process {owner.process} on {owner.host}. Wait for"
            f" it, or stop it with: fxtr jobs cancel {owner.job[:8]}"
        )


class Jobs:
    def __init__(self, database: Database, owners: Owners) -> None:
        self._database = database
        self._owners = owners

    def create(self, id: str, spec: JobSpec, inputs: Iterable[Array[Any]]) -> Owner:
        """Save a job with those of its inputs that are not stored yet, and take it."""
        arrays = {array.entity_id.raw: array for array in inputs}

        def work(session: Session) -> None:
            stored = session.for_each("SELECT id FROM objects WHERE id IN ({})", arrays)
            new = arrays.keys() - {raw for (raw,) in stored}
            save_objects(session, {raw: encode_entity(arrays[raw]) for raw in new})
            row = (id, 1, 0, pack(spec))
            session.insert("jobs (id, attempt, cancelled, spec)", [row], "ON CONFLICT DO NOTHING")

        return self._take(id, work)

    def reopen(self, id: str, spec: JobSpec) -> Owner:
        """Take a job for another attempt."""
        sql = (
            "UPDATE jobs SET attempt = attempt + 1, cancelled = 0, outcome = NULL, running = NULL,"
            " spec = ? WHERE id = ? RETURNING id"
        )

        def work(session: Session) -> None:
            if not session.execute(sql, [pack(spec), id]):
                raise StoreError(f"Job {id[:8]} has just been deleted. Launch it anew.")

        return self._take(id, work)

    def _take(self, id: str, prepare: Callable[[Session], object]) -> Owner:
        owner = self._owners.new(id)

        def work(session: Session) -> Owner | None:
            rival = self._owners.enter(session, owner)
            if rival is None:
                prepare(session)
            return rival

        try:
            if rival := self._owners.outlast(work):
                raise JobBusyError(rival)
        except BaseException:
            self._owners.leave(owner)
            raise
        return owner

    def find(self, prefix: str = "", limit: int | None = None) -> list[JobRow]:
        """The jobs whose IDs start with `prefix`, newest first."""
        # Owners are read on both sides, or a job that starts or ends meanwhile would look dead.
        alive = self._owners.live_jobs(self._database)
        rows = self._database.execute(
            "SELECT id, spec, attempt, outcome, running FROM jobs WHERE substr(id, 1, ?) = ?"
            f" ORDER BY number DESC {'' if limit is None else f'LIMIT {limit:d}'}",
            [len(prefix), prefix],
        )
        if any(row[3] is None and row[0] not in alive for row in rows):
            alive |= self._owners.live_jobs(self._database)
        return [_job(row, row[0] in alive) for row in rows]

    def nodes(self, job: str) -> list[tuple[NodeInfo, Progress, int]]:
        """Each node in the order that it was added, with the last attempt that reached it."""
        sql = "SELECT info, progress, attempt FROM nodes WHERE job = ? ORDER BY position"
        return [
            (unpack(info, NodeInfo), unpack(progress, Progress), attempt)
            for info, progress, attempt in self._database.execute(sql, [job])
        ]

    def records(
        self, job: str, node: str, kind: RecordKind, first_attempt: int = 1
    ) -> list[Record]:
        """Oldest first. A later row for a key supersedes an earlier one."""
        rows = self._database.execute(
            "SELECT data FROM records WHERE job = ? AND node = ? AND kind = ? AND attempt >= ?"
            " ORDER BY id",
            [job, node, kind, first_attempt],
        )
        return [unpack(data, Record) for (data,) in rows]

    def request_cancel(self, id: str) -> None:
        sql = "UPDATE jobs SET cancelled = 1 WHERE id = ?"
        self._database.write(lambda session: session.execute(sql, [id]))

    def is_cancelled(self, id: str) -> bool:
        return bool(
            self._database.execute("SELECT 1 FROM jobs WHERE id = ? AND cancelled = 1", [id])
        )

    def delete(self, ids: Collection[str]) -> None:
        """Forget jobs. The results that they computed stay in the cache."""

        def work(session: Session) -> Owner | None:
            if rival := self._owners.clear(session, ids):
                return rival
            for table, column in (("records", "job"), ("nodes", "job"), ("jobs", "id")):
                session.for_each(f"DELETE FROM {table} WHERE {column} IN ({{}})", ids)
            return None

        if rival := self._owners.outlast(work):
            raise JobBusyError(rival)


def _job(row: Row, alive: bool) -> JobRow:
    id, spec, attempt, outcome, running = row
    return JobRow(
        id,
        unpack(spec, JobSpec),
        attempt,
        unpack(outcome, Outcome) if outcome else None,
        alive,
        unpack(running, list[RunningCall]) if running else [],
    )
