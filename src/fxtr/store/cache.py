"""The step cache: batches of calls, found by site."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence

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
        sql = f"SELECT id, {_COLUMNS} FROM batches WHERE id IN ({{}})"
        return {row[0]: _batch(row) for row in self._database.for_each(sql, ids)}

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
        """Take rows of batches out of the cache, or put them back. Returns how many changed."""

        def work(session: Session) -> int:
            changed = 0
            for id, packed in session.for_each(
                "SELECT id, cleared FROM batches WHERE id IN ({})", rows
            ):
                before = set(_cleared(packed))
                after = before.union(rows[id]) if cleared else before.difference(rows[id])
                if after != before:
                    changed += len(after ^ before)
                    update = "UPDATE batches SET cleared = ? WHERE id = ?"
                    session.execute(update, [pack(sorted(after)) if after else None, id])
            return changed

        return self._database.write(work)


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
