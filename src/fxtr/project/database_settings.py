"""Pointing a project at a shared database."""

import logging
import os

import msgspec

from fxtr.project.errors import ProjectClientError
from fxtr.project.settings import (
    LOCAL_FILE,
    SCHEMA_VARIABLE,
    URL_VARIABLE,
    Project,
    SharedDatabase,
)
from fxtr.store.postgres_url import PostgresURL
from fxtr.store.store import Store

log = logging.getLogger("fxtr")


def use_database(project: Project, url: str, schema: str | None = None) -> Store:
    """Connect, make the store if need be, and only then save the choice, without its password."""
    parsed = PostgresURL.parse(url)
    shared = SharedDatabase(url) if schema is None else SharedDatabase(url, schema)
    store = project.open_shared_store(shared)
    path = project.directory / LOCAL_FILE
    try:
        path.write_bytes(
            b"[database]\nurl = %b\nschema = %b\n"
            % (msgspec.json.encode(parsed.public), msgspec.json.encode(shared.schema))
        )
    except OSError as error:
        raise ProjectClientError(f"{path} cannot be written: {error.strerror}.") from None
    if parsed.secrets:
        log.warning(
            f"The password was not saved. Put it in ~/.pgpass, or set PGPASSWORD or {URL_VARIABLE}."
        )
    for variable, given in ((URL_VARIABLE, url), (SCHEMA_VARIABLE, shared.schema)):
        if (os.environ.get(variable) or given) != given:
            log.warning(f"{variable} is set, and overrides {LOCAL_FILE}.")
    return store
