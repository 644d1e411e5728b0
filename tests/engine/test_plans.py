"""Plans and trial runs."""

from collections import Counter
from typing import Annotated

import pytest

import fxtr
from fxtr import Array, StepContext, value
from tests.engine.helpers import by_key, mapping, numbers, stopped, with_client

CALLS = Counter()


def adding(offset, name):
    @fxtr.step(name=name)
    async def step(context: StepContext, n: int) -> int:
        CALLS[name] += 1
        context.record_usage("model", cost=0.01)
        return n + offset

    return step


def pipeline(answer=1, score=1):
    @fxtr.workflow
    async def flow(context, n):
        for name, offset in [("answer", answer), ("score", score)]:
            n = context.run_step(name, adding(offset, name), {"n": n}, map_over=["i"])
        odd = n.filter(value() % 2 == 1)
        return context.run_step("review", adding(0, "review"), {"n": odd}, map_over=["i"])

    return flow


def counts(plan):
    return {name: (n.cached, n.new, n.changed, n.undecided) for name, n in plan.nodes.items()}


def test_a_plan_runs_nothing_saves_nothing_and_admits_what_it_cannot_know():
    plan = fxtr.plan(pipeline(), {"n": numbers(range(4))})
    assert counts(plan) == {"answer": (0, 4, 0, 0), "score": (0, 4, 0, 0), "review": (0, 0, 0, 0)}
    assert [node.keys_known for node in plan.nodes.values()] == [True, True, False]
    assert plan.nodes["answer"].cost is None
    assert "its keys depend on results to come" in str(plan)
    assert not CALLS and not with_client(lambda client: client.list_jobs())


def test_a_plan_tells_cached_new_and_changed_calls_apart_and_prices_them():
    fxtr.run(pipeline(), {"n": numbers(range(4))})
    assert counts(fxtr.plan(pipeline(), {"n": numbers(range(4))}))["review"] == (2, 0, 0, 0)

    plan = fxtr.plan(pipeline(score=2), {"n": numbers(range(6))})
    assert (counts(plan)["answer"], counts(plan)["score"]) == ((4, 2, 0, 0), (0, 2, 4, 0))
    assert plan.nodes["score"].reasons == {"offset in test_plans.py": 4}
    assert round(plan.nodes["score"].cost, 6) == 0.06

    plan = fxtr.plan(pipeline(answer=2), {"n": numbers(range(4))})
    assert (counts(plan)["answer"], counts(plan)["score"]) == ((0, 0, 4, 0), (0, 0, 0, 4))
    assert sum(CALLS.values()) == 10


def test_an_edit_that_was_undone_is_not_given_as_a_reason():
    for offset in (1, 2, 1):
        fxtr.run(mapping(adding(offset, "add")), {"n": numbers([0])})
    flow, changed = mapping(adding(1, "add")), {"n": numbers([0]).select(value() + 5)}
    assert fxtr.plan(flow, changed).nodes["node"].reasons == {"input n": 1}
    assert fxtr.run(flow, changed).why("root/node[i:0]").endswith(": input n.")


def test_a_plan_says_when_more_nodes_may_follow_or_the_job_would_fail():
    @fxtr.workflow
    async def waits(context, n):
        return await context.run_step("first", adding(1, "first"), {"n": n}).item()

    assert not fxtr.plan(waits, {"n": 1}).complete
    assert "would fail" in str(fxtr.plan(waits, {"n": "one"}))


def test_the_full_run_reuses_a_trial():
    assert by_key(fxtr.run(pipeline(), {"n": numbers(range(9))}, limit={"i": 2}).result) == {1: 3}
    assert CALLS["answer"] == 2
    fxtr.run(pipeline(), {"n": numbers(range(9))})
    assert CALLS == {"answer": 9, "score": 9, "review": 4}


def test_a_limit_reaches_replicas_and_dimensions_that_steps_create():
    @fxtr.step
    async def load(count: int) -> Annotated[Array[int], "[i: int]"]:
        return numbers(range(count))

    @fxtr.workflow
    async def flow(context, count):
        n = context.run_step("load", load, {"count": count})
        replicas = {"sample": range(5)}
        return context.run_step(
            "add", adding(1, "add"), {"n": n}, map_over=["i"], replicas=replicas
        )

    job = fxtr.run(flow, {"count": 50}, limit={"i": 2, "sample": 1})
    assert by_key(job.result) == {(0, 0): 1, (1, 0): 2}


@pytest.mark.parametrize("cached", [False, True])
def test_a_misspelt_limit_does_not_become_a_full_run(cached):
    if cached:
        fxtr.run(mapping(adding(1, "add")), {"n": numbers(range(9))})
        CALLS.clear()
    job = stopped(mapping(adding(1, "add")), {"n": numbers(range(9))}, limit={"j": 2})
    assert "limit= names ['j']" in job.reason and not CALLS
    plan = fxtr.plan(mapping(adding(1, "add")), {"n": numbers(range(9))}, limit={"j": 2})
    assert "limit= names ['j']" in repr(plan)
