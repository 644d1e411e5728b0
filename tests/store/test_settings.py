import pytest

from fxtr.project.errors import ProjectClientError
from fxtr.store.database import StoreError
from fxtr.store.postgres_url import PostgresURL


@pytest.mark.parametrize(
    ("given", "public", "password"),
    [
        ("postgresql+asyncpg://u:s3@h:1/d?ssl=require", "u@h:1/d?sslmode=require", "s3"),
        ("postgres://u:s%2F@3#@h/d\n", "u@h/d", "s/@3#"),
        ("postgresql://u@x:s3@[::1]/d", "u%40x@[::1]/d", "s3"),
        ("postgresql:///d?password=s@3&host=/run", "/d?host=/run", "s@3"),
        ("postgresql://h:1/d", "h:1/d", None),
    ],
)
def test_a_url_is_parted_from_its_password(given, public, password):
    url = PostgresURL.parse(given)
    assert (url.public, url.secrets.get("password")) == (f"postgresql://{public}", password)


@pytest.mark.parametrize("given", ["postgresql://u:hunter/2@h/d", "mysql://u:hunter@h", "hunter"])
def test_an_unclear_url_is_refused_without_being_quoted(given):
    with pytest.raises(StoreError) as raised:
        PostgresURL.parse(given)
    assert "hunter" not in str(raised.value)


@pytest.mark.sqlite_only
def test_the_environment_overrides_the_file_which_is_read_strictly(new_project, monkeypatch):
    project = new_project()
    assert project.shared_database() is None
    local = project.directory / "fxtr.local.toml"
    local.write_text('[database]\nurl = "from the file"\nschema = "lab"')
    monkeypatch.setenv("FXTR_DATABASE_URL", "from the environment")
    shared = project.shared_database()
    assert (shared.url, shared.schema) == ("from the environment", "lab")
    local.write_text('[database]\nulr = "misspelt"')
    with pytest.raises(ProjectClientError, match="ulr"):
        project.open_store()
