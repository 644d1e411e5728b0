"""`batch_size=`: one invocation, many calls."""

import asyncio
import time
import uuid
from dataclasses import dataclass
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fxtr
from fxtr import Array, DataclassEntity
from fxtr.experiment.signatures import SignatureError
from tests.engine.helpers import by_key, mapping, numbers
from tests.executors.helpers import failures, run, run_to_stop


@dataclass(frozen=True)
class Word(DataclassEntity, fxtr_type="executors.Word.v1"):
    text: str


def test_rows_are_cached_one_by_one(executor, notes):
    @fxtr.step(batch_size=32)
    def double(context, n: list[int]) -> list[int]:
        notes.add(len(n))
        context.log("a batch")
        context.record_usage("m", input_tokens=len(n), cost=1)
        return [2 * each for each in n]

    job = run(double, 100, executor=executor)
    assert notes.counts() == {"32": 3, "4": 1}
    assert (job.usage["m"].input_tokens, job.usage["m"].cost) == (100, 4)
    assert sum(len(job.call("node", (n,)).notes.logs) for n in range(100)) == 4
    assert by_key(run(double, 105, executor=executor).result) == {n: 2 * n for n in range(105)}
    assert notes.lines()[4:] == ["5"]


def test_a_row_has_the_identity_of_an_unbatched_call():
    @fxtr.step(name="double", version=1)
    def single(n: int) -> int:
        return 2 * n

    @fxtr.step(name="double", version=1, batch_size=8)
    def batched(n: list[int]) -> list[int]:
        return [2 * each for each in n]

    run(single, 10)
    assert run(batched, 12).node("node").progress.cached == 10


def test_lists_hold_any_form_of_argument_or_result(executor):
    @fxtr.step(batch_size=4)
    async def spell(context, n: list[int]) -> list[Word]:
        return [Word("a" * each) for each in n]

    @fxtr.step(batch_size=4)
    def measure(
        word: list[Word], weights: list[Annotated[Array[int], "[w: int]"]]
    ) -> list[Annotated[Array[int], "[w: int]"]]:
        return [
            Array.from_items([(key, len(each.text) * n) for key, n in row.items()], row.type)
            for each, row in zip(word, weights, strict=True)
        ]

    @fxtr.workflow
    async def flow(context, n, weights):
        words = context.run_step("spell", spell, {"n": n}, map_over=["i"])
        inputs = {"word": words, "weights": weights}
        return context.run_step("measure", measure, inputs, map_over=["i"])

    inputs = {"n": numbers(range(6)), "weights": numbers([1, 10], "w")}
    result = fxtr.run(flow, inputs, root="r", executor=executor).result
    assert by_key(result) == {(n, w): n * w for n in range(6) for w in (1, 10)}


def test_a_partial_batch_does_not_wait_for_a_slow_row(executor, notes):
    @fxtr.step(executor="thread", timeout=60)
    async def slow(context, n: int) -> int:
        while n == 0 and not notes.lines():
            await asyncio.sleep(0.01)
        return n

    @fxtr.step(batch_size=32)
    def gather(n: list[int]) -> list[int]:
        notes.add(n)
        return n

    @fxtr.workflow
    async def flow(context, n):
        late = context.run_step("slow", slow, {"n": n}, map_over=["i"])
        return context.run_step("gather", gather, {"n": late}, map_over=["i"])

    fxtr.run(flow, {"n": numbers(range(3))}, root="r", executor=executor)
    assert notes.lines() == ["[1, 2]", "[0]"]


def test_the_calls_of_child_workflows_share_batches(notes):
    @fxtr.step(batch_size=50)
    def gather(n: list[int]) -> list[int]:
        notes.add(len(n))
        return n

    @fxtr.workflow
    async def child(context, n: fxtr.ScalarHandle[int]) -> fxtr.ScalarHandle[int]:
        return context.run_step("gather", gather, {"n": n})

    @fxtr.workflow
    async def flow(context, n):
        return context.run_child_workflow("child", child, {"n": n}, map_over=["i"])

    assert len(fxtr.run(flow, {"n": numbers(range(500))}, root="r").result) == 500
    assert max(map(int, notes.lines())) == 50


def test_only_the_bad_rows_fail(executor):
    @fxtr.step(batch_size=16, timeout=1)
    def fragile(context, n: list[int]) -> list[int]:
        context.record_usage("m", cost=0)
        if 5 in n:
            raise ValueError("five")
        time.sleep(30 * (33 in n))
        return ["text" if each == 20 else each for each in n]

    job = run_to_stop(fragile, 34, executor=executor)
    assert failures(job) == {5: "ValueError", 20: "SignatureError", 33: "TimeoutError"}
    assert by_key(job.array("node")) == {n: n for n in range(33) if n not in (5, 20)}


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    size=st.integers(1, 40), bad=st.sets(st.integers(0, 59), max_size=6), limit=st.integers(1, 4)
)
def test_splitting_finds_exactly_the_bad_rows_and_makes_each_good_one_once(size, bad, limit):
    made = []

    @fxtr.step(batch_size=size, version=1)
    async def fragile(n: list[int]) -> list[int]:
        assert len(n) <= size and bad.isdisjoint(n)
        made.extend(n)
        return n

    flow, inputs = mapping(fragile, on_error="null"), {"n": numbers(range(60))}
    job = fxtr.run(flow, inputs, root=uuid.uuid4().hex, max_concurrency=limit)
    assert list(job.result.values()) == [None if n in bad else n for n in range(60)]
    assert sorted(made) == sorted(set(range(60)) - bad)


def test_a_row_that_failed_is_retried_without_the_rest(executor, notes):
    @fxtr.step(batch_size=4, retries=1)
    def flaky(context, n: list[int]) -> list[int]:
        notes.add(n)
        context.record_usage("m", cost=1)
        if 3 in n and notes.counts()["[3]"] < 2:
            raise ValueError("three")
        return n

    job = run(flaky, 4, executor=executor)
    assert notes.counts() == {"[0, 1, 2, 3]": 1, "[0, 1]": 1, "[2, 3]": 1, "[2]": 1, "[3]": 2}
    assert job.usage["m"].cost == 6


@pytest.mark.parametrize(("returned", "found"), [([1], "1"), ("abc", "a str")])
def test_a_result_of_the_wrong_length_fails_the_batch(executor, returned, found):
    @fxtr.step(batch_size=8)
    def short(n: list[int]) -> list[int]:
        return returned

    job = run_to_stop(short, 3, executor=executor)
    assert len(failures(job)) == 3
    assert f"was given 3 and returned {found}." in job.failures()[0].failure.message


def test_a_batch_takes_one_slot(executor, notes):
    @fxtr.step(batch_size=10, max_concurrency=1)
    def model(n: list[int]) -> list[int]:
        with notes.running():
            time.sleep(0.02)
        return n

    run(model, 50, executor=executor)
    assert notes.most_running() == 1 and notes.counts()["+1"] == 5


def test_annotations_must_be_lists():
    def single(n: int) -> list[int]: ...

    with pytest.raises(SignatureError, match=r"Parameter 'n' of single.*list\[str\]"):
        fxtr.step(single, batch_size=2)


@pytest.mark.parametrize(
    "options", [{"batch_size": 0}, {"resources": {"GPU": -1}}, {"resources": "GPU"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fxtr.step(lambda: None, **options)
