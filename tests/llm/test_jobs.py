"""Model calls as steps of real jobs."""

import asyncio
import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

import fxtr
from fxtr import llm
from tests.llm.server import Error, Say

EXAMPLE = Path(__file__).parents[2] / "examples" / "evaluation"
DOLLAR_A_REQUEST = llm.Price(input=10_000, output=0)


@fxtr.step
async def ask(model: llm.Model, question: str) -> int:
    reply = await llm.generate(model, question)
    if reply.text == "nonsense":
        raise ValueError("That is no answer.")
    return len(reply.text)


@fxtr.step
def ask_in_a_thread(model: llm.Model, question: str) -> llm.Transcript:
    return asyncio.run(llm.generate(model, question))


@fxtr.workflow
async def survey(context, models, questions, threaded: bool):
    inputs = {"model": models, "question": questions}
    step = ask_in_a_thread if threaded else ask
    return context.run_step("ask", step, inputs, map_over=["model", "i"])


@pytest.fixture
def run(tmp_path):
    def run(*models, count=1, threaded=False, **options):
        rows = [(i, f"Question {i}") for i in range(count)]
        questions = fxtr.Array.from_items(rows, ("[i: int]", str))
        inputs = {"models": llm.models(*models), "questions": questions, "threaded": threaded}
        return fxtr.run(survey, inputs, anchor=tmp_path, **options)

    return run


def stopped(run, *models, **options):
    with pytest.raises(fxtr.JobNotFinishedError) as caught:
        run(*models, **options)
    return caught.value.job


def transcripts(job, model):
    attached = job.call("ask", (model.name, 0)).notes.attachments
    return [job.load(fxtr.EntityID(raw), llm.Transcript) for raw in attached]


@pytest.mark.parametrize("threaded", [False, True])
def test_a_call_records_its_exchange_retries_and_usage(run, server, model, threaded):
    llm.configure(model, price=DOLLAR_A_REQUEST)
    server.script(Error(529), Say("Bern"))
    job = run(model, threaded=threaded)
    assert [transcript.text for transcript in transcripts(job, model)] == ["Bern"]
    assert "retry 1" in job.call("ask", (model.name, 0)).notes.logs[0]
    usage = job.usage[model.name]
    assert (usage.input_tokens, usage.output_tokens, usage.cost) == (100, 10, 1)


def test_a_failed_call_keeps_what_it_paid_for(run, server, model):
    server.script(Say("nonsense"))
    job = stopped(run, model)
    assert transcripts(job, model)[0].text == "nonsense"
    assert job.usage[model.name].input_tokens == 100


def test_a_rejected_request_keeps_its_prompt(run, server, model):
    server.script(Error(400))
    [transcript] = transcripts(stopped(run, model), model)
    assert (transcript.stop_reason, transcript.messages[0].text) == ("error", "Question 0")


def test_settings_change_the_call_and_options_do_not(run, server, model):
    run(model, count=3)
    llm.configure(model, price=DOLLAR_A_REQUEST, requests_per_minute=6000, retries=1)
    run(model, count=3)
    assert len(server.requests) == 3
    run(dataclasses.replace(model, temperature=0.5), count=3)
    assert len(server.requests) == 6


@pytest.mark.parametrize("cap", [None, 3000])
def test_a_budget_stops_the_job_and_nothing_is_paid_twice(run, server, model, cap):
    llm.configure(model, price=DOLLAR_A_REQUEST, requests_per_minute=cap)
    job = stopped(run, model, count=10, max_cost=3, max_concurrency=1)
    assert "budget" in job.reason
    assert not job.status.failed
    assert len(server.requests) == 3
    run(model, count=10, max_cost=100)
    assert len(server.requests) == 10


def test_a_budget_with_an_unknown_price_spends_nothing(run, server, model):
    assert "price of " + model.name in stopped(run, model, max_cost=5).reason
    assert not server.requests


