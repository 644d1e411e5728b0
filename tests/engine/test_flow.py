"""No key waits for another, whatever lies between two steps."""

import asyncio
import contextvars
from collections import Counter
from typing import Annotated, TypedDict

import pytest

import fxtr
from fxtr import Array, ArrayHandle, ScalarHandle, value
from tests.engine.helpers import by_key, mapping, numbers, stopped

CALLS = Counter()


class Pair(TypedDict):
    n: int


@fxtr.step
async def same(n: int) -> int:
    CALLS["same"] += 1
    return n


@fxtr.step
async def total(parts: Annotated[Array[int], "[i: int]"]) -> int:
    return sum(parts.values())


@fxtr.workflow
async def one(context, n: ScalarHandle[int]) -> ScalarHandle[int]:
    return context.run_step("same", same, {"n": n})


@fxtr.workflow
async def many(
    context, n: Annotated[ArrayHandle[int], "[i: int]"]
) -> Annotated[ArrayHandle[int], "[i: int]"]:
    return context.run_step("same", same, {"n": n}, map_over=["i"])


def child(context, pairs, workflow, **options):
    return context.run_child_workflow("child", workflow, {"n": pairs.field("n")}, **options)


PASSAGES = {
    "field": lambda context, pairs: pairs.field("n"),
    "select": lambda context, pairs: pairs.select(value().field("n") * 1),
    "rename": lambda context, pairs: pairs.rename({"i": "j"}).field("n"),
    "combine": lambda context, pairs: context.combine({"a": pairs}).field("a").field("n"),
    "stack": lambda context, pairs: context.stack({"a": pairs.field("n")}, dim="s"),
    "sel": lambda context, p: context.stack({"a": p, "b": p}, dim="s").sel({"s": "b"}).field("n"),
    "mapped child": lambda context, pairs: child(context, pairs, one, map_over=["i"]),
    "whole child": lambda context, pairs: child(context, pairs, many),
    "replicated child": lambda context, pairs: child(context, pairs, many, replicas={"r": [7]}),
}


@pytest.mark.parametrize("passage", PASSAGES)
def test_a_fast_key_gets_through_while_a_slow_one_still_runs(passage):
    through = asyncio.Event()

    @fxtr.step(timeout=20)
    async def first(n: int) -> Pair:
        if n == 0:
            await through.wait()
        return {"n": n}

    @fxtr.step
    async def last(n: int) -> int:
        through.set()
        return n + 10

    @fxtr.workflow
    async def flow(context, n):
        pairs = context.run_step("first", first, {"n": n}, map_over=["i"])
        passed = PASSAGES[passage](context, pairs)
        return context.run_step("last", last, {"n": passed}, map_over=passed.type.names)

    assert list(fxtr.run(flow, {"n": numbers([0, 1])}).result.values()) == [10, 11]


def test_a_reduction_starts_when_its_own_rows_are_in():
    reduced = asyncio.Event()

    @fxtr.step(timeout=20)
    async def cell(group: int, n: int) -> int:
        if group == 0:
            await reduced.wait()
        return n + group

    @fxtr.step
    async def add(parts: Annotated[Array[int], "[i: int]"]) -> int:
        reduced.set()
        return sum(parts.values())

    @fxtr.workflow
    async def flow(context, group, n):
        cells = context.run_step("cell", cell, {"group": group, "n": n}, map_over=["i", "g"])
        return context.run_step("add", add, {"parts": cells}, map_over=["g"])

    job = fxtr.run(flow, {"group": numbers([0, 1], "g"), "n": numbers([1, 2, 3])})
    assert by_key(job.result) == {0: 6, 1: 9}


def test_later_stages_of_a_long_sweep_start_early_and_few_calls_are_pending():
    order, most_tasks = [], []

    @fxtr.step
    async def stage(n: int, name: str) -> int:
        order.append(name)
        if n % 1000 == 0:
            most_tasks.append(len(asyncio.all_tasks()))
        return n

    @fxtr.workflow
    async def flow(context, n, a, b):
        first = context.run_step("a", stage, {"n": n, "name": a}, map_over=["i"])
        return context.run_step("b", stage, {"n": first, "name": b}, map_over=["i"])

    fxtr.run(flow, {"n": numbers(range(20_000)), "a": "a", "b": "b"})
    assert order.index("b") < 500
    assert max(most_tasks) < 50


def test_nested_mapped_workflows_finish_with_one_slot():
    @fxtr.workflow
    async def middle(context, n: Annotated[ArrayHandle[int], "[i: int]"], k: int) -> int:
        each = context.run_child_workflow("one", one, {"n": n}, map_over=["i"])
        return k * await context.run_step("total", total, {"parts": each}).item()

    @fxtr.workflow
    async def flow(context, n, k):
        return context.run_child_workflow("middle", middle, {"n": n, "k": k}, map_over=["k"])

    job = fxtr.run(flow, {"n": numbers(range(5)), "k": numbers([1, 2], "k")}, max_concurrency=1)
    assert by_key(job.result) == {1: 10, 2: 20}
    assert str(job.array("middle/one/same").type) == "[k: int, i: int]: int"
    assert by_key(job.array("total")) == {1: 10, 2: 10}


