import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fxtr.project.settings import Project
from tests.store import study

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def _no_calls_yet():
    study.CALLS.clear()


@pytest.fixture
def new_project(tmp_path):
    def make(name="project", settings=""):
        (tmp_path / name).mkdir()
        (tmp_path / name / "pyproject.toml").write_text(f"[tool.fxtr]\n{settings}")
        return Project.find(tmp_path / name)

    return make


@pytest.fixture
def postgres_project(new_project, test_schema):
    """Makes projects on PostgreSQL, whichever store the rest of the suite is using."""

    def make(name="shared", settings="", url=None):
        project = new_project(name, settings)
        url = url or os.environ["FXTR_TEST_POSTGRES_URL"]
        saved = f'[database]\nurl = "{url}"\nschema = "{test_schema}"'
        (project.directory / "fxtr.local.toml").write_text(saved)
        return project

    return make


class Launchers:
    def __init__(self, calls_file):
        self.processes = []
        self._calls_file = calls_file
        calls_file.touch()

    def start(self, project, count, host=None):
        command = [sys.executable, HERE / "launcher.py", project.directory, self._calls_file]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command += [str(count), host or socket.gethostname()]
        self.processes.append(subprocess.Popen(command, **pipes))
        return self.processes[-1]

    def finish(self, process):
        """Its results and its messages."""
        printed, messages = process.communicate(timeout=120)
        assert process.returncode == 0, messages
        return json.loads(printed), messages

    def calls(self):
        return sorted(map(int, self._calls_file.read_text().split()))

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.fixture
def launchers(tmp_path):
    made = Launchers(tmp_path / "calls")
    yield made
    for process in made.processes:
        process.kill()
        process.communicate()
