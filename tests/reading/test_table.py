from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fxtr
from fxtr.entity_defns.schema import Dim
from fxtr.project.errors import ProjectClientError
from fxtr.project.key_sets import KeySet
from tests.reading.quiz import MODELS, answer, cases, quiz, strings


@fxtr.step
def echo(text: str) -> str:
    return text


def test_question_answer_verdict_and_score_share_a_row(run):
    table = run(quiz, {"models": MODELS, "cases": cases(a="x", b="y")}).table()
    assert len(table) == 4
    assert table["small", "b"] == {
        "answer": "y",
        "cases.expected": "Y",
        "cases.question": "y",
        "models": "small",
        "verdict.reason": "y against Y",
        "verdict.score": 0.0,
    }
    assert table == fxtr.Array.from_items(table.items(), table.type)


def test_named_nodes_and_the_result(run):
    job = run(quiz, {"models": MODELS, "cases": cases(a="x")})
    assert job.table(["answer", "result"])["big", "a"] == {"answer": "X", "result": 1.0}
    assert job.table("cases").type.names == ("id",)


def test_failed_calls_are_rows_of_nulls(run):
    job = run(quiz, {"models": MODELS, "cases": cases(a="x", b="boom")})
    assert job.state == "stopped"
    row = job.table()["big", "b"]
    assert (row["cases.question"], row["answer"], row["verdict.score"]) == ("boom", None, None)
    assert len(job.table(["verdict"])) == 4


def test_calls_that_never_started_are_rows_of_nulls(run):
    questions = cases(**{f"q{number}": "boom" for number in range(100)})
    job = run(quiz, {"models": MODELS, "cases": questions}, max_concurrency=1)
    assert job.node("answer").progress.failed < 100
    assert [row["answer"] for row in job.table().values()] == [None] * 200


def test_replicas_of_which_none_has_ended_keep_the_inputs_rows(run):
    @fxtr.workflow
    async def flow(context, texts):
        inputs = {"model": texts, "question": texts}
        inputs = {"text": context.run_step("answer", answer, inputs, map_over=["id"])}
        return context.run_step("e", echo, inputs, map_over=["id"], replicas={"take": range(3)})

    table = run(flow, {"texts": strings("id", "boom")}).table(["texts", "e"])
    assert list(table.values()) == [{"e": None, "texts": "boom"}]


def test_rows_that_a_filter_kept_from_a_step_stay(run):
    @fxtr.workflow
    async def flow(context, models, texts):
        inputs = {"model": models, "question": texts.filter(fxtr.value() != "b")}
        return context.run_step("answer", answer, inputs, map_over=["model", "id"])

    table = run(flow, {"models": MODELS, "texts": strings("id", "a", "b")}).table()
    assert [row["answer"] for row in table.values()] == ["A", None, "a", None]


def test_unrelated_dimensions_are_never_crossed(run):
    @fxtr.workflow
    async def flow(context, few, many, note):
        context.run_step("short", echo, {"text": few}, map_over=["x"])
        return context.run_step("long", echo, {"text": many}, map_over=["y"])

    job = run(flow, {"few": strings("x", "a"), "many": strings("y", "a", "b"), "note": "n"})
    assert job.table().to_records() == [{"y": k, "long": k, "many": k} for k in "ab"]
    assert job.table(["short", "note"]).to_records() == [{"x": "a", "note": "n", "short": "a"}]
    with pytest.raises(ProjectClientError, match="cannot share rows"):
        job.table(["short", "long"])


def test_steps_of_child_workflows_align_whatever_the_order_of_dimensions(run):
    @fxtr.workflow
    async def child(
        context,
        question: fxtr.ScalarHandle[str],
        models: Annotated[fxtr.ArrayHandle[str], "[model: str]"],
    ) -> Annotated[fxtr.ArrayHandle[str], "[model: str]"]:
        inputs = {"model": models, "question": question}
        return context.run_step("answer", answer, inputs, map_over=["model"])

    @fxtr.workflow
    async def flow(context, models, texts):
        inputs = {"question": texts, "models": models}
        answers = context.run_child_workflow("each", child, inputs, map_over=["id"])
        return context.run_step("echo", echo, {"text": answers}, map_over=["model", "id"])

    table = run(flow, {"models": MODELS, "texts": strings("id", "a", "boom", "c")}).table()
    assert len(table) == 6
    row = table[{"model": "big", "id": "c"}]
    assert row == {"each/answer": "C", "echo": "C", "models": "big", "texts": "c"}


def test_a_job_of_single_values_is_one_row(run):
    @fxtr.workflow
    async def flow(context, question, model):
        return context.run_step("answer", answer, {"question": question, "model": model})

    table = run(flow, {"question": "boom", "model": "big"}).table()
    assert table.item() == {"answer": None, "model": "big", "question": "boom"}


def test_an_empty_sweep_is_an_empty_table(run):
    assert len(run(quiz, {"models": MODELS.take([]), "cases": cases(a="x").take([])}).table()) == 0


A, B, C = Dim("a", int), Dim("b", str), Dim("c", int)
NUMBERS, TEXTS = st.integers(-2, 3), st.sampled_from(["", "a", "a\0", "é", "😀", "\uffff"])


def keys_of(keys, dims):
    return list(zip(*(keys.columns[dim].to_pylist() for dim in dims), strict=True))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(*[st.sets(st.tuples(NUMBERS, TEXTS))] * 2, st.sets(st.tuples(TEXTS, NUMBERS)))
def test_key_sets_agree_with_python_sets(left, more, right):
    ab, bc = KeySet.listed([A, B], sorted(left)), KeySet.listed([B, C], list(right))
    other = KeySet.listed([A, B], list(more))
    assert keys_of(ab.union(other), [A, B]) == sorted(left | more)
    joined = [(a, b, c) for a, b in left for same, c in right if same == b]
    assert sorted(keys_of(ab.join(bc), [A, B, C])) == sorted(joined)
    found = [list(more)[at] if at >= 0 else None for at in ab.positions_in(other)]
    assert found == [key if key in more else None for key in sorted(left)]
