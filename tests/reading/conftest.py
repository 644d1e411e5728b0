import pytest

import fxtr


@pytest.fixture
def run(tmp_path):
    """Run a job in an empty project, and return it whether or not it succeeds."""

    def run(workflow, inputs=None, **options):
        try:
            return fxtr.run(workflow, inputs, anchor=tmp_path, **options)
        except fxtr.JobNotFinishedError as error:
            return error.job

    return run
