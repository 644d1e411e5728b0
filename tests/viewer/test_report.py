import subprocess
import sys
from pathlib import Path

import pytest

import fxtr
from fxtr.project.errors import ProjectClientError
from fxtr.project.settings import Project
from fxtr.viewer.render.paths import relative
from fxtr.viewer.report import write_report
from tests.viewer.site import Document

FAILING = """
import json
from dataclasses import dataclass
from pathlib import Path

import fxtr
from fxtr.viewer import view

DATA = Path(__file__).parent / "data"

@dataclass(frozen=True)
class Note(fxtr.DataclassEntity, fxtr_type="tests.viewer.report.Note"):
    number: int

@view(Note)
def show(note):
    return (DATA / "view.md").read_text()

@fxtr.step
async def load(context: fxtr.StepContext, number: int) -> fxtr.BoundID[Note]:
    if number:
        json.loads("{}", object_hook=lambda _: (DATA / "absent.txt").read_text())
    return await context.store(Note(number))

@fxtr.workflow
async def loading(context, numbers):
    return context.run_step("load", load, {"number": numbers}, map_over=["i"])

if __name__ == "__main__":
    fxtr.run(loading, {"numbers": fxtr.Array.from_items([(0, 0), (1, 1)], ("[i: int]", int))})
"""


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("first", ["Does working help?", "lowest grade.score first", "but the reference is"]),
        ("messy", ["TimeoutError in 8 calls", "No result yet", "def grade("]),
        ("nested", ["1854", "Child workflow, 3 runs"]),
    ],
)
def test_a_report_stands_alone(home, jobs, tmp_path, name, texts):
    path = tmp_path / "new" / "report.html"
    write_report(Project.find(home), jobs[name], path)
    page = Document(path.read_bytes())
    assert [text for text in texts if text not in page.text] == []
    assert "tests/viewer/study.py" not in page.text  # it lies outside the project
    assert not page.all("script") + page.all("link") + page.all("a")
    assert [image["src"][:5] for image in page.all("img")] == ["data:"]


def test_errors_in_a_report_name_no_folder_of_the_authors(tmp_path):
    (tmp_path / "failing.py").write_text(FAILING)
    (tmp_path / "broken.py").write_text("raise ImportError(__file__)")
    (tmp_path / "pyproject.toml").write_text('[tool.fxtr]\nmodules = ["failing", "broken"]')
    subprocess.run([sys.executable, "failing.py"], cwd=tmp_path, capture_output=True)
    command = [sys.executable, "-m", "fxtr", "report", "-o", "report.html"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    text = Document((tmp_path / "report.html").read_bytes()).text
    for shown in ('File "failing.py"', 'File "json/decoder.py"', 'File "broken.py"'):
        assert shown in text
    for shown in ("'./data/absent.txt'", "'./data/view.md'", "ImportError: ./broken.py"):
        assert shown in text
    assert str(tmp_path) not in text
    assert 'File "/' not in text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('File "/srv/study/src/a.py", line 1', 'File "src/a.py", line 1'),
        ('File "/srv/study/.venv/lib/python3.12/site-packages/h/b.py", line 1', 'File "h/b.py"'),
        (f'File "{fxtr.__file__}", line 1', 'File "fxtr/__init__.py"'),
        ('File "/home/ann/before the move/a.py", line 1', 'File "a.py"'),
        (r'File "C:\Users\ann\study\a.py", line 1', 'File "a.py"'),
        (f"No {Path.home()}/cases.csv in /srv/study.", "No ~/cases.csv in .."),
        ("/srv/study2/a, /srv/study.old, /x/srv/study", "/srv/study2/a, /srv/study.old, /x/srv/"),
    ],
)
def test_paths_are_made_relative(text, shown):
    assert relative(text, Path("/srv/study")).startswith(shown)


def test_a_path_that_cannot_be_written_is_explained(home, jobs, tmp_path):
    with pytest.raises(ProjectClientError, match="Choose another path"):
        write_report(Project.find(home), jobs["nested"], tmp_path)
