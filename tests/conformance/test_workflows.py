"""Signatures, handles, query nodes and data-dependent control flow."""

from collections import Counter
from typing import Annotated, TypedDict

import pytest
from fxtr.entity_defns.array import Array, ArrayTypeError
from fxtr.entity_defns.query import QueryError, count, dim, value
from fxtr.experiment.handles import ArrayHandle, ScalarHandle
from fxtr.experiment.signatures import SignatureError
from fxtr.experiment.steps import StepContext, step
from fxtr.experiment.workflows import WorkflowContext, workflow

import fxtr

CALLS = Counter()


def table(dims, schema, rows):
    """An array from a dict; keys of a one-dimensional array may be written bare."""
    items = [(key if isinstance(key, tuple) else (key,), v) for key, v in rows.items()]
    return Array.from_items(items, (dims, schema))


def check(array, type_text, rows):
    assert str(array.type) == type_text
    assert list(array.items()) == sorted(rows.items())


class Lap(TypedDict):
    seconds: int
    penalty: str | None


class Team(TypedDict):
    name: str
    country: str


class Tokens(TypedDict):
    first: str | None
    words: list[str]


LAPS = Array.from_records(
    [
        {"driver": "ana", "lap": 1, "seconds": 61, "penalty": None},
        {"driver": "ana", "lap": 2, "seconds": 63, "penalty": None},
        {"driver": "ben", "lap": 1, "seconds": 70, "penalty": None},
        {"driver": "ben", "lap": 2, "seconds": 50, "penalty": "shortcut"},
        {"driver": "cy", "lap": 1, "seconds": 40, "penalty": "false start"},
    ],
    ("[driver: str, lap: int]", Lap),
)
AGES = table("[driver: str]", int, {"ana": 31, "ben": 24})


@step(name="workflows.subtract")
async def subtract(context: StepContext, a: int, b: int) -> int:
    CALLS["subtract"] += 1
    return a - b


@step(name="workflows.fastest")
async def fastest(context: StepContext, laps: Annotated[Array[int], "[lap: int]"]) -> int:
    CALLS["fastest"] += 1
    return min(laps.values())


@step(name="workflows.tokenize")
async def tokenize(context: StepContext, text: str | None) -> Tokens:
    context.log("splitting")
    words = (text or "").split()
    return {"first": words[0] if words else None, "words": words}


@step(name="workflows.halve")
async def halve(context: StepContext, n: int) -> int:
    CALLS["halve"] += 1
    return n // 2


# Signatures


def test_types_can_be_given_to_the_decorators(lab):
    @step(name="workflows.count_up", inputs={"n": int}, output=("[i: int]", int))
    async def count_up(context, n):
        return table("[i: int]", int, {i: i * i for i in range(n)})

    @workflow(name="workflows.declared", inputs={"n": int}, output=("[i: int]", int))
    async def flow(context, n):
        return context.run_step("squares", count_up, {"n": n})

    result = lab.run(flow, {"n": Array.scalar(3, int)})
    check(result, "[i: int]: int", {(0,): 0, (1,): 1, (2,): 4})


def test_contradictory_or_incomplete_signatures_are_refused_at_definition():
    async def shout(context: StepContext, text: str) -> str:
        return text.upper()

    async def no_dimensions(context: StepContext, laps: Array[int]) -> int:
        return 0

    with pytest.raises(TypeError):
        step(name="workflows.contradictory", inputs={"text": int}, output=str)(shout)
    with pytest.raises(TypeError):
        step(name="workflows.incomplete")(no_dimensions)


def test_steps_take_and_return_nullable_values_structs_and_lists(lab):
    @step(name="workflows.summarize")
    async def summarize(context: StepContext, tokens: Tokens) -> str | None:
        return tokens["first"] and f"{tokens['first']}+{len(tokens['words']) - 1}"

    def build(context, texts):
        tokens = context.run_step("tokens", tokenize, {"text": texts}, map_over=["note"])
        assert str(tokens.type) == "[note: int]: struct{first: str?, words: list[str]}"
        return context.run_step("summary", summarize, {"tokens": tokens}, map_over=["note"])

    result = lab.evaluate(
        build, texts=table("[note: int]", str | None, {1: "box box now", 2: None})
    )
    check(result, "[note: int]: str?", {(1,): "box+2", (2,): None})


def test_workflow_annotations_choose_handle_array_or_value(lab):
    @workflow(name="workflows.three_forms")
    async def flow(
        context: WorkflowContext,
        lazy: ScalarHandle[int],
        ages: Annotated[Array[int], "[driver: str]"],
        bonus: int,
    ) -> int:
        context.log("checking argument forms")
        assert isinstance(lazy, ArrayHandle)
        assert isinstance(ages, Array)
        return await lazy.item() + ages[("ben",)] + bonus

    inputs = {"lazy": Array.scalar(100, int), "ages": AGES, "bonus": Array.scalar(3, int)}
    check(lab.run(flow, inputs), "[]: int", {(): 127})


