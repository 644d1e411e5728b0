import subprocess
import sys

import pytest

import fxtr
from fxtr.project.settings import Project
from fxtr.viewer import view
from fxtr.viewer.report import write_report
from tests.viewer.site import Document, serving

SCRIPT = """
from dataclasses import dataclass

import fxtr
from fxtr.viewer import view

@dataclass(frozen=True)
class Poem(fxtr.DataclassEntity, fxtr_type="tests.viewer.Poem"):
    lines: int

@fxtr.step
async def write(context: fxtr.StepContext, lines: int) -> fxtr.BoundID[Poem]:
    return await context.store(Poem(lines))

@fxtr.workflow
async def poems(context, lines):
    return context.run_step("write", write, {"lines": lines}, map_over=["i"])

@view(Poem)
def show_poem(poem):
    return f"**{12 // poem.lines} stanzas** <i>"

@view(poems)
def show_all(result, job):
    import pandas

    lines = job.array("lines")
    tables = [lines, [{"count": len(result)}], pandas.DataFrame({"x": [0.5]})]
    return ["# Our poems", *tables, lines.plot()]

if __name__ == "__main__":
    fxtr.run(poems, {"lines": fxtr.Array.from_items([((0,), 0), ((1,), 4)], ("[i: int]", int))})
"""


def project_with(folder, modules):
    (folder / "poems.py").write_text(SCRIPT)
    (folder / "pyproject.toml").write_text(f"[tool.fxtr]\nmodules = {modules}\n")
    subprocess.run([sys.executable, "poems.py"], cwd=folder, check=True, capture_output=True)
    return fxtr.job(anchor=folder)


def test_views_come_from_the_modules_and_a_broken_one_falls_back(tmp_path):
    job = project_with(tmp_path, ["poems", "absent"])
    with serving(tmp_path) as site:
        result = site.page(job)
        good, broken = (site.page(job, "call", node="write", key=key) for key in (1, 0))
    assert len(job.store.jobs.find()) == 1
    assert "Our poems" in result.text
    assert result.tables[:3] == [[["0", "0"], ["1", "4"]], [["2"]], [["0.5"]]]
    assert len(result.all("img")) == 1
    assert "No module named 'absent'" in result.text
    assert "3 stanzas <i>" in good.text
    assert "show_poem failed" in broken.text
    assert "ZeroDivisionError" in broken.text
    assert "lines 0" in broken.text
    write_report(Project.find(tmp_path), job, tmp_path / "report.html")
    assert "3 stanzas" in Document((tmp_path / "report.html").read_bytes()).text


def test_view_needs_something_to_show():
    with pytest.raises(TypeError, match="entity class or a workflow"):
        view(lambda result: "")


def test_importing_view_loads_no_server():
    check = "import sys, fxtr.viewer; assert not {'starlette', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
