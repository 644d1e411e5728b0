"""Never stale, never paid for twice."""

import asyncio
import itertools
import random
from collections import Counter
from dataclasses import dataclass
from typing import Annotated

import pytest

import fxtr
from fxtr import Array, DataclassEntity, ScalarHandle, StepContext
from fxtr.entity_defns.schema import struct_of
from fxtr.project.cache_entries import adopt_results, keep_results
from fxtr.project.client import ProjectClientError
from tests.engine.helpers import by_key, mapping, numbers, resume, stopped, with_client

CALLS = Counter()


@fxtr.step
async def draw(n: int) -> float:
    CALLS["draw"] += 1
    return random.random()


def priced(offset, cost=0.3):
    """One step by name, whose code differs with `offset`."""

    @fxtr.step(name="priced")
    async def step(context: StepContext, n: int) -> int:
        CALLS["priced"] += 1
        context.record_usage("model", input_tokens=10, output_tokens=2, cost=cost)
        return n + offset

    return step


def shifted(values, by):
    return Array.from_items([((n,), n + by) for n in values], ("[i: int]", int))


def test_more_replicas_keep_the_earlier_samples():
    def samples(count):
        job = fxtr.run(mapping(draw, replicas={"sample": range(count)}), {"n": numbers([1])})
        return list(job.result.values())

    three = samples(3)
    assert len(set(three)) == 3 and samples(3) == three
    assert samples(5)[:3] == three
    assert CALLS["draw"] == 5


def test_a_nested_setting_is_part_of_a_calls_identity():
    @dataclass(frozen=True)
    class Sampling:
        temperature: float

    @dataclass(frozen=True)
    class Model(DataclassEntity, fxtr_type="test.engine.Model"):
        sampling: Sampling

    @fxtr.step
    async def ask(model: Model) -> float:
        CALLS["ask"] += 1
        return model.sampling.temperature

    @fxtr.workflow
    async def flow(context, model):
        return context.run_step("ask", ask, {"model": model})

    asked = [0.0, 0.7, 0.0]
    assert [fxtr.run(flow, {"model": Model(Sampling(t))}).result.item() for t in asked] == asked
    assert CALLS["ask"] == 2


def test_values_that_python_calls_equal_are_different_inputs():
    given = [(1, int), (1.0, float), (True, bool), ("1", str), (b"1", bytes)]
    given += [({"a": 1}, struct_of(a=int)), ({"b": 1}, struct_of(b=int))]

    async def show(context, x):
        return repr(x)

    @fxtr.workflow
    async def flow(context, x):
        return context.run_step("show", fxtr.step(show, inputs={"x": x.type}, output=str), {"x": x})

    for content, schema in given:
        assert fxtr.run(flow, {"x": Array.scalar(content, schema)}).result.item() == repr(content)


@pytest.mark.parametrize("rows", [3, 3000])
def test_equal_data_is_reused_however_it_was_built_or_reached_the_step(rows):
    @fxtr.step
    async def same(n: int) -> int:
        return n

    @fxtr.step
    async def total(parts: Annotated[Array[int], "[i: int]"]) -> int:
        CALLS["total"] += 1
        return sum(parts.values())

    def flow_with(source):
        @fxtr.workflow
        async def flow(context, n):
            return context.run_step("total", total, {"parts": source(context, n)})

        return flow

    sources = [
        lambda context, n: n,
        lambda context, n: n.filter(fxtr.value() >= 0),
        lambda context, n: context.run_step("same", same, {"n": n}, map_over=["i"]),
    ]
    for source, order in itertools.product(sources, [range(rows), range(rows)[::-1]]):
        assert fxtr.run(flow_with(source), {"n": numbers(order)}).result.item() == sum(range(rows))
    assert CALLS["total"] == 1


def test_going_back_to_earlier_inputs_or_code_runs_nothing():
    first = fxtr.run(mapping(draw), {"n": numbers(range(3))}).result
    assert fxtr.run(mapping(draw), {"n": shifted(range(3), 1)}).result != first
    assert fxtr.run(mapping(priced(1)), {"n": numbers(range(3))}).result != first
    assert fxtr.run(mapping(draw), {"n": numbers(range(3))}).result == first
    assert CALLS["draw"] == 6


def test_a_version_stands_in_for_the_code():
    def versioned(offset, version):
        @fxtr.step(name="versioned", version=version)
        async def step(n: int) -> int:
            return n + offset

        return fxtr.run(mapping(step), {"n": numbers([0])})

    assert [versioned(1, "1").result[0], versioned(2, "1").result[0]] == [1, 1]
    job = versioned(3, "2")
    assert job.result[0] == 3
    assert "version in test_cache.py" in job.why("root/node[i:0]")


