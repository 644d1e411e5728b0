import pytest

import fxtr
from tests.viewer import study
from tests.viewer.site import serving


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="session")
def jobs(home):
    (home / "EXPERIMENT.md").write_text("# Does *working* help?\n\nWe ask twice.")
    shorter = {**study.PROMPTS, "steps": "Think step by step."}
    launched = {
        "nested": fxtr.run(study.nested, study.nested_inputs(), anchor=home),
        "first": fxtr.run(study.evaluate, study.inputs(12), anchor=home, label="First try"),
        "second": fxtr.run(study.evaluate, study.inputs(14, prompts=shorter), anchor=home),
    }
    with pytest.raises(fxtr.JobNotFinishedError) as stopped:
        fxtr.run(study.evaluate, study.inputs(12, broken=True), anchor=home, root="messy")
    return {**launched, "messy": stopped.value.job}


@pytest.fixture(scope="session")
def site(home, jobs):
    with serving(home) as site:
        yield site
