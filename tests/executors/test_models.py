"""Rate limits and budgets hold for a job as a whole, wherever its calls run."""

import os
from itertools import pairwise

import pytest

import fxtr
from fxtr import llm
from fxtr.llm import limiter, options
from tests.executors.helpers import run, run_to_stop
from tests.llm.server import Error, Server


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


def test_a_scripted_model_answers_workers(remote):
    model = llm.fake(lambda messages: messages[-1].text * 2)
    answers = run(asking(model), 3, executor=remote).result.values()
    assert [answer.split()[0] for answer in answers] == ["00", "11", "22"]
