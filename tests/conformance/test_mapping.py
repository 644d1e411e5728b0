"""The mapping rule shared by run_step and run_child_workflow."""

import itertools
import random
from collections import Counter
from typing import Annotated

import pytest
from fxtr.entity_defns.array import Array
from fxtr.experiment.handles import ArrayHandle, ScalarHandle
from fxtr.experiment.signatures import SignatureError
from fxtr.experiment.steps import StepContext, step
from fxtr.experiment.workflows import WorkflowContext, workflow
from fxtr.project.client import JobNotFinishedError

CALLS = Counter()


def table(dims, schema, rows):
    """An array from a dict; keys of a one-dimensional array may be written bare."""
    items = [(key if isinstance(key, tuple) else (key,), v) for key, v in rows.items()]
    return Array.from_items(items, (dims, schema))


def check(array, type_text, rows):
    assert str(array.type) == type_text
    assert list(array.items()) == sorted(rows.items())


@step(name="mapping.double")
async def double(context: StepContext, n: int) -> int:
    CALLS["double"] += 1
    return 2 * n


@step(name="mapping.multiply")
async def multiply(context: StepContext, a: int, b: int) -> int:
    CALLS["multiply"] += 1
    return a * b


@step(name="mapping.total")
async def total(context: StepContext, sales: Annotated[Array[int], "[day: int]"]) -> int:
    CALLS["total"] += 1
    return sum(sales.values())


@step(name="mapping.spell")
async def spell(context: StepContext, word: str) -> Annotated[Array[str], "[position: int]"]:
    return table("[position: int]", str, dict(enumerate(word)))


@step(name="mapping.ticket")
async def ticket(context: StepContext, n: int) -> int:
    """Stand in for a random draw: no two calls return the same number."""
    CALLS["ticket"] += 1
    return 100 * n + CALLS["ticket"]


@workflow(name="mapping.revenue")
async def revenue(
    context: WorkflowContext,
    sales: Annotated[ArrayHandle[int], "[day: int]"],
    price: ScalarHandle[int],
) -> ScalarHandle[int]:
    sold = context.run_step("sold", total, {"sales": sales})
    return context.run_step("earned", multiply, {"a": sold, "b": price})


PRICES = table("[fruit: str]", int, {"fig": 3, "lime": 5})
CRATES = table("[shop: str]", int, {"east": 10, "north": 20, "west": 30})
SALES = table(
    "[fruit: str, day: int]", int, {("fig", 1): 4, ("fig", 2): 6, ("fig", 9): 1, ("lime", 2): 7}
)


def products(lab, a, b, map_over, **options):
    """Map ``multiply`` over two arrays."""

    def build(context, a, b):
        inputs = {"a": a, "b": b}
        return context.run_step("product", multiply, inputs, map_over=map_over, **options)

    return lab.evaluate(build, a=a, b=b)


# Mapped and core dimensions


def test_one_call_per_key_even_when_values_repeat(lab):
    def build(context, sizes):
        return context.run_step("twice", double, {"n": sizes}, map_over=["box"])

    result = lab.evaluate(build, sizes=table("[box: int]", int, {10: 4, 2: 4, 7: 1}))
    check(result, "[box: int]: int", {(2,): 8, (7,): 2, (10,): 8})
    assert CALLS["double"] == 3


def test_without_map_over_one_call_gets_the_whole_array(lab):
    def build(context, sales):
        return context.run_step("sum", total, {"sales": sales})

    result = lab.evaluate(build, sales=table("[day: int]", int, {1: 4, 2: 6, 3: 1}))
    check(result, "[]: int", {(): 11})
    assert CALLS["total"] == 1


def test_ragged_slices_keep_their_keys_and_are_broadcast(lab):
    @step(name="mapping.show_slice")
    async def show(
        context: StepContext, sales: Annotated[Array[int], "[day: int]"], crates: int
    ) -> str:
        return f"{crates} {sales.type} {list(sales.items())}"

    def build(context, sales, crates):
        inputs = {"sales": sales, "crates": crates}
        return context.run_step("show", show, inputs, map_over=["fruit", "shop"])

    result = lab.evaluate(build, sales=SALES, crates=CRATES)
    slices = {"fig": [((1,), 4), ((2,), 6), ((9,), 1)], "lime": [((2,), 7)]}
    expected = {
        (fruit, shop): f"{crates} [day: int]: int {rows}"
        for fruit, rows in slices.items()
        for (shop,), crates in CRATES.items()
    }
    check(result, "[fruit: str, shop: str]: str", expected)


def test_reduction_keeps_several_dimensions_inside_each_call(lab):
    @step(name="mapping.grand_total")
    async def grand_total(
        context: StepContext, cells: Annotated[Array[int], "[fruit: str, day: int]"]
    ) -> int:
        CALLS["grand_total"] += 1
        return sum(cells.values())

    def build(context, sales, crates):
        cells = context.run_step(
            "cells", multiply, {"a": sales, "b": crates}, map_over=["fruit", "shop", "day"]
        )
        return context.run_step("per_shop", grand_total, {"cells": cells}, map_over=["shop"])

    result = lab.evaluate(build, sales=SALES, crates=CRATES)
    check(result, "[shop: str]: int", {("east",): 180, ("north",): 360, ("west",): 540})
    assert CALLS == {"multiply": 12, "grand_total": 3}


