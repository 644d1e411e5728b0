"""A small evaluation, and a nested workflow, with the features that the viewer shows."""

import zlib
from typing import Annotated

import fxtr
from fxtr import Array, ArrayHandle, ScalarHandle, llm, stats

MODELS = {"small": 45, "medium": 68, "large": 88}  # how often each is right, in percent
PROMPTS = {"direct": "Give only the final answer.", "steps": "Work step by step, then answer."}
POWER = 2


def multiply(a: int, b: int) -> int:
    """Multiply two whole numbers."""
    return a * b


def replies(messages, skill):
    system, question = messages[0].text, messages[1].text
    a, b = (int(word) for word in question.split() if word.isdigit())
    luck = zlib.crc32(f"{skill} {question} {system}".encode()) % 100
    answer = a * b + (luck >= skill + 9 * ("step" in system)) * 10
    if "step" not in system:
        return f"{answer}"
    if len(messages) == 2:
        call = llm.ToolCall("multiply", f'{{"a": {a}, "b": {b}}}')
        thought = f"There are {a} crates of {b}, so this is a product. I will use the tool."
        return llm.Message("assistant", reasoning=thought, tool_calls=(call,))
    return (
        f"Each of the {a} crates holds {b} jars, so multiply:\n\n"
        f"```python\ncrates, jars = {a}, {b}\nprint(crates * jars)\n```\n\n"
        f"The total is **{answer}**"
    )


def small(messages):
    return replies(messages, MODELS["small"])


def medium(messages):
    return replies(messages, MODELS["medium"])


def large(messages):
    return replies(messages, MODELS["large"])


@fxtr.step
async def solve(
    context: fxtr.StepContext, model: llm.Model, prompt: str, question: str
) -> fxtr.BoundID[llm.Transcript]:
    """Ask the model, which may use a calculator."""
    if question.endswith("!") and "large" in model.name:
        raise TimeoutError("The server did not answer within 60 s.")
    transcript = await llm.generate(model, question, system=prompt, tools=[multiply])
    context.record_usage(model.name, input_tokens=40, output_tokens=25, cost=0.002)
    context.log(f"{len(transcript.messages)} messages")
    return await context.store(transcript)


@fxtr.step
async def grade(
    context: fxtr.StepContext, answer: fxtr.BoundID[llm.Transcript], expected: str
) -> llm.Verdict:
    """Compare the last number in the reply with the reference."""
    given = int((await context.load(answer)).text.split()[-1].strip("*"))
    if given == int(expected):
        return {"score": 1.0, "reason": "It matches the reference."}
    return {"score": 0.0, "reason": f"It says {given}, but the reference is {expected}."}


@fxtr.workflow
async def evaluate(context, models, prompts, cases):
    """Does asking for the working help?"""
    dims = ["model", "prompt", "case"]
    inputs = {"model": models, "prompt": prompts, "question": cases.field("question")}
    answers = context.run_step("solve", solve, inputs, map_over=dims)
    inputs = {"answer": answers, "expected": cases.field("expected")}
    scores = context.run_step("grade", grade, inputs, map_over=dims).field("score")
    context.log("Graph built")
    return stats.mean(scores, by=["model", "prompt"])


def inputs(cases=40, *, broken=False, prompts=PROMPTS):
    records = []
    for number in range(cases):
        a, b = 3 + number, 12 + number * 7 % 31
        mark = "!" if broken and number % 3 == 0 else "?"
        records.append(
            {
                "case": f"q{number:02}",
                "question": f"A lorry has {a} crates of {b} jars. How many jars is that{mark}",
                "expected": "n/a" if broken and number % 10 == 1 else str(a * b),
            }
        )
    models = {each.__name__: llm.fake(each, name=each.__name__) for each in (small, medium, large)}
    return {
        "models": Array.from_entities(models),
        "prompts": Array.from_items(prompts.items(), ("[prompt: str]", str)),
        "cases": Array.infer_from_records(records, ["case"]),
    }


@fxtr.step
def square(number: int) -> int:
    """Square one number."""
    return number**POWER


@fxtr.step
def total(numbers: Annotated[Array[int], "[i: int]"]) -> int:
    """Add them up."""
    return sum(numbers.values())


@fxtr.workflow
async def sum_squares(
    context, numbers: Annotated[ArrayHandle[int], "[i: int]"]
) -> ScalarHandle[int]:
    """The sum of the squares of one group."""
    context.log("Squaring")
    squares = context.run_step("square", square, {"number": numbers}, map_over=["i"])
    return context.run_step("total", total, {"numbers": squares})


@fxtr.workflow
async def nested(context, numbers):
    return context.run_child_workflow("each", sum_squares, {"numbers": numbers}, map_over=["group"])


def nested_inputs():
    items = [((group, i), 10 * at + i) for at, group in enumerate("abc") for i in range(4)]
    return {"numbers": Array.from_items(items, ("[group: str, i: int]", int))}
