"""Project arrays: named data sets, of which every version is kept."""

import time
from typing import Any

from fxtr.core.entity_data import content_id
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.codec import encode_entity
from fxtr.store.database import Database, Session
from fxtr.store.objects import save_objects
from fxtr.store.records import ArrayVersion


class ProjectArrays:
    def __init__(self, database: Database) -> None:
        self._database = database

    def versions(self, name: str | None = None) -> list[ArrayVersion]:
        """Of one array or of all, by name and oldest first."""
        where, parameters = ("", []) if name is None else ("WHERE name = ?", [name])
        rows = self._database.execute(f"SELECT * FROM arrays {where}", parameters)
        return [ArrayVersion(*row) for row in sorted(rows)]  # databases differ in how text sorts

    def add_version(self, name: str, version: int, array: Array[Any]) -> bool:
        """False if someone else saved that version first."""
        data = encode_entity(array)
        raw = content_id(data)
        row = (name, version, raw, str(array.type), len(array), time.time())

        def work(session: Session) -> bool:
            save_objects(session, {raw: data})
            return bool(session.insert("arrays", [row], "ON CONFLICT DO NOTHING RETURNING version"))

        return self._database.write(work)

    def delete(self, name: str) -> None:
        sql = "DELETE FROM arrays WHERE name = ?"
        self._database.write(lambda session: session.execute(sql, [name]))
