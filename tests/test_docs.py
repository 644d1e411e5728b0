"""Every example in the manual runs.

A page's fenced blocks run in order in one empty directory:

- `python`: joined into one script, and run at the next `console` block or the end of the page.
- any block with `title="NAME"`: written to that file.
- `console`: each `$ ` line runs in a shell and must succeed.
- `output`: its lines must appear in what the page printed, whatever the spacing.
- others (`sh`, `toml`, `text`) are shown only.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def runnable(page):
    return any(kind in ("python", "console") for kind, _, _ in BLOCK.findall(page.read_text()))


def shell(command, directory):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command,
        shell=True,
        cwd=directory,
        env={**os.environ, "PATH": path, "COLUMNS": "100"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr


@pytest.mark.parametrize("page", [p for p in PAGES if runnable(p)], ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path):
    script, printed, expected = [], [], []

    def run_script():
        if script:
            (tmp_path / "page.py").write_text("\n\n".join(script))
            printed.append(shell("python page.py", tmp_path))
            script.clear()

    for kind, title, text in BLOCK.findall(page.read_text()):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(text)
        elif kind == "python":
            script.append(text)
        elif kind == "console":
            run_script()
            commands = [line[2:] for line in text.splitlines() if line.startswith("$ ")]
            printed.extend(shell(command, tmp_path) for command in commands)
        elif kind == "output":
            expected.extend(text.splitlines())
    run_script()

    everything = " ".join(" ".join(printed).split())
    assert [line for line in expected if " ".join(line.split()) not in everything] == []