def test_why_names_what_differed_or_the_job_that_had_the_result():
    first = fxtr.run(mapping(draw), {"n": numbers([0])})
    second = fxtr.run(mapping(draw), {"n": shifted([0], 1)})
    third = fxtr.run(mapping(draw), {"n": numbers([0])})
    assert "nothing at this address" in first.why("root/node[i:0]")
    assert second.why("root/node[i:0]").endswith(f"since job {first.short_id}: input n.")
    assert third.why("root/node[i:0]").startswith(f"Reused from job {first.short_id}")


def test_a_job_keeps_its_results_after_clearing_and_can_put_them_back():
    inputs = {"n": numbers(range(3))}
    first = fxtr.run(mapping(draw), inputs)
    values = first.array("node")
    assert with_client(lambda client: client.clear_cache_entries("root/node[i:*]")) == 3
    assert first.array("node") == values
    assert adopt_results(first) == 3
    assert fxtr.run(mapping(draw), inputs).result == values


def test_keys_may_hold_anything_and_be_long():
    @fxtr.step
    async def length(context: StepContext, text: str) -> int:
        CALLS["length"] += 1
        context.log(text)
        return len(text)

    @fxtr.workflow
    async def flow(context, texts):
        return context.run_step("length", length, {"text": texts}, map_over=["text"])

    keys = ["", "a\0b", '"],[', "é" * 10_000, "é" * 10_000 + "!", "\U0010ffff" * 50]
    texts = Array.from_items([((key,), key) for key in keys], ("[text: str]", str))
    for part in (texts, texts.take([4]), texts.take([5]), texts):
        job = fxtr.run(flow, {"texts": part})
    assert by_key(job.array("length")) == {key: len(key) for key in keys}
    assert job.call("length", ("a\0b",)).notes.logs == ["a\0b"]
    assert CALLS["length"] == len(keys)


def test_a_broadcast_array_is_stored_once_and_commits_do_not_grow_with_calls():
    @fxtr.step
    async def pick(n: int, table: Annotated[Array[bytes], "[row: int]"]) -> int:
        return len(table[n % 100])

    @fxtr.workflow
    async def flow(context, n, table):
        return context.run_step("pick", pick, {"n": n, "table": table}, map_over=["i"])

    rng = random.Random(0)
    table = Array.from_items(
        [((i,), rng.randbytes(10_000)) for i in range(100)], ("[row: int]", bytes)
    )
    for root in ("a", "b"):
        database = fxtr.run(
            flow, {"n": numbers(range(10_000)), "table": table}, root=root
        ).store.database
    columns = [("objects", "data"), ("batches", "entries"), ("records", "data")]
    sizes = [database.execute(f"SELECT sum(length({c})) FROM {t}")[0][0] for t, c in columns]
    assert 1_000_000 < sum(sizes) < 2_000_000
    assert database.execute("SELECT count(*) FROM batches")[0][0] < 2000


# Addresses that two nodes share


def twice(step, other_input=None, **options):
    @fxtr.workflow
    async def flow(context, n):
        shared = {"map_over": ["i"], "override_cache_address_prefix": "root/a", **options}
        b = context.run_step("b", step, {"n": other_input(n) if other_input else n}, **shared)
        a = context.run_step("a", step, {"n": n}, map_over=["i"], **options)
        return context.combine({"a": a, "b": b})

    return flow


def test_equal_requests_at_one_address_run_once():
    job = fxtr.run(twice(draw), {"n": numbers(range(3))})
    assert job.array("a") == job.array("b")
    assert CALLS["draw"] == 3


def test_children_can_share_one_call():
    @fxtr.workflow
    async def child(context, n: ScalarHandle[int]) -> ScalarHandle[float]:
        return context.run_step("draw", draw, {"n": n}, override_cache_address_prefix="common")

    @fxtr.workflow
    async def flow(context, n):
        return context.run_child_workflow("child", child, {"n": n}, replicas={"r": range(300)})

    job = fxtr.run(flow, {"n": 1})
    assert len(set(job.result.values())) == CALLS["draw"] == 1
    assert len(job.array("draw")) == 300


def test_unequal_requests_at_one_address_are_an_error():
    flow = twice(draw, lambda n: n.select(fxtr.value() + 1))
    job = stopped(flow, {"n": numbers([0])}, overwrite_cache_conflicts=True)
    assert job.status.errors["root"].type_name == "CacheAddressReuseError"


