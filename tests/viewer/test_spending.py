import os

import pytest

import fxtr
from fxtr.project.settings import Project
from fxtr.viewer.report import write_report
from tests.engine.helpers import resume
from tests.viewer.site import Document, serving


@fxtr.step
async def bill(context: fxtr.StepContext, dollars: int) -> int:
    context.record_usage("metered", input_tokens=1, cost=dollars)
    return dollars


@fxtr.step
async def probe() -> int:
    if os.environ.get("PROBE_FAILS"):
        raise ConnectionError
    return 1


@fxtr.workflow
async def detour(context, first, second):
    if (await context.run_step("probe", probe, {}, on_error="null").observe()).item() is None:
        await context.run_step("detour", bill, {"dollars": first}).observe()
        raise ValueError("a dead end")
    return context.run_step("direct", bill, {"dollars": second})


def test_the_cost_includes_a_step_that_only_an_earlier_attempt_reached(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROBE_FAILS", "1")
    inputs = {"first": fxtr.Array.infer_scalar(7), "second": fxtr.Array.infer_scalar(5)}
    with pytest.raises(fxtr.JobNotFinishedError) as stopped:
        fxtr.run(detour, inputs, anchor=tmp_path)
    monkeypatch.delenv("PROBE_FAILS")
    job = resume(stopped.value.job)
    assert [step.name for step in job.steps()] == ["probe", "direct"]
    write_report(Project.find(tmp_path), job, tmp_path / "report.html")
    assert "$12" in Document((tmp_path / "report.html").read_bytes()).text
    with serving(tmp_path) as site:
        for path in ("/", f"/jobs/{job.short_id}"):
            assert "$12" in site.get(path).text
