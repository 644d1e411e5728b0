import importlib
import linecache
import os
import subprocess
import sys
from textwrap import dedent

import pytest

from fxtr.experiment.code import capture, identify


class Project:
    """Real files in a directory on the import path. `main.py` defines the function `step`."""

    def __init__(self, directory):
        self.directory = directory

    def write(self, files):
        for name, text in ({"main.py": files} if isinstance(files, str) else files).items():
            path = self.directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(dedent(text), encoding="utf-8")
        importlib.invalidate_caches()

    def load(self, files, module="main"):
        """Write the files and import them afresh, as a new process would."""
        self.forget()
        self.write(files)
        loaded = importlib.import_module(module)
        for name in ("other_step", "step"):
            if name in vars(loaded):
                capture(vars(loaded)[name])
        return loaded

    def identify(self, files, module="main"):
        return identify(self.load(files, module).step)

    def python(self, *arguments, stdin=None, **environment):
        done = subprocess.run(
            [sys.executable, "-B", *arguments],
            cwd=self.directory,
            env={**os.environ, **environment},
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def forget(self):
        linecache.clearcache()
        for name, module in list(sys.modules.items()):
            spec = getattr(module, "__dict__", {}).get("__spec__")
            if str(self.directory) in repr(spec):
                del sys.modules[name]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project = Project(tmp_path)
    yield project
    project.forget()