def test_job_inputs_are_checked_at_submission(lab):
    @workflow(name="workflows.wants_scalar")
    async def flow(context: WorkflowContext, n: ScalarHandle[int]) -> ScalarHandle[int]:
        return n

    with pytest.raises(SignatureError):
        lab.attempt(flow, {"n": AGES})


def test_a_local_name_cannot_be_used_twice(lab):
    @workflow(name="workflows.same_name_twice")
    async def flow(context: WorkflowContext, n: ScalarHandle[int]) -> ScalarHandle[int]:
        once = context.run_step("halve", halve, {"n": n})
        return context.run_step("halve", halve, {"n": once})

    status = lab.attempt(flow, {"n": Array.scalar(8, int)})
    assert status.state == "stopped"
    assert lab.root in status.errors


def test_expect_type_checks_on_the_spot(lab):
    def right(context, laps):
        return laps.field("seconds").collect().expect_type(("[driver: str, lap: int]", int))

    def wrong_dimensions(context, laps):
        laps.expect_type(("[driver: str]", Lap))

    def wrong_values(context, laps):
        laps.field("seconds").expect_type(("[driver: str, lap: int]", float))

    assert lab.evaluate(right, laps=LAPS)[("cy", 1)] == 40
    assert isinstance(lab.scheduling_error(wrong_dimensions, laps=LAPS), ArrayTypeError)
    assert isinstance(lab.scheduling_error(wrong_values, laps=LAPS), ArrayTypeError)


# combine and stack


def test_combine_aligns_and_broadcasts_into_a_struct(lab):
    def build(context, ages, times, year):
        return context.combine({"age": ages, "time": times, "year": year})

    times = table("[lap: int, driver: str]", float, {(1, "ana"): 6.5, (2, "ben"): 7.0})
    result = lab.evaluate(build, ages=AGES, times=times, year=Array.scalar(1999, int))
    expected = {
        ("ana", 1): {"age": 31, "time": 6.5, "year": 1999},
        ("ben", 2): {"age": 24, "time": 7.0, "year": 1999},
    }
    check(result, "[driver: str, lap: int]: struct{age: int, time: float, year: int}", expected)


def test_filtered_combine_restricts_which_pairs_run(lab):
    @step(name="workflows.fixture")
    async def fixture(context: StepContext, home: str, away: str, year: int) -> str:
        CALLS["fixture"] += 1
        return f"{home}-{away} {year}"

    def build(context, hosts, guests, years):
        grid = context.combine({"home": hosts, "away": guests})
        abroad = value().field("home").field("country") != value().field("away").field("country")
        pairs = grid.filter(abroad).collect()
        inputs = {
            "home": pairs.field("home").field("name").collect(),
            "away": pairs.field("away").field("name").collect(),
            "year": years,
        }
        return context.run_step("fixture", fixture, inputs, map_over=["host", "guest", "season"])

    teams = {1: {"name": "Oslo", "country": "NO"}, 2: {"name": "Lima", "country": "PE"}}
    result = lab.evaluate(
        build,
        hosts=table("[host: int]", Team, teams),
        guests=table("[guest: int]", Team, teams),
        years=table("[season: str]", int, {"new": 2031, "old": 2030}),
    )
    expected = {
        (1, 2, "new"): "Oslo-Lima 2031",
        (1, 2, "old"): "Oslo-Lima 2030",
        (2, 1, "new"): "Lima-Oslo 2031",
        (2, 1, "old"): "Lima-Oslo 2030",
    }
    check(result, "[host: int, guest: int, season: str]: str", expected)
    assert CALLS["fixture"] == 4


def test_stack_adds_a_leading_dimension(lab):
    def build(context, ages):
        halved = context.run_step("halve", halve, {"n": ages}, map_over=["driver"])
        return context.stack({"whole": ages, "half": halved}, dim="part")

    expected = {
        ("half", "ana"): 15,
        ("half", "ben"): 12,
        ("whole", "ana"): 31,
        ("whole", "ben"): 24,
    }
    check(lab.evaluate(build, ages=AGES), "[part: str, driver: str]: int", expected)


def test_stack_refuses_arrays_of_different_types(lab):
    def build(context, ages, laps):
        context.stack({"a": ages, "b": laps}, dim="part")

    assert isinstance(lab.scheduling_error(build, ages=AGES, laps=LAPS), ArrayTypeError)


# Query nodes


