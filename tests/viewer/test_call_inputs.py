from typing import Annotated

import fxtr
from fxtr import Array, ArrayHandle, ScalarHandle
from fxtr.project.call_inputs import call_inputs


def received(job, node, key):
    return {each.name: each.value for each in call_inputs(job, job.call(node, key))}


@fxtr.step
def echo(text: str, grid: Annotated[Array[int | None], "[y: int, x: int]"], scale: float) -> str:
    return repr((text, list(grid.items()), scale))


@fxtr.workflow
async def inner(
    context,
    texts: Annotated[ArrayHandle[str], "[task: str]"],
    grid: Annotated[ArrayHandle[int], "[x: int, task: str, y: int]"],
    scale: ScalarHandle[float],
) -> Annotated[ArrayHandle[str], "[task: str, sample: int]"]:
    inputs = {"text": texts, "grid": grid, "scale": scale}
    return context.run_step("echo", echo, inputs, map_over=["task"], replicas={"sample": range(2)})


@fxtr.workflow
async def outer(context, texts, grid, scale):
    inputs = {"texts": texts.field("text"), "grid": grid, "scale": scale}
    return context.run_child_workflow("each", inner, inputs, map_over=["model"])


def test_inputs_are_what_the_step_was_given(tmp_path):
    records = [{"task": t, "model": m, "text": f"{t} {m} " * 20} for t in "ab" for m in "mn"]
    cells = [((t, x, y), ord(t) + 3 * x + y) for t in "ab" for x in range(2) for y in range(3)]
    inputs = {
        "texts": Array.infer_from_records(records, ["task", "model"]),
        "grid": Array.from_items(cells, ("[task: str, x: int, y: int]", int)),
        "scale": 0.5,
    }
    job = fxtr.run(outer, inputs, anchor=tmp_path)
    assert len(job.result) == 8
    for key, seen in job.result.items():
        found = received(job, "echo", key)
        assert (
            repr((found["text"].item(), list(found["grid"].items()), found["scale"].item())) == seen
        )


@fxtr.step
def length(text: str) -> int:
    return len(text)


@fxtr.workflow
async def choose(
    context, side: ScalarHandle[str], left: ScalarHandle[str], right: ScalarHandle[str]
) -> ScalarHandle[int]:
    wanted = (await side.observe()).item()
    return context.run_step("length", length, {"text": left if wanted == "left" else right})


@fxtr.workflow
async def both(context, side, left, right):
    inputs = {"side": side, "left": left, "right": right}
    return context.run_child_workflow("choose", choose, inputs, map_over=["side"])


def test_a_run_that_is_wired_differently_never_gets_the_wrong_input(tmp_path):
    sides = Array.from_items([(("left",), "left"), (("right",), "right")], ("[side: str]", str))
    texts = {"left": "L" * 100, "right": "R" * 200}
    job = fxtr.run(both, {"side": sides, **texts}, anchor=tmp_path)
    for side, text in texts.items():
        assert received(job, "length", (side,))["text"].item() == text


@fxtr.step
def count(numbers: Annotated[Array[int], "[i: int]"]) -> int:
    return len(numbers)


@fxtr.workflow
async def counts(context, numbers):
    return context.run_step("count", count, {"numbers": numbers}, map_over=["half"])


def test_a_large_slice_is_found(tmp_path):
    numbers = Array.from_items([((i, i % 2), i) for i in range(6000)], ("[i: int, half: int]", int))
    job = fxtr.run(counts, {"numbers": numbers}, anchor=tmp_path)
    assert list(received(job, "count", (1,))["numbers"].values()) == list(range(1, 6000, 2))
