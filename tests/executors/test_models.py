"""Rate limits and budgets hold for a job as a whole, wherever its calls run."""

import asyncio
import os
from itertools import pairwise

import pytest

import fxtr
from fxtr import llm
from fxtr.llm import limiter, options
from tests.executors.helpers import failures, run, run_to_stop, step_around
from tests.llm.server import Error, Say, Server


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(limiter, "_LIMITERS", {})
    monkeypatch.setenv(options.VARIABLE, "{}")
    with Server() as running:
        yield running


def asking(model, **step_options):
    @fxtr.step(version=1, **step_options)
    async def ask(n: int) -> str:
        return f"{(await llm.generate(model, str(n))).text} {os.getpid()}"

    return ask


def test_every_request_takes_its_turn_from_the_launcher(remote, server, monkeypatch):
    model = llm.Model("openai/small", base_url=server.url)
    llm.configure(model, requests_per_minute=3000)
    server.script(Error(429, headers={"Retry-After": "1"}))
    turns, outcomes = [], []
    send, refused = limiter.Pace.send, limiter.Pace.refused
    monkeypatch.setattr(limiter.Pace, "send", lambda p, now: (turns.append(now), send(p, now))[1])
    monkeypatch.setattr(
        limiter.Pace, "refused", lambda *given: (outcomes.append(given[1]), refused(*given))
    )
    job = run(asking(model), 20, executor=remote)
    assert job.usage[model.name].requests == 20 and len(turns) >= len(server.requests) == 21
    assert len(outcomes) == 1  # the launcher's own limiter heard of the refusal
    assert max(later - earlier for earlier, later in pairwise(turns)) >= 1


def test_prices_set_in_the_launcher_count_against_its_budget(remote, server):
    model = llm.Model("openai/small", base_url=server.url)
    llm.configure(model, price=llm.Price(input=10_000, output=0))
    job = run_to_stop(asking(model, max_concurrency=2), 50, executor=remote, max_cost=5)
    assert "budget" in job.reason and job.usage[model.name].cost == len(server.requests) <= 6


def priced(server, name, **settings):
    """A dollar a request."""
    model = llm.Model(f"openai/{name}", base_url=server.url)
    llm.configure(model, price=llm.Price(input=10_000, output=0), **settings)
    return model


@pytest.mark.parametrize("sibling", ["waits", "is put off", "is rejected"])
def test_a_request_in_flight_is_kept_whatever_befalls_its_sibling(executor, kind, sibling, server):
    slow, quick = priced(server, "slow"), priced(server, "quick")
    if sibling == "waits":
        llm.configure(quick, requests_per_minute=1)
    arrived = []

    def policy(body):
        arrived.append(body["model"])
        if body["model"] == "slow":
            return Say("kept", seconds=1.5)
        return Error(400) if sibling == "is rejected" else Say(seconds=0.5)

    async def twice():
        for _ in range(2):
            await llm.generate(quick, "Hi")

    async def both(context, n):
        others = [llm.generate(quick, "Hi") for _ in range(2)] if sibling == "waits" else [twice()]
        return len(await asyncio.gather(llm.generate(slow, "Hi"), *others))

    server.policy = policy
    job = run_to_stop(step_around(kind, both), 1, executor=executor, max_cost=1)
    assert sorted(arrived) == ["quick", "slow"] and job.usage[slow.name].cost == 1
    assert failures(job) == ({0: "ModelError"} if sibling == "is rejected" else {})
    attached = job.call("node", (0,)).notes.attachments
    assert "kept" in [job.load(fxtr.EntityID(raw), llm.Transcript).text for raw in attached]


def test_a_step_that_fails_keeps_the_usage_of_its_requests_in_flight(executor, server):
    model = priced(server, "small")
    server.policy = lambda body: Say(seconds=0.5 * (body["messages"][0]["content"] == "slow"))

    async def parse(prompt):
        return int((await llm.generate(model, prompt)).text)

    async def both(context, n):
        return sum(await asyncio.gather(parse("slow"), parse("quick")))

    job = run_to_stop(step_around("async def", both), 1, executor=executor)
    assert failures(job) == {0: "ValueError"} and job.usage[model.name].cost == 2


@pytest.mark.parametrize("impatient", ["request", "step"])
def test_requests_that_get_no_reply_count_towards_the_budget(executor, impatient, server):
    model = priced(server, "small", timeout=0.2 if impatient == "request" else None)
    server.policy = lambda body: Say(seconds=30)

    async def ask(context, n):
        return len((await llm.generate(model, "word " * 70)).text)  # about 100 tokens

    limits = {"timeout": 1, "retries": 2} if impatient == "step" else {}
    step = step_around("async def", ask, max_concurrency=1, **limits)
    job = run_to_stop(step, 4, executor=executor, max_cost=1.5)
    assert "may have been billed" in job.reason and not job.usage
    assert len(server.requests) == 2


def test_a_scripted_model_answers_workers(remote):
    model = llm.fake(lambda messages: messages[-1].text * 2)
    answers = run(asking(model), 3, executor=remote).result.values()
    assert [answer.split()[0] for answer in answers] == ["00", "11", "22"]