def test_a_price_for_one_server_is_not_used_for_another(run, server, model):
    elsewhere = dataclasses.replace(model, base_url="http://localhost:8000/v1")
    llm.configure(elsewhere, price=llm.Price(input=0, output=0))
    assert "price of" in stopped(run, model, max_cost=5).reason
    llm.configure(model.name, price=DOLLAR_A_REQUEST)
    assert run(model, max_cost=5).usage[model.name].cost == 1
    assert llm.options.options_for(elsewhere).price.input == 0


def test_a_reply_survives_an_interruption_just_after_it(run, server, model, monkeypatch):
    async def interrupted(*arguments):
        raise asyncio.CancelledError

    monkeypatch.setattr(llm.shared_limiter.SharedLimiter, "report", interrupted)
    job = stopped(run, model)
    assert transcripts(job, model)[0].text == "ok"
    assert job.usage[model.name].input_tokens == 100


def test_a_bad_key_stops_the_job_and_is_not_stored(run, server, model, tmp_path, capfd):
    key = os.environ["LAB"] = "an-odd-key-0123456789"
    server.policy = lambda body: Error(401, f"Incorrect API key provided: {key}")
    job = stopped(run, dataclasses.replace(model, api_key_env="LAB"), count=500, max_concurrency=4)
    assert "key was rejected" in job.reason
    assert len(server.requests) <= 8
    assert key not in "".join(capfd.readouterr())
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files
    assert not any(key.encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize("threaded", [False, True])
def test_a_throttled_model_leaves_the_slots_to_others(run, server, threaded):
    throttled, free = (llm.Model(f"openai/{name}", server.url) for name in ("a", "b"))

    def policy(body):
        others = sum(request.body["model"] == "b" for request in server.requests)
        return Error(429) if body["model"] == "a" and others < 40 else Say()

    server.policy = policy
    assert len(run(throttled, free, count=40, threaded=threaded, max_concurrency=2).result) == 80
    assert len(server.requests) < 95


def test_a_fake_model_runs_in_a_job(run):
    job = run(llm.fake(lambda messages: messages[-1].text), count=2, max_cost=1)
    assert list(job.result.values()) == [10, 10]


def test_a_model_that_cannot_be_stored_is_not_paid_for(server, tmp_path):
    url = server.url

    @fxtr.step
    async def mistyped() -> str:
        return (await llm.generate(llm.Model("openai/small", url, max_tokens=1e3), "Hi")).text

    @fxtr.workflow
    async def once(context):
        return context.run_step("mistyped", mistyped, {})

    job = stopped(fxtr.run, once, anchor=tmp_path)
    assert "max_tokens" in job.failures()[0].failure.message
    assert not server.requests


def run_example(directory, url, questions, *names):
    done = subprocess.run(
        [sys.executable, directory / "evaluate.py", questions, *names],
        env={**os.environ, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return [line.split() for line in done.stdout.splitlines()]


@pytest.fixture
def example(tmp_path):
    (tmp_path / "evaluate.py").write_text((EXAMPLE / "evaluate.py").read_text())
    return tmp_path


def test_the_example_finds_the_better_prompt(server, example):
    def policy(body):
        system, user = (message["content"] for message in body["messages"])
        if "response_format" in body:
            return Say(f'{{"reason": "", "score": {int("correct" in user)}}}')
        return Say("correct" if "step by step" in system else "wrong")

    server.policy = policy
    arguments = (example, server.url, EXAMPLE / "questions.jsonl", "openai/a", "openai/b")
    lines = run_example(*arguments)
    header = next(line for line in lines if "mean" in line)
    rows = [dict(zip(header, line, strict=True)) for line in lines if line[:1] == ["openai/b"]]
    assert {row["prompt"]: float(row["mean"]) for row in rows} == {"direct": 0, "steps": 1}
    assert any("difference" in line for line in lines)
    assert run_example(*arguments) == lines
    assert len(server.requests) == 2 * 2 * 6 * 2 * 2


@pytest.mark.real_model
def test_the_example_runs_on_a_real_model(example):
    questions = example / "one.jsonl"
    questions.write_text((EXAMPLE / "questions.jsonl").read_text().splitlines()[0])
    lines = run_example(example, os.environ["FXTR_TEST_MODEL_URL"], questions, "openai/smol")
    assert sum("openai/smol" in line for line in lines) == 3
