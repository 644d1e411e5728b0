"""`fxtr new` and `fxtr init`: the files of a project."""

import json
import re
import shlex
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

from fxtr.cli.exits import Mistake
from fxtr.project.settings import read_toml

_TEMPLATES = Path(__file__).with_name("templates")
_PRIVATE_FILES = (".env", "fxtr.local.toml")


def write_project(folder: Path, kind: str) -> Iterator[str]:
    """Write those files that the folder lacks, and say what was done."""
    if folder.is_file():
        raise Mistake(f"{folder} is a file. Name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    templates = sorted([*(_TEMPLATES / kind).glob("*.in"), *(_TEMPLATES / "common").glob("*.in")])
    files = {template.stem: template.read_text("utf-8") for template in templates}
    files["pyproject.toml"] = _pyproject(folder.resolve().name, installation_source())
    for name, text in files.items():
        try:
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
            yield f"Wrote {folder / name}"
        except FileExistsError:
            yield f"Kept  {folder / name}, which was there"
    commands = [] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]
    if not _is_project(folder) or _unignored(folder):
        commands.append("fxtr init    # adds what fxtr needs to pyproject.toml and .gitignore")
    yield "\n  ".join(["\nNext:", *commands, "fxtr run launch.py", "fxtr view"])


def mark_project(folder: Path) -> Iterator[str]:
    """Add what a project needs to the ends of the folder's files."""
    if not _is_project(folder):
        _append(folder / "pyproject.toml", "[tool.fxtr]")
        yield "Added [tool.fxtr] to pyproject.toml"
    if missing := _unignored(folder):
        _append(folder / ".gitignore", "\n".join(missing))
        yield f"Added {' and '.join(missing)} to .gitignore"


def installation_source() -> str | None:
    """Where this fxtr was installed from (PEP 610), as a requirement spells it."""
    record = json.loads(distribution("fxtr").read_text("direct_url.json") or "{}")
    url: str | None = record.get("url")
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := record.get("subdirectory"):
        url = f"{url}#subdirectory={subdirectory}"
    return url


def _pyproject(folder_name: str, source: str | None) -> str:
    name = "-".join(re.findall("[a-z0-9]+", folder_name.lower()))
    requirement = json.dumps(f"fxtr @ {source}") if source else '# "fxtr @ PATH_OR_URL"'
    return f"""\
[project]
name = "{"experiment" if name in ("", "fxtr") else name}"
version = "0.1.0"
requires-python = ">=3.11"
dependencies = [
    # Keep the path or URL: the name "fxtr" on PyPI belongs to another implementation.
    # To call hosted models, write "fxtr[llm] @ ...".
    {requirement},
]

[tool.fxtr]
"""


def _is_project(folder: Path) -> bool:
    return "fxtr" in read_toml(folder / "pyproject.toml").get("tool", {})


def _unignored(folder: Path) -> list[str]:
    path = folder / ".gitignore"
    lines = path.read_text("utf-8-sig", errors="replace").split() if path.exists() else []
    return [name for name in _PRIVATE_FILES if name not in lines and f"/{name}" not in lines]


def _append(path: Path, text: str) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" * bool(file.tell()) + f"{text}\n")