def test_a_shared_call_that_fails_fails_once_for_both():
    @fxtr.step
    async def broken(n: int) -> int:
        CALLS["broken"] += 1
        raise OSError("down")

    assert stopped(twice(broken), {"n": numbers([0])}).status.failed
    job = fxtr.run(twice(broken, on_error="null"), {"n": numbers([0])})
    assert job.result[0] == {"a": None, "b": None}
    assert CALLS["broken"] == 2


# The guard


def test_cheap_conflicts_rerun_by_themselves():
    fxtr.run(mapping(priced(1)), {"n": numbers(range(3))})
    assert by_key(fxtr.run(mapping(priced(2)), {"n": numbers(range(3))}).result) == {
        0: 2,
        1: 3,
        2: 4,
    }


def test_expensive_conflicts_wait_for_the_users_word_while_all_else_finishes(capsys):
    fxtr.run(mapping(priced(1)), {"n": numbers(range(4))})
    job = stopped(mapping(priced(2)), {"n": numbers(range(5))})
    assert by_key(job.array("node")) == {4: 6}
    assert len(job.status.cache_conflicts) == 4 and not job.status.failed
    report = capsys.readouterr().err
    for part in ["offset in test_cache.py", "$1.20", "--overwrite-cache-conflicts", "cache keep"]:
        assert part in report
    assert len(with_client(lambda c: c.list_cache_entries(conflicts_in=job.job_id))) == 4

    assert list(resume(job, overwrite_cache_conflicts=True).result.values()) == [2, 3, 4, 5, 6]
    assert CALLS["priced"] == 9


def test_kept_results_serve_the_new_code_from_then_on():
    first = fxtr.run(mapping(priced(1)), {"n": numbers(range(4))})
    job = stopped(mapping(priced(2)), {"n": numbers(range(4))})
    assert keep_results(job) == 4
    assert resume(job).result == first.result
    assert fxtr.run(mapping(priced(2)), {"n": numbers(range(4))}).result == first.result
    assert "code was kept" in job.why("root/node[i:0]")
    assert CALLS["priced"] == 4


def test_results_of_other_inputs_cannot_be_kept():
    fxtr.run(mapping(priced(1)), {"n": numbers(range(4))})
    job = stopped(mapping(priced(2)), {"n": shifted(range(4), 1)})
    with pytest.raises(ProjectClientError, match="input n"):
        keep_results(job)


@pytest.mark.parametrize("in_children", [False, True])
def test_changed_code_is_held_whole_even_when_its_inputs_trickle_in(in_children):
    @fxtr.step
    async def slowly(n: int) -> int:
        await asyncio.sleep(0.02 * n)
        return n

    def flow_with(step, name):
        @fxtr.workflow
        async def child(context, n: ScalarHandle[int]) -> ScalarHandle[int]:
            return context.run_step("node", step, {"n": n})

        @fxtr.workflow
        async def flow(context, n):
            n = context.run_step(name, slowly, {"n": n}, map_over=["i"])
            if in_children:
                return context.run_child_workflow("child", child, {"n": n}, map_over=["i"])
            return context.run_step("node", step, {"n": n}, map_over=["i"])

        return flow

    fxtr.run(flow_with(priced(1), "a"), {"n": numbers(range(6))})
    assert len(stopped(flow_with(priced(2), "b"), {"n": numbers(range(6))}).conflicts()) == 6
    assert CALLS["priced"] == 6


def test_the_allowance_is_a_setting_that_is_read_strictly(settings):
    settings("rerun_freely_seconds = 0")
    fxtr.run(mapping(draw), {"n": numbers([0])})
    assert stopped(mapping(draw), {"n": shifted([0], 1)}).conflicts()[0].reason == "input n"
    settings("rerun_freely_second = 0")
    with pytest.raises(ProjectClientError, match="unknown field `rerun_freely_second`"):
        fxtr.run(mapping(draw), {"n": numbers([0])})


def test_a_budget_stops_new_calls_and_covers_all_attempts():
    job = stopped(mapping(priced(1)), {"n": numbers(range(10))}, max_cost=1, max_concurrency=1)
    assert "budget of $1" in job.reason and CALLS["priced"] == 4
    assert resume(job).state == "stopped" and CALLS["priced"] == 4
    assert resume(job, max_cost=10).state == "succeeded"
    usage = job.usage["model"]
    assert (usage.requests, usage.input_tokens, usage.cost) == (10, 100, pytest.approx(3))


