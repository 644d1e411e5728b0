import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from fxtr.cli import main

FXTR = str(Path(sys.executable).with_name("fxtr"))


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Shell:
    """An empty working directory. Calling it runs a command in this process."""

    def __init__(self, folder, capsys):
        self.folder = folder
        self._capsys = capsys

    def __call__(self, *arguments, status=0):
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        return self._checked(Done(exit.value.code, *self._capsys.readouterr()), status)

    def process(self, *arguments, status=0, program=FXTR):
        """For commands that run scripts, which leave their mark on the interpreter."""
        done = subprocess.run([program, *arguments], capture_output=True, text=True, input="")
        return self._checked(Done(done.returncode, done.stdout, done.stderr), status)

    def python(self, *arguments, status=0):
        return self.process(*arguments, status=status, program=sys.executable)

    def write(self, name, *parts):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(textwrap.dedent, parts)))

    def jobs(self):
        return self("jobs", "list", "--json").json

    @staticmethod
    def _checked(done, status):
        assert done.status == status, done.out + done.err
        assert f"src{os.sep}fxtr{os.sep}" not in done.err, "a traceback shows fxtr's own frames"
        return done


@pytest.fixture
def shell(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell(tmp_path, capsys)
