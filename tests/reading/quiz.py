"""A small evaluation for tests to read back."""

from typing import TypedDict

import fxtr


class Verdict(TypedDict):
    score: float
    reason: str


def strings(dim, *keys):
    return fxtr.Array.infer_from_items([((key,), key) for key in keys], [dim])


def cases(**questions):
    rows = [
        {"id": id, "question": text, "expected": text.upper()} for id, text in questions.items()
    ]
    return fxtr.Array.infer_from_records(rows, ["id"])


@fxtr.step
def answer(context: fxtr.StepContext, model: str, question: str) -> str:
    context.log(f"asked {question}")
    if question == "boom":
        raise RuntimeError("no answer")
    return question.upper() if model == "big" else question


@fxtr.step
def judge(answer: str, expected: str) -> Verdict:
    return {"score": float(answer == expected), "reason": f"{answer} against {expected}"}


@fxtr.workflow
async def quiz(context, models, cases):
    context.log("starting")
    grid = ["model", "id"]
    inputs = {"model": models, "question": cases.field("question")}
    answers = context.run_step("answer", answer, inputs, map_over=grid)
    inputs = {"answer": answers, "expected": cases.field("expected")}
    return context.run_step("verdict", judge, inputs, map_over=grid).field("score")


MODELS = strings("model", "big", "small")