# Alignment


def test_scalar_is_broadcast(lab):
    result = products(lab, PRICES, Array.scalar(7, int), ["fruit"])
    check(result, "[fruit: str]: int", {("fig",): 21, ("lime",): 35})


def test_disjoint_dimensions_cross_and_follow_map_over_order(lab):
    result = products(lab, PRICES, CRATES, ["shop", "fruit"])
    expected = {(*shop, *fruit): c * p for shop, c in CRATES.items() for fruit, p in PRICES.items()}
    check(result, "[shop: str, fruit: str]: int", expected)
    assert CALLS["multiply"] == 6


def test_shared_dimension_aligns_by_key(lab):
    counts = table("[fruit: str]", int, {"lime": 100, "fig": 2})
    result = products(lab, PRICES, counts, ["fruit"])
    check(result, "[fruit: str]: int", {("fig",): 6, ("lime",): 500})
    assert CALLS["multiply"] == 2


def test_sparse_keys_are_not_filled_in(lab):
    result = products(lab, SALES, PRICES, ["fruit", "day"])
    expected = {("fig", 1): 12, ("fig", 2): 18, ("fig", 9): 3, ("lime", 2): 35}
    check(result, "[fruit: str, day: int]: int", expected)
    assert CALLS["multiply"] == 4


def test_exact_join_stops_the_job_when_a_key_would_be_dropped(lab):
    counts = table("[fruit: str]", int, {"fig": 2, "lime": 1, "plum": 9})
    with pytest.raises(JobNotFinishedError):
        products(lab, PRICES, counts, ["fruit"])


def test_inner_join_runs_only_the_common_keys(lab):
    counts = table("[fruit: str]", int, {"lime": 2, "plum": 9})
    result = products(lab, PRICES, counts, ["fruit"], join="inner")
    check(result, "[fruit: str]: int", {("lime",): 10})
    assert CALLS["multiply"] == 1


def test_partly_overlapping_dimensions_join_on_the_shared_one(lab):
    stock = table("[shop: str, fruit: str]", int, {("east", "fig"): 10, ("west", "lime"): 100})
    result = products(lab, stock, SALES, ["shop", "fruit", "day"])
    expected = {
        ("east", "fig", 1): 40,
        ("east", "fig", 2): 60,
        ("east", "fig", 9): 10,
        ("west", "lime", 2): 700,
    }
    check(result, "[shop: str, fruit: str, day: int]: int", expected)


def test_empty_map_makes_no_calls_and_keeps_its_type(lab):
    result = products(lab, table("[fruit: str]", int, {}), Array.scalar(7, int), ["fruit"])
    check(result, "[fruit: str]: int", {})
    assert CALLS["multiply"] == 0


# Output dimensions and replicas


def test_returned_arrays_are_stacked_behind_the_mapped_dimensions(lab):
    def build(context, words):
        return context.run_step("spell", spell, {"word": words}, map_over=["line"])

    result = lab.evaluate(build, words=table("[line: int]", str, {1: "ox", 2: "a"}))
    check(result, "[line: int, position: int]: str", {(1, 0): "o", (1, 1): "x", (2, 0): "a"})


def test_each_replica_is_a_separate_call(lab):
    def build(context, prices):
        return context.run_step(
            "draw", ticket, {"n": prices}, map_over=["fruit"], replicas={"take": range(3)}
        )

    result = lab.evaluate(build, prices=PRICES)
    assert str(result.type) == "[fruit: str, take: int]: int"
    assert {key: drawn // 100 for key, drawn in result.items()} == {
        (fruit, take): price for (fruit,), price in PRICES.items() for take in range(3)
    }
    assert len(set(result.values())) == CALLS["ticket"] == 6


def test_dimension_order_is_mapped_then_replica_then_output(lab):
    def build(context, words):
        return context.run_step(
            "spell", spell, {"word": words}, map_over=["line"], replicas={"take": [5, 6]}
        )

    result = lab.evaluate(build, words=table("[line: int]", str, {1: "ox"}))
    expected = {(1, 5, 0): "o", (1, 5, 1): "x", (1, 6, 0): "o", (1, 6, 1): "x"}
    check(result, "[line: int, take: int, position: int]: str", expected)


# Child workflows


def test_child_workflow_is_mapped_like_a_step(lab):
    def build(context, sales, prices):
        inputs = {"sales": sales, "price": prices}
        return context.run_child_workflow("revenue", revenue, inputs, map_over=["fruit"])

    result = lab.evaluate(build, sales=SALES, prices=PRICES)
    check(result, "[fruit: str]: int", {("fig",): 33, ("lime",): 35})
    assert CALLS == {"total": 2, "multiply": 2}


