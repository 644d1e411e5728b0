"""The store's tables, and bringing an older store up to date."""

from fxtr.store.database import Database, Session, StoreError

# A store's version is how many of these it has had. Released ones never change: add another.
MIGRATIONS = [
    """
    CREATE TABLE objects (id {blob} PRIMARY KEY, data {blob} NOT NULL);
    CREATE TABLE loans (
        holder TEXT NOT NULL, object {blob} NOT NULL, saved {float} NOT NULL,
        PRIMARY KEY (holder, object)
    );
    CREATE TABLE recipes (id {blob} PRIMARY KEY, data {blob} NOT NULL);
    CREATE TABLE equivalents (old TEXT NOT NULL, new TEXT NOT NULL, PRIMARY KEY (old, new));
    CREATE TABLE batches (
        id {serial}, site TEXT NOT NULL, recipe {blob} NOT NULL, job TEXT NOT NULL,
        attempt INTEGER NOT NULL, failed INTEGER NOT NULL, saved {float} NOT NULL,
        low {blob} NOT NULL, high {blob} NOT NULL, cleared {blob}, entries {blob} NOT NULL
    );
    CREATE INDEX batches_by_site ON batches (site, id);
    CREATE TABLE jobs (
        number {serial}, id TEXT NOT NULL UNIQUE, attempt INTEGER NOT NULL,
        cancelled INTEGER NOT NULL, outcome {blob}, running {blob}, spec {blob} NOT NULL
    );
    CREATE TABLE nodes (
        job TEXT NOT NULL, id TEXT NOT NULL, attempt INTEGER NOT NULL, position INTEGER NOT NULL,
        progress {blob} NOT NULL, info {blob} NOT NULL, PRIMARY KEY (job, id)
    );
    CREATE TABLE records (
        id {serial}, job TEXT NOT NULL, node TEXT NOT NULL, kind TEXT NOT NULL,
        attempt INTEGER NOT NULL, data {blob} NOT NULL
    );
    CREATE INDEX records_by_node ON records (job, node, kind, id);
    CREATE TABLE owners (
        id TEXT PRIMARY KEY, job TEXT NOT NULL, host TEXT NOT NULL, process INTEGER NOT NULL,
        heartbeat {float} NOT NULL
    );
    CREATE TABLE claims (site TEXT PRIMARY KEY, owner TEXT NOT NULL);
    CREATE TABLE arrays (
        name TEXT NOT NULL, version INTEGER NOT NULL, object {blob} NOT NULL, type TEXT NOT NULL,
        size BIGINT NOT NULL, saved {float} NOT NULL, PRIMARY KEY (name, version)
    )
    """,
]


def migrate(database: Database) -> None:
    def version(session: Session) -> int:
        if not database.has_table(session, "store_version"):
            return 0
        found: int = session.execute("SELECT version FROM store_version")[0][0]
        if found > len(MIGRATIONS):
            raise StoreError(
                f"The store {database.description} has format {found}, but this fxtr reads up to"
                f" {len(MIGRATIONS)}. Upgrade fxtr to open it."
            )
        return found

    def upgrade(session: Session) -> None:
        for migration in MIGRATIONS[version(session) :]:
            for statement in migration.format(**database.column_types).split(";"):
                session.execute(statement)
        session.execute("CREATE TABLE IF NOT EXISTS store_version (version INTEGER NOT NULL)")
        session.execute("DELETE FROM store_version")
        session.insert("store_version", [(len(MIGRATIONS),)])

    if version(database) < len(MIGRATIONS):
        database.write(upgrade)
