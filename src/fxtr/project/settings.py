"""Finding a project, its settings and its store."""

import os
import sys
import sysconfig
import tomllib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from fxtr.experiment.steps import ExecutorName
from fxtr.project.errors import ProjectClientError
from fxtr.store.sqlite import SQLite
from fxtr.store.store import Store

PathLike = str | os.PathLike[str]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The table `[tool.fxtr]` of `pyproject.toml`."""

    modules: list[str] = field(default_factory=list)
    stale_after: Annotated[float, Meta(gt=0)] = 30.0
    rerun_freely_seconds: Annotated[float, Meta(ge=0)] = 600.0
    rerun_freely_cost: Annotated[float, Meta(ge=0)] = 1.0
    max_concurrency: Annotated[int, Meta(ge=1)] | None = None
    executor: ExecutorName | None = None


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

    def open_store(self, *, create: bool = True) -> Store:
        path = self.home / "store.sqlite"
        if not path.exists():
            if not create:
                raise ProjectClientError(
                    f"No job has run in {self.directory}. Change to the folder of your script, or"
                    " launch one."
                )
            self._make_home()
        return Store(SQLite(path), self.home / "locks", self.settings.stale_after)

    def _make_home(self) -> None:
        try:
            self.home.mkdir(exist_ok=True)
            (self.home / ".gitignore").write_text("*\n")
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
    if path.suffix != ".py" or not path.is_file() or "site-packages" in path.parts:
        return None
    return None if path.is_relative_to(sysconfig.get_path("stdlib")) else path