def test_child_workflow_takes_join_and_replicas(lab):
    def build(context, sales, prices):
        return context.run_child_workflow(
            "revenue",
            revenue,
            {"sales": sales, "price": prices},
            map_over=["fruit"],
            join="inner",
            replicas={"take": range(2)},
        )

    prices = table("[fruit: str]", int, {"lime": 2, "plum": 9})
    result = lab.evaluate(build, sales=SALES, prices=prices)
    check(result, "[fruit: str, take: int]: int", {("lime", 0): 14, ("lime", 1): 14})
    assert CALLS == {"total": 2, "multiply": 2}


# Mistakes that types alone reveal


@pytest.mark.parametrize(
    ("function", "arguments", "options"),
    [
        pytest.param(double, ["n"], {}, id="mapping-is-never-implicit"),
        pytest.param(spell, ["word"], {"map_over": ["fruit"]}, id="wrong-value-type"),
        pytest.param(multiply, ["a"], {"map_over": ["fruit"]}, id="missing-input"),
        pytest.param(double, ["n", "m"], {"map_over": ["fruit"]}, id="unknown-input"),
        pytest.param(double, ["n"], {"map_over": ["fruit", "shop"]}, id="no-input-has-dimension"),
    ],
)
def test_mismatch_is_raised_by_run_step_itself(lab, function, arguments, options):
    def build(context, prices):
        context.run_step("bad", function, dict.fromkeys(arguments, prices), **options)

    assert isinstance(lab.scheduling_error(build, prices=PRICES), SignatureError)
    assert not CALLS


# The rule as a whole, against brute force

LABELS = {"p": ["a", "b"], "q": [0, 1, 2], "r": ["y", "z"]}


def oracle(inputs, map_over, join):
    """Each call's arguments by joint key, or None if the join must fail.

    ``inputs`` maps a name to ``(dimension names, {key: value})``.
    """
    calls, used = {}, set()
    for key in itertools.product(*(LABELS[d] for d in map_over)):
        at = dict(zip(map_over, key, strict=True))
        slices, touched = {}, set()
        for name, (dims, rows) in inputs.items():
            slices[name] = {}
            for row, v in rows.items():
                pairs = list(zip(dims, row, strict=True))
                if all(at.get(d, k) == k for d, k in pairs):
                    slices[name][tuple(k for d, k in pairs if d not in at)] = v
                    touched.add((name, row))
        if all(slices.values()):
            calls[key] = slices
            used |= touched
    dropped = len(used) < sum(len(rows) for _, rows in inputs.values())
    return None if join == "exact" and dropped else calls


def random_case(seed):
    """Three non-empty views of one sparse grid, some with a row knocked out."""
    rng = random.Random(seed)
    grid = [dict(zip(LABELS, key, strict=True)) for key in itertools.product(*LABELS.values())]
    cells = rng.sample(grid, rng.randint(3, 7))
    inputs = {}
    for name in "xyz":
        dims = rng.sample(list(LABELS), rng.choice([0, 1, 1, 2, 2, 3]))
        keys = sorted({tuple(cell[d] for d in dims) for cell in cells})
        if len(keys) > 1 and rng.random() < 0.4:
            keys.remove(rng.choice(keys))
        inputs[name] = (dims, {key: rng.randrange(1000) for key in keys})
    present = sorted({d for dims, _ in inputs.values() for d in dims})
    map_over = rng.sample(present, len(present) - (bool(present) and rng.random() < 0.4))
    return inputs, map_over, rng.choice(["exact", "exact", "inner"])


def dims_text(names):
    return "[" + ", ".join(f"{d}: {type(LABELS[d][0]).__name__}" for d in names) + "]"


def map_random_case(lab, seed, inputs, map_over, join):
    core = {
        name: (dims_text(d for d in dims if d not in map_over), int)
        for name, (dims, _) in inputs.items()
    }

    @step(name=f"mapping.echo_{seed}", inputs=core, output=str)
    async def echo(context, x, y, z):
        CALLS[seed] += 1
        return repr([list(a.items()) if isinstance(a, Array) else [((), a)] for a in (x, y, z)])

    def build(context, **handles):
        return context.run_step(f"echo_{seed}", echo, handles, map_over=map_over, join=join)

    arrays = {name: table(dims_text(dims), int, rows) for name, (dims, rows) in inputs.items()}
    try:
        return lab.evaluate(build, **arrays)
    except JobNotFinishedError:
        return None


def test_mapping_agrees_with_a_brute_force_oracle(lab):
    for seed in range(30):
        case = inputs, map_over, join = random_case(seed)
        calls = oracle(inputs, map_over, join)
        result = map_random_case(lab, seed, inputs, map_over, join)
        assert (result is None) == (calls is None), (seed, case)
        if calls is not None:
            expected = [
                (key, repr([sorted(rows.items()) for rows in slices.values()]))
                for key, slices in calls.items()
            ]
            assert str(result.type) == f"{dims_text(map_over)}: str", (seed, case)
            assert list(result.items()) == expected, (seed, case)
            assert CALLS[seed] == len(calls), (seed, case)
