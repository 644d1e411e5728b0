"""A project's store: one database, seen through a part for each kind of thing in it."""

from pathlib import Path

from fxtr.store.arrays import ProjectArrays
from fxtr.store.cache import Cache
from fxtr.store.database import Database
from fxtr.store.jobs import Jobs
from fxtr.store.objects import StoredObjects
from fxtr.store.owners import Owners
from fxtr.store.schema import migrate


class Store:
    def __init__(self, database: Database, locks: Path, stale_after: float) -> None:
        migrate(database)
        self.database = database
        self.objects = StoredObjects(database)
        self.cache = Cache(database)
        self.owners = Owners(database, locks, stale_after)
        self.jobs = Jobs(database, self.owners)
        self.arrays = ProjectArrays(database)

    def close(self) -> None:
        self.objects.end_loans()
        self.database.close()
