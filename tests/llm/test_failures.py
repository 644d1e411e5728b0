import asyncio
import json
import socket
import time
from email.utils import formatdate

import pytest

from fxtr import llm
from fxtr.llm.failures import retry_after
from tests.llm.server import Drop, Error, Raw, Say, anthropic_body, openai_body


def ask(model):
    return asyncio.run(llm.generate(model, "Hi"))


@pytest.mark.parametrize(
    "mishap",
    [
        Error(429, fields={"code": "rate_limit_exceeded"}),
        Error(429, headers={"retry-after": "soon"}),
        Error(500),
        Error(529, "Overloaded", {"type": "overloaded_error"}),
        Error(408),
        Error(200, fields={"code": 502}),
        Raw(b"<html>Bad gateway</html>", 502),
        Raw(b'{"choices": [{"mess'),
        Raw(b"{}"),
        Drop(),
    ],
    ids=repr,
)
def test_a_passing_failure_is_retried(server, model, mishap):
    server.script(mishap, Say("fine"))
    assert ask(model).text == "fine"
    assert len(server.requests) == 2


SPEND_CAP = {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (Error(401, "Incorrect API key provided"), "(?s)key was rejected.*No key was sent"),
        (Error(403), "may not use"),
        (Error(404, "The model does not exist"), "unknown to the server.*does not exist"),
        (Error(400, "small is not a valid model ID"), "unknown to the server"),
        (Error(429, fields={"type": "insufficient_quota"}), "spent"),
        (Error(429, fields={"code": "project_spend_limit_exceeded"}), "spent"),
        (Error(429, fields=SPEND_CAP), "spent"),
        (Error(400, "Your credit balance is too low to access the API."), "spent"),
        (Error(400, "You have reached your specified API usage limits."), "spent"),
        (Error(402), "spent"),
        (Error(429, headers={"retry-after": "7200"}), "120 minutes"),
        (Error(307, headers={"location": "/elsewhere"}), "not the address"),
    ],
)
def test_a_hopeless_failure_stops_at_once_with_the_cause(server, model, error, cause):
    server.script(error)
    with pytest.raises(llm.FatalModelError, match=cause):
        ask(model)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "error",
    [
        Error(400, "The prompt is too long.", {"code": "context_length_exceeded"}),
        Error(413, "The prompt is too long."),
        Error(429, "Request too large for small on tokens per min. The prompt is too long."),
    ],
)
def test_a_bad_request_fails_alone(server, model, error):
    server.script(error)
    with pytest.raises(llm.ModelError, match="too long"):
        ask(model)
    assert ask(model).text == "ok"


def test_retries_are_bounded(server, model):
    llm.configure(model, retries=3)
    server.policy = lambda body: Error(503)
    with pytest.raises(llm.ModelError, match=r"overloaded.*4 attempts"):
        ask(model)
    assert len(server.requests) == 4


def test_a_request_that_may_have_been_billed_is_repeated_sparingly(server, model):
    llm.configure(model, timeout=0.1)
    server.policy = lambda body: Say(seconds=60)
    with pytest.raises(llm.ModelError, match=r"no reply came in 0.1 seconds \(3 attempts"):
        ask(model)


def test_so_is_one_that_a_gateway_gave_up_on(server, model, monkeypatch):
    monkeypatch.setattr(llm.clients, "WORKING_SECONDS", 0)
    server.script(Error(504), Drop(), Error(524))
    with pytest.raises(llm.ModelError, match="3 attempts"):
        ask(model)


def altered(model, **fields):
    write = openai_body if model.provider == "openai" else anthropic_body
    return Raw(json.dumps(write(Say("paid for"), "stop") | fields).encode())


@pytest.mark.parametrize(
    "usage",
    [[], {"input_tokens": None}, {"prompt_tokens": 1, "prompt_tokens_details": "none"}],
)
def test_unreadable_counts_do_not_lose_the_reply(server, model, usage):
    server.script(altered(model, usage=usage))
    reply = ask(model)
    assert (reply.text, reply.cost) == ("paid for", None)


def test_an_unreadable_reply_that_was_billed_is_counted(server, model):
    llm.configure(model, price=llm.Price(input=10_000, output=0))
    server.script(altered(model, choices=[], content=None))
    reply = ask(model)
    assert (reply.text, reply.input_tokens, reply.cost) == ("ok", 200, 2)


def test_a_server_that_is_not_running_stops_the_job():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        with pytest.raises(llm.FatalModelError, match=r"cannot be reached.*3 attempts"):
            ask(llm.Model("openai/small", url))


def test_retry_after_holds_back_other_requests_too(server, model):
    server.script(Error(429, headers={"retry-after-ms": "400"}))

    async def two():
        first = asyncio.create_task(llm.generate(model, "first"))
        while not llm.limiter.limiter_for(model, llm.options.Options()).limited:
            await asyncio.sleep(0.005)
        await asyncio.gather(first, llm.generate(model, "second"))

    asyncio.run(two())
    refused, *later = server.requests
    assert len(later) == 2
    assert all(request.time >= refused.time + 0.4 for request in later)


def test_retry_after_has_three_forms():
    assert retry_after({"retry-after": "2"}) == 2
    assert retry_after({"retry-after": "2", "retry-after-ms": "1500"}) == 1.5
    assert 50 < retry_after({"retry-after": formatdate(time.time() + 60, usegmt=True)}) <= 60
    assert retry_after({"retry-after": "-5"}) == 0
    assert retry_after({"retry-after": "nan"}) is retry_after({}) is None
