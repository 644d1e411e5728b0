"""A failed call fails alone, says why, and is all that a resume repeats."""

import asyncio
import json
import os
import random
from collections import Counter
from typing import Annotated

import pytest

import fxtr
from fxtr import Array, ScalarHandle, StepContext
from tests.engine.helpers import by_key, mapping, numbers, resume, stopped, with_client

CALLS = Counter()


@fxtr.step
async def flaky(n: int) -> int:
    CALLS[n] += 1
    if n % 100 == 7 and CALLS[n] == 1:
        json.loads(f"reply {n}")
    return n


@fxtr.step
async def total(parts: Annotated[Array[int], "[i: int]"]) -> int:
    CALLS["total"] += 1
    return sum(parts.values())


@fxtr.workflow
async def summed(context, n):
    parts = context.run_step("part", flaky, {"n": n}, map_over=["i"])
    return context.run_step("total", total, {"parts": parts})


def test_one_report_for_each_cause_ends_at_the_users_line(capsys):
    job = stopped(summed, {"n": numbers(range(300))})
    report = capsys.readouterr().err
    assert report.count("Traceback") == 1 and "decoder.py" not in report
    assert 'json.loads(f"reply {n}")' in report and "runner" not in report
    for part in ["part: 3 calls failed", "at i=107", f"fxtr resume {job.short_id}"]:
        assert part in report


def test_a_reduction_waits_for_a_failed_row_and_a_rerun_repeats_only_that():
    job = stopped(summed, {"n": numbers(range(300))})
    assert len(job.array("part")) == 297 and "total" not in CALLS
    assert len(with_client(lambda client: client.list_cache_entries(state="failed"))) == 3
    assert fxtr.run(summed, {"n": numbers(range(300))}).result.item() == sum(range(300))
    assert sum(CALLS.values()) == 300 + 3 + 1
    assert not with_client(lambda client: client.list_cache_entries(state="failed"))


def test_failed_calls_can_give_nulls_which_are_counted_and_not_cached(capsys):
    job = fxtr.run(mapping(flaky, on_error="null"), {"n": numbers([6, 7])})
    assert by_key(job.result) == by_key(job.array("node")) == {6: 6, 7: None}
    assert "1 call failed and gave None" in capsys.readouterr().err
    assert by_key(fxtr.run(mapping(flaky), {"n": numbers([6, 7])}).result) == {6: 6, 7: 7}
    assert CALLS == {6: 1, 7: 2}


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), "half \ud83d", None])
def test_a_result_that_cannot_be_stored_fails_only_its_call(bad):
    @fxtr.step(output=str if isinstance(bad, str) else float)
    async def produce(n: int):
        return bad if n == 1 else type(bad or 0.0)(n)

    job = stopped(mapping(produce), {"n": numbers(range(3))})
    [(address, error)] = job.status.step_errors.items()
    assert address == "root/node[i:1]" and "produce must return" in error.message
    assert len(job.array("node")) == 2


def test_messages_and_logs_lose_their_credentials_and_nothing_else(monkeypatch, capsys):
    monkeypatch.setenv("SERVICE_API_KEY", secret := f"hunter-{random.getrandbits(64):x}")

    @fxtr.step
    async def leak(context: StepContext, n: int) -> int:
        context.log(f"using {os.environ['SERVICE_API_KEY']}")
        raise ValueError(f"\0 \x1b[2J \ud800 bad key {os.environ['SERVICE_API_KEY']}")

    call = stopped(mapping(leak), {"n": numbers([0])}).call("node", (0,))
    report = capsys.readouterr().err
    assert "bad key" in report and "\x1b" not in report
    assert secret not in report + repr(call.failure) + repr(call.notes) + repr(call.recipe)


def test_a_node_whose_first_calls_all_fail_stops_early_until_it_is_resumed():
    @fxtr.step
    async def bad_start(n: int) -> int:
        CALLS["all"] += 1
        return n // (n >= 100)

    job = stopped(mapping(bad_start), {"n": numbers(range(1000))})
    assert "first 20 calls failed the same way" in job.reason and CALLS["all"] < 100
    assert len(resume(job).array("node")) == 900


