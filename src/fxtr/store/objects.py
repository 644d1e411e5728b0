"""Entities and arrays, stored once under their content IDs."""

import time
import uuid
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import chain

from fxtr.core.entity_data import content_id
from fxtr.core.unsaved import UNSAVED
from fxtr.experiment.storage import Objects
from fxtr.store.database import Database, Session, StoreError


class StoredObjects(Objects):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._holder = uuid.uuid4().hex
        self._has_loans = False

    def put(self, data: bytes) -> bytes:
        """Nothing may refer to it yet, so a loan keeps it from being collected as garbage."""
        raw = content_id(data)

        def work(session: Session) -> None:
            save_objects(session, {raw: data})
            session.insert("loans", [(self._holder, raw, time.time())], "ON CONFLICT DO NOTHING")

        self._database.write(work)
        self._has_loans = True
        return raw

    def end_loans(self) -> None:
        if self._has_loans:
            self._has_loans = False
            sql = "DELETE FROM loans WHERE holder = ?"
            with suppress(StoreError):  # they also lapse
                self._database.write(lambda session: session.execute(sql, [self._holder]))

    def get_many(self, ids: Collection[bytes]) -> dict[bytes, bytes]:
        found = {raw: UNSAVED[raw] for raw in ids if raw in UNSAVED}
        missing = [raw for raw in ids if raw not in found]
        found.update(
            self._database.for_each("SELECT id, data FROM objects WHERE id IN ({})", missing)
        )
        return found


def save_objects(
    session: Session, objects: Mapping[bytes, bytes], mentions: Iterable[bytes] = ()
) -> None:
    """Save `objects`, and any entities known only to this process that they or `mentions` name."""
    rows = {**objects, **UNSAVED.named_in(chain(objects.values(), mentions), known=objects)}
    session.insert("objects (id, data)", sorted(rows.items()), "ON CONFLICT DO NOTHING")
