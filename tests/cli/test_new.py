import json
import os
import re
import shlex
import sys
import tomllib
from importlib.metadata import PathDistribution, version
from urllib.parse import urlsplit

import pytest
import typer

from fxtr.cli import scaffold
from fxtr.cli.app import app


@pytest.mark.parametrize(("options", "printed"), [([], "12"), (["--example"], "0.625")])
def test_a_new_project_runs(shell, options, printed):
    shell("new", "My Trial", *options)
    assert printed in shell.python("My Trial/launch.py").out
    project = tomllib.loads((shell.folder / "My Trial/pyproject.toml").read_text())["project"]
    assert project["name"] == "my-trial"
    assert project["dependencies"] == [f"fxtr @ {scaffold.installation_source()}"]
    assert {".env", "fxtr.local.toml"} <= set(
        (shell.folder / "My Trial/.gitignore").read_text().split()
    )


def test_the_guides_example_and_commands_work(shell):
    shell("new", ".")
    guide = (shell.folder / "AGENTS.md").read_text()
    shell.write("launch.py", re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    commands = re.findall(r"^\| `fxtr (.*?)`", guide, re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        if command.startswith(("plan", "run")):
            shell.process(*shlex.split(command))
        elif not command.startswith("resume"):
            shell(*shlex.split(command.replace("JOB", shell.jobs()[-1]["job_id"])))
    assert shell("show", "--json").json[0]["mean"] == 0.5


def test_new_overwrites_nothing_and_init_adds_the_rest(shell):
    own = {"launch.py": "mine", "pyproject.toml": "[project]\nname = 'mine'", ".gitignore": ".env"}
    for name, text in own.items():
        shell.write(name, text)
    assert "fxtr init" in shell("new", ".", "--example").out
    assert {name: (shell.folder / name).read_text() for name in own} == own

    shell("init")
    assert "Added" not in shell("init").out
    settings = tomllib.loads((shell.folder / "pyproject.toml").read_text())
    assert settings == {"project": {"name": "mine"}, "tool": {"fxtr": {}}}
    assert (shell.folder / ".gitignore").read_text().split() == [".env", "fxtr.local.toml"]


@pytest.mark.parametrize(
    ("record", "dependencies"),
    [
        ({"url": "file:///a/fxtr.whl", "archive_info": {}}, ["fxtr @ file:///a/fxtr.whl"]),
        (
            {
                "url": "file:///a",
                "vcs_info": {"vcs": "git", "commit_id": "c0"},
                "subdirectory": "b",
            },
            ["fxtr @ git+file:///a@c0#subdirectory=b"],
        ),
        (None, []),
    ],
)
def test_the_dependency_is_never_the_bare_name(shell, monkeypatch, record, dependencies):
    if record:
        shell.write("installed/direct_url.json", json.dumps(record))
    installed = PathDistribution(shell.folder / "installed")
    monkeypatch.setattr(scaffold, "distribution", lambda name: installed)
    shell("new", ".")
    project = tomllib.loads((shell.folder / "pyproject.toml").read_text())["project"]
    assert project["dependencies"] == dependencies


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name)


def test_every_command_has_an_example_in_its_help(shell):
    for path in commands(typer.main.get_command(app)):
        assert f"\n  fxtr {' '.join(path)}" in shell(*path, "--help").out
    assert shell("--version").out == f"fxtr {version('fxtr')}\n"


def test_help_loads_nothing_but_the_commands(shell):
    done = shell.process("-X", "importtime", "-m", "fxtr", "--help", program=sys.executable)
    assert not re.search(r"\b(rich|msgspec|pyarrow|asyncio|fxtr\.project)\b", done.err)


@pytest.mark.postgres
@pytest.mark.sqlite_only
def test_init_points_the_project_at_a_database_and_never_shows_the_password(
    shell, test_schema, monkeypatch
):
    url = os.environ["FXTR_TEST_POSTGRES_URL"]
    password = urlsplit(url).password
    done = shell.process("init", "--database-url", url, "--schema", test_schema)
    assert password not in done.out + done.err
    assert "fxtr.local.toml" in (shell.folder / ".gitignore").read_text()
    monkeypatch.setenv("PGPASSWORD", password)
    shell("new", ".")
    shell.process("run", "launch.py")
    assert len(shell.jobs()) == 1
    assert not (shell.folder / ".fxtr/store.sqlite").exists()


def test_init_with_a_bad_url_writes_nothing(shell):
    shell("init", "--database-url", "mysql://somewhere", status=2)
    assert "--database-url" in shell("init", "--schema", "study", status=2).err
    assert list(shell.folder.iterdir()) == []