def test_quick_failures_do_not_stop_a_node_whose_slower_calls_succeed():
    @fxtr.step
    async def mostly_bad(n: int) -> int:
        await asyncio.sleep(0.1 * (n == 3))
        return n // (n in (3, 199))

    assert by_key(stopped(mapping(mostly_bad), {"n": numbers(range(200))}).array("node")) == {
        3: 3,
        199: 199,
    }


def test_a_child_that_raises_fails_alone():
    @fxtr.workflow
    async def child(context, n: ScalarHandle[int]) -> ScalarHandle[int]:
        1 / await n.item()
        return context.run_step("part", flaky, {"n": n})

    @fxtr.workflow
    async def flow(context, n):
        return context.run_child_workflow("child", child, {"n": n}, map_over=["i"])

    job = stopped(flow, {"n": numbers(range(3))})
    assert {a: e.type_name for a, e in job.status.errors.items()} == {
        "root/child[i:0]": "ZeroDivisionError"
    }
    assert by_key(job.array("child")) == {1: 1, 2: 2}


def test_a_failed_query_stops_the_job_even_if_unused():
    @fxtr.workflow
    async def flow(context, text):
        text.select(fxtr.value().cast(int)).collect()
        return text

    assert stopped(flow, {"text": "n/a"}).status.errors["root"].type_name == "QueryError"


def test_branches_may_finish_in_another_order_on_resume():
    @fxtr.step
    async def pause(n: int) -> int:
        await asyncio.sleep(0.05 * (n == 1))
        return n

    @fxtr.workflow
    async def flow(context, n):
        async def branch(k):
            own = n.sel({"i": k})
            await context.run_step(f"pause_{k}", pause, {"n": own}).item()
            more = own.select(fxtr.value() + 5)
            return await context.run_step(f"part_{k}", flaky, {"n": more}).item()

        return sum(await asyncio.gather(branch(1), branch(2)))

    job = stopped(flow, {"n": numbers([1, 2])})
    assert resume(job).result.item() == 13
    assert CALLS == {6: 1, 7: 2}


def test_a_resumed_job_keeps_its_results_and_shows_which_code_made_each():
    def dividing(by):
        @fxtr.step(name="divide")
        async def divide(n: int) -> float:
            return 12 / (n + by)

        return mapping(divide)

    job = stopped(dividing(0), {"n": numbers([0, 1])})
    with_client(lambda client: client.clear_cache_entries("root"))
    dividing(2)
    assert by_key(resume(job).result) == {0: 6.0, 1: 12.0}
    assert job.call("node", (0,)).recipe.code != job.call("node", (1,)).recipe.code
    assert job.node("node").progress.executed == 3


def test_rows_that_came_from_a_null_are_gone_once_a_resume_has_the_value():
    @fxtr.step
    async def broken(n: int | None) -> int:
        return n // 0 if n else -1

    @fxtr.workflow
    async def flow(context, n):
        n = context.run_step("part", flaky, {"n": n}, map_over=["i"], on_error="null")
        return context.run_step("broken", broken, {"n": n}, map_over=["i"])

    job = stopped(flow, {"n": numbers([6, 7])})
    assert by_key(job.array("broken")) == {7: -1}
    assert by_key(resume(job).array("broken")) == {}


def test_a_workflow_that_was_edited_cannot_be_resumed_into_another_graph():
    job = stopped(mapping(flaky), {"n": numbers([7])})
    mapping(flaky, join="inner")
    error = resume(job).status.errors["root"]
    assert error.type_name == "DeterminismError" and "launch it again" in error.message


def test_a_job_can_be_cancelled_from_another_client_and_resumed():
    @fxtr.step
    async def slow(n: int) -> int:
        CALLS[n] += 1
        await asyncio.sleep(0.02 * (not CALLS["hurry"]))
        return n

    async def action(client):
        handle = await client.submit(mapping(slow), {"n": numbers(range(2000))}, max_concurrency=2)
        while not await client.list_cache_entries(state="running"):
            await asyncio.sleep(0.01)
        await (await client.job(handle.job_id)).cancel()
        return await handle.wait()

    status = with_client(action)
    assert (status.state, status.failed, status.reason) == ("stopped", False, "It was cancelled.")
    CALLS["hurry"] = 1
    assert len(resume(fxtr.job()).result) == 2000
    assert set(CALLS.values()) == {1}