def test_a_budget_does_not_pretend_to_know_an_unknown_price():
    job = stopped(mapping(priced(1, None)), {"n": numbers(range(9))}, max_cost=1, max_concurrency=1)
    assert "price of model is unknown" in job.reason and CALLS["priced"] == 1


def test_edits_to_a_script_are_noticed_and_undoing_them_is_free(script):
    launcher = script("""
        RUBRIC = "strict"

        def helper(n):
            return f"{RUBRIC} {n}"

        @fxtr.step
        def judge(n: int) -> str:
            note(n)
            return helper(n)

        @fxtr.workflow
        async def flow(context, n):
            return context.run_step("judge", judge, {"n": n}, map_over=["i"])

        job = fxtr.run(flow, {"n": numbers(1)})
        print(job.result[0], job.why("root/judge[i:0]"))
    """)
    assert launcher.run()[0].startswith("strict 0")
    launcher.edit("def helper(n):", "def helper(n):  # a comment")
    assert "Reused" in launcher.run()[0]
    launcher.edit("strict", "lenient")
    out, _ = launcher.run()
    assert out.startswith("lenient 0") and "RUBRIC in launch.py" in out
    launcher.edit("lenient", "strict")
    assert launcher.run()[0].startswith("strict 0 Reused")
    launcher.path = launcher.path.rename(launcher.path.with_name("renamed.py"))
    assert launcher.run()[0].startswith("strict 0 Reused")
    launcher.edit("strict", "fair")
    assert launcher.run()[0].rstrip().endswith(": RUBRIC in renamed.py.")
    assert launcher.calls() == {"0": 3}


def test_a_setting_that_the_workflow_assigns_counts_as_the_steps_code():
    config = {}

    @fxtr.step
    def scale(n: int) -> int:
        config["calls"] = 1
        return n * config["factor"]

    @fxtr.workflow
    async def flow(context, n, factor: int):
        config["factor"] = factor
        return context.run_step("scale", scale, {"n": n})

    assert [fxtr.run(flow, {"n": 5, "factor": k}).result.item() for k in (2, 3)] == [10, 15]


def test_a_resume_does_not_get_past_unequal_requests_at_one_address():
    @fxtr.step
    def same(n: int) -> int:
        return n

    @fxtr.workflow
    async def flow(context, a, b):
        first = context.run_step("a", same, {"n": a}, override_cache_address_prefix="shared")
        await first.item()
        return context.run_step("b", same, {"n": b}, override_cache_address_prefix="shared")

    errors = resume(stopped(flow, {"a": 1, "b": 2})).status.errors
    assert [error.type_name for error in errors.values()] == ["CacheAddressReuseError"]


def test_a_resumed_job_shares_its_own_result_with_an_equal_request_after_clearing():
    made = []

    @fxtr.step
    def draw() -> int:
        made.append(0)
        return len(made)

    @fxtr.step
    def flaky(n: int) -> int:
        made.append(0)
        return n // (len(made) > 2)

    @fxtr.workflow
    async def flow(context):
        first = context.run_step("a", draw, override_cache_address_prefix="shared")
        await context.run_step("flaky", flaky, {"n": first}).item()
        return context.run_step("b", draw, override_cache_address_prefix="shared")

    job = stopped(flow)
    with_client(lambda client: client.clear_cache_entries("shared"))
    assert resume(job).result.item() == 1


def test_a_call_that_is_held_back_gives_no_null_to_an_equal_one(settings):
    @fxtr.step
    def same(n: int) -> int:
        return n

    @fxtr.workflow
    async def flow(context, n):
        options = {"override_cache_address_prefix": "shared", "on_error": "null"}
        context.run_step("a", same, {"n": n}, **options)
        return context.run_step("b", same, {"n": n}, **options)

    settings("rerun_freely_seconds = 0")
    fxtr.run(flow, {"n": 1})
    job = stopped(flow, {"n": 2})
    assert not job.node("b").progress.nulled
    assert job.finished_rows(job.node("result")) is None


def test_any_name_that_can_run_has_an_address_that_can_be_looked_up():
    @fxtr.step
    def same(n: int) -> int:
        return n

    @fxtr.workflow
    async def flow(context, n):
        return context.run_step("n*2", same, {"n": n}, map_over=["time [s]"])

    job = fxtr.run(flow, {"n": Array.infer_from_items([((1,), 4)], dims=["time [s]"])})
    [entry] = with_client(lambda client: client.list_cache_entries())
    assert job.call_at(entry.cache_address).result.item() == 4
