"""Queries and statistics on real handles give what they give on arrays."""

from dataclasses import dataclass

import fxtr
from fxtr import Array, stats, value


@dataclass(frozen=True)
class Grade(fxtr.DataclassEntity, fxtr_type="test.queries.Grade"):
    passed: bool


@fxtr.step
def grade(n: int) -> Grade:
    return Grade(n % 3 == 0)


def compare(passed, numbers):
    even = numbers.select(value() % 2 == 0)
    return {
        "mean": stats.mean(passed, by="model"),
        "difference": stats.difference(passed, "model", baseline="a"),
        "pass": stats.pass_at_k(passed, 2, sample="question", by="model"),
        "agreement": stats.agreement(passed, even, by="model"),
    }


def test_expanded_entities_feed_statistics(tmp_path):
    cells = [((model, q), q * step) for model, step in [("a", 1), ("b", 6)] for q in range(9)]
    numbers = Array.from_items(cells, ("[model: str, question: int]", int))
    observed = {}

    @fxtr.workflow
    async def evaluate(context, numbers):
        grades = context.run_step("grade", grade, {"n": numbers}, map_over=["model", "question"])
        for name, handle in compare(grades.expand("passed").field("passed"), numbers).items():
            assert isinstance(handle, fxtr.ArrayHandle)
            observed[name] = await handle.observe()
        return grades

    job = fxtr.run(evaluate, {"numbers": numbers}, anchor=tmp_path / "launch.py")
    passed = numbers.select(value() % 3 == 0).run()
    assert observed == compare(passed, numbers)
    assert job.result.expand().field("passed").run() == passed