def test_filter_and_field_decide_which_calls_run_and_are_not_cached(lab):
    def build(context, laps):
        clean = laps.filter(value().field("penalty").is_null()).collect()
        seconds = clean.field("seconds").collect()
        return context.run_step("best", fastest, {"laps": seconds}, map_over=["driver"])

    check(lab.evaluate(build, laps=LAPS), "[driver: str]: int", {("ana",): 61, ("ben",): 70})
    assert CALLS["fastest"] == 2
    assert lab.addresses() == [f'{lab.root}/best[driver:"{d}"]' for d in ("ana", "ben")]


def test_aggregate_over_step_results(lab):
    def build(context, laps):
        seconds = laps.field("seconds").collect()
        halves = context.run_step("halve", halve, {"n": seconds}, map_over=["driver", "lap"])
        return halves.aggregate(
            {"laps": count(), "mean": value().mean()}, group_by={"driver": dim("driver")}
        ).collect()

    expected = {
        ("ana",): {"laps": 2, "mean": 30.5},
        ("ben",): {"laps": 2, "mean": 30.0},
        ("cy",): {"laps": 1, "mean": 20.0},
    }
    check(
        lab.evaluate(build, laps=LAPS), "[driver: str]: struct{laps: int, mean: float?}", expected
    )


def test_rename_makes_a_dimension_cross_with_itself(lab):
    def build(context, ages):
        inputs = {"a": ages, "b": ages.rename({"driver": "rival"}).collect()}
        return context.run_step("gap", subtract, inputs, map_over=["driver", "rival"])

    expected = {("ana", "ana"): 0, ("ana", "ben"): 7, ("ben", "ana"): -7, ("ben", "ben"): 0}
    check(lab.evaluate(build, ages=AGES), "[driver: str, rival: str]: int", expected)


def test_sql_turns_a_list_into_a_dimension_to_map_over(lab):
    @step(name="workflows.length")
    async def length(context: StepContext, word: str) -> int:
        return len(word)

    def build(context, texts):
        tokens = context.run_step("tokens", tokenize, {"text": texts}, map_over=["note"])
        words = fxtr.sql(
            "SELECT {note: dims.note, word: generate_subscripts(value.words, 1)} AS dims,"
            " unnest(value.words) AS value FROM tokens",
            tables={"tokens": tokens},
            output_type=("[note: int, word: int]", str),
        ).collect()
        return context.run_step("length", length, {"word": words}, map_over=["note", "word"])

    texts = table("[note: int]", str, {1: "wet track", 2: "", 3: "go"})
    expected = {(1, 1): 3, (1, 2): 5, (3, 1): 2}
    check(lab.evaluate(build, texts=texts), "[note: int, word: int]: int", expected)


def test_a_query_cannot_mix_handles_and_concrete_arrays(lab):
    def build(context, laps):
        laps.join(AGES, on=[(dim("driver"), dim("driver"))]).collect()

    assert isinstance(lab.scheduling_error(build, laps=LAPS), QueryError)


# Looking at results


def test_item_needs_a_handle_without_dimensions(lab):
    @workflow(name="workflows.item_of_one_row")
    async def flow(
        context: WorkflowContext, ages: Annotated[ArrayHandle[int], "[driver: str]"]
    ) -> int:
        return await ages.item()

    status = lab.attempt(flow, {"ages": table("[driver: str]", int, {"ana": 31})})
    assert status.errors[lab.root].type_name == "ArrayTypeError"


def test_loop_continues_until_an_observed_value_says_stop(lab):
    @workflow(name="workflows.halve_to_one")
    async def flow(context: WorkflowContext, n: ScalarHandle[int]) -> int:
        rounds = 0
        while await n.item() > 1:
            n = context.run_step(f"halve_{rounds}", halve, {"n": n})
            rounds += 1
        return rounds

    assert lab.run(flow, {"n": Array.scalar(20, int)}).item() == 4
    assert CALLS["halve"] == 4


def test_observed_array_chooses_the_branch_that_runs(lab):
    @workflow(name="workflows.branch")
    async def flow(
        context: WorkflowContext, ages: Annotated[ArrayHandle[int], "[driver: str]"]
    ) -> Annotated[ArrayHandle[int], "[driver: str]"]:
        halves = context.run_step("halve", halve, {"n": ages}, map_over=["driver"])
        if max((await halves.observe()).values()) < 20:
            return halves
        cut = context.add_source_array("cut", Array.scalar(20, int))
        return context.run_step("trim", subtract, {"a": halves, "b": cut}, map_over=["driver"])

    check(lab.run(flow, {"ages": AGES}), "[driver: str]: int", {("ana",): 15, ("ben",): 12})
    assert CALLS["subtract"] == 0
    veteran = table("[driver: str]", int, {"dee": 50})
    check(lab.run(flow, {"ages": veteran}), "[driver: str]: int", {("dee",): 5})
