"""What a handle says when it is treated as its value."""

import pytest

import fxtr


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda handle: handle.score, ".field(name)"),
        (lambda handle: handle["score"], ".field(name)"),
        (lambda handle: handle + 1, "run_step"),
        (list, "map_over"),
        (bool, "await handle.item()"),
    ],
)
def test_each_misuse_names_the_way_on(misuse, advice):
    @fxtr.workflow
    async def flow(context, rows):
        return misuse(rows)

    with pytest.raises(fxtr.JobNotFinishedError) as stopped:
        fxtr.run(flow, {"rows": fxtr.Array.infer_from_records([{"i": 1, "score": 2}], ["i"])})
    [error] = stopped.value.job.status.errors.values()
    assert "'rows'" in error.message and advice in error.message
