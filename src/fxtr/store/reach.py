"""What jobs and cache entries refer to: all that an export takes, and that collection spares."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

from fxtr.core.entity_data import referenced_ids
from fxtr.store.database import Session
from fxtr.store.records import ROW_BITS, ROW_MASK, Entries, JobSpec, Outcome, Record, unpack


class Reach:
    """Gathers references, then follows them. It holds IDs, but never much data at once."""

    def __init__(self, session: Session) -> None:
        self.rows: dict[int, Sequence[int]] = {}  # of each batch that records name, ascending
        self.mentioned: set[bytes] = set()  # all real IDs, and perhaps bytes that resemble one
        self._session = session

    def add_job(self, spec: JobSpec, outcome: Outcome | None) -> None:
        self.mentioned.update(spec.inputs.values())
        if outcome is not None and outcome.result is not None:
            self.mentioned.add(outcome.result)

    def add_records(self, job: str, last: int) -> None:
        """Those of a job, up to the one whose ID is `last`."""
        sql = "SELECT id FROM records WHERE job = ? AND kind = ? AND id <= ?"
        for kind, add in (("calls", self._add_numbers), ("values", self._add_cells)):
            ids = [id for (id,) in self._session.execute(sql, [job, kind, last])]
            for _, data in self._session.stream("records", "data", ids):
                add(unpack(data, Record).items)

    def add_entries(self, entries: Entries) -> None:
        self._add_cells(entries.requests)
        self._add_cells(entries.results)
        for notes in entries.notes.values():
            self.mentioned.update(notes.attachments)

    def objects(self) -> Iterator[tuple[bytes, bytes]]:
        """The ID and data of each stored object that is mentioned, at any depth."""
        level = set(self.mentioned)
        while level:
            deeper: set[bytes] = set()
            for id, data in self._session.stream("objects", "data", level):
                deeper |= referenced_ids(data)
                yield id, data
            level = deeper - self.mentioned
            self.mentioned |= level

    def _add_cells(self, cells: Iterable[bytes]) -> None:
        self.mentioned |= referenced_ids(b"\0".join(cells))

    def _add_numbers(self, numbers: Iterable[int]) -> None:
        found: dict[int, set[int]] = {}
        for number in numbers:
            found.setdefault(number >> ROW_BITS, set()).add(number & ROW_MASK)
        for batch, rows in found.items():
            self.rows[batch] = array("H", sorted(rows.union(self.rows.get(batch, ()))))


def last_record(session: Session) -> int:
    """Records are only added, so those up to this one are a consistent view of a running job."""
    last: int = session.execute("SELECT coalesce(max(id), 0) FROM records")[0][0]
    return last
