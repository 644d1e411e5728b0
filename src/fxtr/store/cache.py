"""The step cache: batches of calls, found by site."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from fxtr.store.database import Database, Row, Session
from fxtr.store.records import Batch, Entries, Recipe, pack, unpack

_COLUMNS = "site, recipe, job, attempt, failed, saved, low, high, cleared"
_BOUND_BYTES = 96  # bounds only narrow a search, so long keys are cut short


class Cache:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._recipes: dict[bytes, Recipe] = {}

    def sites(self) -> list[str]:
        return sorted(
            site for (site,) in self._database.execute("SELECT DISTINCT site FROM batches")
        )

    def batches_at(self, site: str, after: int = 0) -> list[Batch]:
        """The site's batches, oldest first."""
        sql = f"SELECT id, {_COLUMNS} FROM batches WHERE site = ? AND id > ? ORDER BY id"
        return list(map(_batch, self._database.execute(sql, [site, after])))

    def batches(self, ids: Iterable[int]) -> dict[int, Batch]:
        return {batch.id: batch for batch in read_batches(self._database, ids)}

    def entries(self, ids: Iterable[int]) -> dict[int, Entries]:
        rows = self._database.for_each("SELECT id, entries FROM batches WHERE id IN ({})", ids)
        return {id: unpack(entries, Entries) for id, entries in rows}

    def recipe(self, id: bytes) -> Recipe:
        if id not in self._recipes:
            [(data,)] = self._database.execute("SELECT data FROM recipes WHERE id = ?", [id])
            self._recipes[id] = unpack(data, Recipe)
        return self._recipes[id]

    def equivalents(self) -> list[tuple[str, str]]:
        """Pairs of recipe identities that the user has declared to give the same results."""
        return self._database.execute("SELECT old, new FROM equivalents")

    def declare_equivalent(self, pairs: Collection[tuple[str, str]]) -> None:
        self._database.write(
            lambda session: session.insert("equivalents", sorted(pairs), "ON CONFLICT DO NOTHING")
        )

    def set_cleared(self, rows: Mapping[int, Collection[int]], cleared: bool) -> int:
        """Take rows of batches out of the cache, or put them back. Returns how many changed.

        A row stays out if the cache has another answer to its request.
        """

        def work(session: Session) -> int:
            changed, vacancies = 0, Vacancies(session)
            for batch in sorted(read_batches(session, rows), key=lambda batch: batch.site):
                before = set(batch.cleared)
                if cleared:
                    after = before.union(rows[batch.id])
                elif wanted := before.intersection(rows[batch.id]):
                    [(_, entries)] = stream_entries(session, [batch.id])
                    requests = {row: entries.requests[row] for row in wanted}
                    after = before.difference(vacancies.fill(batch.site, batch.recipe, requests))
                else:
                    continue
                if after != before:
                    changed += len(after ^ before)
                    update = "UPDATE batches SET cleared = ? WHERE id = ?"
                    session.execute(update, [pack(sorted(after)) if after else None, batch.id])
            return changed

        return self._database.write(work)


class Vacancies:
    """The requests that the cache cannot answer, within one transaction and a site at a time."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._site = ""
        self._answered: dict[str, set[bytes]] = {}  # by recipe identity
        self._identities: dict[bytes, str] = {}

    def fill(self, site: str, recipe: bytes, requests: Mapping[int, bytes]) -> list[int]:
        """The rows whose requests have no answer. From now on they count as answered."""
        if site != self._site:
            self._site, self._answered = site, self._read(site)
        identity = self._identity(recipe)
        taken = [self._answered.get(each, set()) for each in self._accepted_by(identity)]
        rows = [row for row, asked in requests.items() if not any(asked in each for each in taken)]
        self._answered.setdefault(identity, set()).update(requests[row] for row in rows)
        return rows

    def _read(self, site: str) -> dict[str, set[bytes]]:
        sql = f"SELECT id, {_COLUMNS} FROM batches WHERE site = ? AND failed = 0"
        batches = {row[0]: _batch(row) for row in self._session.execute(sql, [site])}
        answered: dict[str, set[bytes]] = {}
        for id, entries in stream_entries(self._session, batches):
            cleared = set(batches[id].cleared)
            answered.setdefault(self._identity(batches[id].recipe), set()).update(
                request for row, request in enumerate(entries.requests) if row not in cleared
            )
        return answered

    def _identity(self, recipe: bytes) -> str:
        if recipe not in self._identities:
            [(_, data)] = self._session.stream("recipes", "data", [recipe])
            self._identities[recipe] = unpack(data, Recipe).identity
        return self._identities[recipe]

    def _accepted_by(self, identity: str) -> set[str]:
        return {identity, *equivalents_of(identity, self._equivalents)}

    @cached_property
    def _equivalents(self) -> list[tuple[str, str]]:
        return self._session.execute("SELECT old, new FROM equivalents")


def equivalents_of(identity: str, pairs: Collection[tuple[str, str]]) -> frozenset[str]:
    """The other recipe identities whose results one may reuse."""
    found = {identity}
    while more := {each for pair in pairs if not found.isdisjoint(pair) for each in pair} - found:
        found |= more
    return frozenset(found - {identity})


def read_batches(session: Session, ids: Iterable[int]) -> list[Batch]:
    sql = f"SELECT id, {_COLUMNS} FROM batches WHERE id IN ({{}})"
    return list(map(_batch, session.for_each(sql, ids)))


def stream_entries(session: Session, ids: Iterable[int]) -> Iterator[tuple[int, Entries]]:
    for id, packed in session.stream("batches", "entries", ids):
        yield id, unpack(packed, Entries)


def recipe_row(recipe: Recipe) -> tuple[bytes, bytes]:
    """A recipe's ID and data. The ID covers its source text, which its identity does not."""
    data = pack(recipe)
    return hashlib.sha256(data).digest()[:16], data


def key_bounds(keys: Sequence[bytes]) -> tuple[bytes, bytes]:
    return min(keys)[:_BOUND_BYTES], max(keys)[:_BOUND_BYTES] + b"\xff"


def insert_batches(session: Session, batches: Sequence[tuple[Batch, bytes]]) -> list[int]:
    """Save batches with their packed entries, and return the IDs that they were given."""
    rows = [
        (
            *(batch.site, batch.recipe, batch.job, batch.attempt, int(batch.failed), batch.saved),
            *(batch.low, batch.high, pack(batch.cleared) if batch.cleared else None, entries),
        )
        for batch, entries in batches
    ]
    # IDs rise in the order of insertion, but may be returned in any order.
    return sorted(
        id for (id,) in session.insert(f"batches ({_COLUMNS}, entries)", rows, "RETURNING id")
    )


def _batch(row: Row) -> Batch:
    id, site, recipe, job, attempt, failed, saved, low, high, cleared = row
    return Batch(id, site, recipe, job, attempt, bool(failed), saved, low, high, _cleared(cleared))


def _cleared(packed: bytes | None) -> list[int]:
    return unpack(packed, list[int]) if packed else []
