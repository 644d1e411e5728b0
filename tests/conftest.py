"""Chooses the store for the whole suite, and for the processes that tests start.

With FXTR_TEST_STORE=postgres, each project folder gets a fresh schema on the server that
FXTR_TEST_POSTGRES_URL names, just as it would get its own SQLite file.
"""

import os
import uuid

import pytest

ON_POSTGRES = os.environ.get("FXTR_TEST_STORE") == "postgres"
POSTGRES_URL = os.environ.get("FXTR_TEST_POSTGRES_URL")
STORE_VARIABLES = ("FXTR_DATABASE_URL", "FXTR_DATABASE_SCHEMA")


def pytest_configure(config):
    if os.environ.get("FXTR_TEST_STORE", "") not in ("", "sqlite", "postgres"):
        raise pytest.UsageError("FXTR_TEST_STORE is sqlite or postgres.")
    if ON_POSTGRES and not POSTGRES_URL:
        raise pytest.UsageError("First: export FXTR_TEST_POSTGRES_URL=$(.ci/postgres start)")
    for name in STORE_VARIABLES:  # a developer's own database is never touched
        os.environ.pop(name, None)


@pytest.fixture(scope="session", autouse=True)
def test_schema():
    """The name of a project's schema, which is set early enough for fixtures of any scope."""
    prefix = f"test_{uuid.uuid4().hex[:12]}_"
    schema = prefix + "{folder}"
    if ON_POSTGRES:
        os.environ.update(FXTR_DATABASE_URL=POSTGRES_URL, FXTR_DATABASE_SCHEMA=schema)
    yield schema
    if POSTGRES_URL:
        drop_schemas(prefix)


@pytest.fixture(autouse=True)
def _sqlite_only(request, monkeypatch):
    if request.node.get_closest_marker("sqlite_only"):
        for name in STORE_VARIABLES:
            monkeypatch.delenv(name, raising=False)


def drop_schemas(prefix):
    import psycopg

    with psycopg.connect(POSTGRES_URL, autocommit=True) as connection:
        connection.execute("SET synchronous_commit = off")
        listing = "SELECT quote_ident(nspname) FROM pg_namespace WHERE starts_with(nspname, %s)"
        for (schema,) in connection.execute(listing, [prefix]).fetchall():
            connection.execute(f"DROP SCHEMA {schema} CASCADE")