def test_a_chain_of_thousands_of_cached_nodes_needs_no_recursion():
    @fxtr.workflow
    async def flow(context, n):
        for link in range(1200):
            n = context.run_step(f"link_{link}", same, {"n": n})
        return n

    assert [fxtr.run(flow, {"n": 4}).result.item() for _ in range(2)] == [4, 4]
    assert CALLS["same"] == 1200


def test_a_call_does_not_see_the_context_variables_of_another():
    seen = contextvars.ContextVar("seen", default=-1)

    @fxtr.step
    async def peek(n: int) -> int:
        before = seen.get()
        seen.set(n)
        return before

    job = fxtr.run(mapping(peek), {"n": numbers(range(5))}, max_concurrency=1)
    assert set(job.result.values()) == {-1}


def test_a_step_that_changes_its_argument_does_not_change_it_for_others():
    @fxtr.step
    async def grow(n: int, items: list[int]) -> int:
        items.append(n)
        return len(items)

    @fxtr.workflow
    async def flow(context, n, items):
        return context.run_step("grow", grow, {"n": n, "items": items}, map_over=["i"])

    assert set(fxtr.run(flow, {"n": numbers(range(4)), "items": [0]}).result.values()) == {2}


@pytest.mark.parametrize("rows", [3, 5000])
def test_arrays_of_any_size_pass_between_steps_and_workflows_in_any_dimension_order(rows):
    @fxtr.step
    async def table(n: int) -> Annotated[Array[int], "[i: int, side: str]"]:
        items = [((side, i), n * i) for i in range(rows) for side in "ab"]
        return Array.from_items(items, ("[side: str, i: int]", int))

    @fxtr.step
    async def last(cells: Annotated[Array[int | None], "[side: str, i: int]"]) -> str:
        return repr(list(cells.items())[-2])

    @fxtr.workflow
    async def turned(
        context, cells: Annotated[ArrayHandle[int], "[side: str, i: int]"]
    ) -> Annotated[ArrayHandle[int], "[i: int, side: str]"]:
        return cells

    @fxtr.workflow
    async def flow(context, n):
        cells = context.run_step("table", table, {"n": n}, map_over=["k"])
        cells = context.run_child_workflow("turned", turned, {"cells": cells}, map_over=["k"])
        return context.run_step("last", last, {"cells": cells}, map_over=["k"])

    expected = {k: repr((("b", rows - 2), k * (rows - 2))) for k in (1, 2)}
    for made in (4, 0):
        job = fxtr.run(flow, {"n": numbers([1, 2], "k")})
        assert by_key(job.result) == expected
        assert sum(n.progress.done for n in job.nodes() if n.info.kind == "step") == made
        assert job.array("table") == job.array("turned")
        assert len(job.array("table")) == 4 * rows


def test_a_workflow_may_wait_for_things_that_are_not_the_job():
    @fxtr.workflow
    async def flow(context, n):
        async def branch(name, pause):
            await asyncio.sleep(pause)
            return await context.run_step(name, same, {"n": n}).item()

        return sum(await asyncio.gather(branch("quick", 0), branch("slow", 0.3)))

    assert fxtr.run(flow, {"n": 4}).result.item() == 8


def test_a_bad_join_among_the_inputs_stops_the_job_before_any_call():
    @fxtr.step
    async def add(a: int, b: int) -> int:
        return a + b

    @fxtr.workflow
    async def flow(context, a, b):
        paid = context.run_step("paid", same, {"n": a}, map_over=["i"])
        b = b.filter(value() != 2)
        return context.run_step("add", add, {"a": paid, "b": b}, map_over=["i"])

    job = stopped(flow, {"a": numbers(range(4)), "b": numbers(range(4))})
    message = job.status.errors["root"].message
    assert "'add'" in message and "'a' has 1 key with no match in 'b': i=2" in message
    assert not CALLS


@pytest.mark.parametrize("name", ["", "a/b", "a[0]", "a]", "a\n"])
def test_names_that_would_make_addresses_ambiguous_are_refused(name):
    @fxtr.workflow
    async def flow(context, n):
        return context.run_step(name, same, {"n": n})

    assert "cannot name a node" in stopped(flow, {"n": 1}).status.errors["root"].message


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (numbers([1]), "Add ['i'] to map_over"),
        (Array.scalar(None, int | None), "fill_null()"),
        (Array.scalar({"n": 1}, Pair), ".field(name)"),
    ],
)
def test_an_input_that_does_not_fit_is_named_with_a_remedy(given, advice):
    @fxtr.workflow
    async def flow(context, n):
        return context.run_step("node", same, {"n": n})

    error = stopped(flow, {"n": given}).status.errors["root"]
    assert "Input 'n'" in error.message and advice in error.message
    assert error.origin.startswith("test_flow.py:")


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda context, n: n, "without `await`"),
        (lambda context, n: 1 + n, "context.run_step("),
        (lambda context, n: asyncio.sleep(0, n.observe()), "not awaited"),
        (lambda context, n: asyncio.sleep(0), "Add a `return`"),
        (lambda context, n: list(n), "map_over=['i']"),
        (lambda context, n: n["answer"], ".field(name)"),
        (lambda context, n: context.combine([n, n]), "Inputs are given by name"),
        (lambda context, n: context.run_step(print, {"n": n}), "name comes first"),
    ],
)
def test_common_slips_with_handles_are_met_with_advice(mistake, advice):
    @fxtr.workflow
    async def flow(context, n):
        return await mistake(context, n)

    assert advice in stopped(flow, {"n": numbers([1])}).status.errors["root"].message
