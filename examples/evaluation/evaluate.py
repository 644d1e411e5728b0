"""Does asking for the working help? Usage: python evaluate.py QUESTIONS MODEL..."""

import sys

import fxtr
from fxtr import llm, stats

PROMPTS = {"direct": "Give only the final answer.", "steps": "Work step by step, then answer."}
RUBRIC = "Score 1 if the answer reaches the same final result as the reference, and 0 otherwise."


@fxtr.step
async def solve(model: llm.Model, prompt: str, question: str) -> str:
    return (await llm.generate(model, question, system=prompt)).text


@fxtr.step
async def grade(judge: llm.Model, answer: str, reference: str) -> llm.Verdict:
    return await llm.judge(judge, RUBRIC, reference=reference, answer=answer)


@fxtr.workflow
async def evaluate(context, models, prompts, cases, judge):
    dims, samples = ["model", "prompt", "row"], {"sample": range(2)}
    inputs = {"model": models, "prompt": prompts, "question": cases.field("question")}
    answers = context.run_step("solve", solve, inputs, map_over=dims, replicas=samples)
    inputs = {"judge": judge, "answer": answers, "reference": cases.field("answer")}
    return context.run_step("grade", grade, inputs, map_over=[*dims, "sample"]).field("score")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    file, *names = sys.argv[1:]
    prompts = fxtr.Array.from_items(PROMPTS.items(), ("[prompt: str]", str))
    inputs = {"cases": fxtr.read(file), "models": llm.models(*names), "prompts": prompts}
    scores = fxtr.run(evaluate, {**inputs, "judge": llm.Model(names[0])}).result
    print(stats.mean(scores, by=["model", "prompt"], cluster="row"))
    print(stats.difference(scores, "prompt", baseline="direct", by="model", cluster="row"))
