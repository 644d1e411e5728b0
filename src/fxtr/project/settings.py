"""Finding a project, its settings and its store."""

import hashlib
import os
import sys
import tomllib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from fxtr.experiment.code.ownership import is_library_file
from fxtr.experiment.steps import ExecutorName
from fxtr.project.errors import NoStoreError, ProjectClientError
from fxtr.store.database import Database
from fxtr.store.postgres_url import PostgresURL
from fxtr.store.sqlite import SQLite
from fxtr.store.store import Store

PathLike = str | os.PathLike[str]

LOCAL_FILE = "fxtr.local.toml"
URL_VARIABLE = "FXTR_DATABASE_URL"
SCHEMA_VARIABLE = "FXTR_DATABASE_SCHEMA"


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The table `[tool.fxtr]` of `pyproject.toml`."""

    modules: list[str] = field(default_factory=list)
    stale_after: Annotated[float, Meta(gt=0)] = 30.0
    rerun_freely_seconds: Annotated[float, Meta(ge=0)] = 600.0
    rerun_freely_cost: Annotated[float, Meta(ge=0)] = 1.0
    max_concurrency: Annotated[int, Meta(ge=1)] | None = None
    executor: ExecutorName | None = None


class SharedDatabase(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url: str = ""
    schema: str = "fxtr"  # {folder} stands for a digest of the project's path

    def __repr__(self) -> str:  # the URL may hold a password
        return f"SharedDatabase(schema={self.schema!r})"


class LocalSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`fxtr.local.toml`: what differs between checkouts of one project."""

    database: SharedDatabase = SharedDatabase()


@dataclass(frozen=True)
class Project:
    directory: Path
    settings: Settings

    @classmethod
    def find(cls, anchor: PathLike | None = None) -> "Project":
        """The project that holds `anchor`, by default the running script or the working directory.

        Its `.env` is loaded, without replacing variables that are already set.
        """
        start = Path(anchor or _script() or Path.cwd()).resolve()
        start = start if start.is_dir() else start.parent
        project = cls(start, Settings())
        for directory in (start, *start.parents):
            table = read_toml(directory / "pyproject.toml").get("tool", {}).get("fxtr")
            if table is not None:
                project = cls(directory, _settings(table, directory / "pyproject.toml"))
                break
        if (project.directory / ".env").is_file():
            from dotenv import load_dotenv

            load_dotenv(project.directory / ".env", encoding="utf-8-sig")
        return project

    @property
    def home(self) -> Path:
        return self.directory / ".fxtr"

    def import_modules(self) -> None:
        """Import the `modules` that define the project's workflows, entities and views."""
        for folder in (self.directory, self.directory / "src"):
            if self.settings.modules and folder.is_dir() and str(folder) not in sys.path:
                sys.path.append(str(folder))
        for module in self.settings.modules:
            import_module(module)

    def shared_database(self) -> SharedDatabase | None:
        """The PostgreSQL database that the environment or `fxtr.local.toml` names, if any."""
        path = self.directory / LOCAL_FILE
        try:
            saved = msgspec.convert(read_toml(path), LocalSettings).database
        except msgspec.ValidationError as error:
            raise ProjectClientError(
                f"{path} is not valid: {error}. It has a table [database], with url and schema."
                " To write it anew: fxtr init --database-url URL"
            ) from None
        url = os.environ.get(URL_VARIABLE) or saved.url
        schema = os.environ.get(SCHEMA_VARIABLE) or saved.schema
        return SharedDatabase(url, schema) if url else None

    def open_store(self, *, create: bool = True) -> Store:
        if shared := self.shared_database():
            return self.open_shared_store(shared, create=create)
        path = self.home / "store.sqlite"
        if not path.exists():
            if not create:
                raise self._no_job_error("")
            self._make_home()
        return self._store(SQLite(path))

    def open_shared_store(self, shared: SharedDatabase, *, create: bool = True) -> Store:
        url = PostgresURL.parse(shared.url)
        try:
            from fxtr.store.postgres import PostgreSQL
        except ImportError:
            raise ProjectClientError(
                'A PostgreSQL store needs psycopg. Install it with: pip install "psycopg[binary]"'
            ) from None
        folder = hashlib.sha256(os.fsencode(self.directory)).hexdigest()[:12]
        schema = shared.schema.replace("{folder}", folder)
        database = PostgreSQL(url, schema, freeze_seconds=self.settings.stale_after)
        if create:
            database.create_schema()
        elif not database.has_table(database, "jobs"):
            raise self._no_job_error(f", whose store is {database.description}")
        if not self.home.exists():
            self._make_home()
        return self._store(database)

    def _store(self, database: Database) -> Store:
        return Store(database, self.home / "locks", self.settings.stale_after)

    def _no_job_error(self, about_store: str) -> NoStoreError:
        return NoStoreError(
            f"No job has run in {self.directory}{about_store}. Change to the folder of your script,"
            " or launch one."
        )

    def _make_home(self) -> None:
        try:
            self.home.mkdir(exist_ok=True)
            (self.home / ".gitignore").write_text("*\n", "utf-8")
        except OSError as error:
            raise ProjectClientError(
                f"Results cannot be kept in {self.home}: {error.strerror}. Work in a folder that"
                " exists and that you can write to."
            ) from None


def read_toml(path: Path) -> dict[str, Any]:
    """An absent file is an empty one."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise ProjectClientError(f"{path} is not valid TOML: {error}. Correct it.") from None


def _settings(table: object, path: Path) -> Settings:
    try:
        return msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        known = ", ".join(Settings.__struct_fields__)
        raise ProjectClientError(
            f"[tool.fxtr] in {path} is not valid: {error}. The settings are: {known}."
        ) from None


def _script() -> Path | None:
    """The user's script, as opposed to an installed program such as pytest or a notebook kernel."""
    path = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
    is_script = path.suffix == ".py" and path.is_file() and not is_library_file(str(path))
    return path if is_script else None
