import asyncio
import dataclasses
import json
from typing import Literal, TypedDict

import pytest

from fxtr import llm
from fxtr.entity_defns.codec import decode_entity, encode_entity
from tests.llm.server import Error, Raw, Say, anthropic_body, openai_body


def generate(*arguments, **options):
    transcript = asyncio.run(llm.generate(*arguments, **options))
    assert decode_entity(encode_entity(transcript)) == transcript
    return transcript


def test_a_reply_has_its_text_reasoning_and_tokens(server, model):
    server.script(Say("Bern", reasoning="Not Zurich."))
    reply = generate(model, "Capital?", system="Be brief.")
    assert (reply.text, reply.reasoning, reply.stop_reason) == ("Bern", "Not Zurich.", "stop")
    assert (reply.input_tokens, reply.output_tokens, reply.cost) == (100, 10, None)
    assert str(reply) == "system: Be brief.\nuser: Capital?\nassistant: Bern"


def test_settings_reach_an_openai_server(server):
    settings = {"temperature": 0, "max_tokens": 5, "seed": 1, "reasoning_effort": "low"}
    model = llm.Model("openai/org/big", server.url, stop="END", extra={"top_k": 3}, **settings)
    generate(model, "Hi", system="S")
    assert server.requests[0].body == {
        "model": "org/big",
        "messages": [{"role": "system", "content": "S"}, {"role": "user", "content": "Hi"}],
        "stop": ["END"],
        "top_k": 3,
        **settings,
    }


def test_settings_reach_an_anthropic_server(server):
    extra = {"thinking": {"type": "adaptive"}}
    model = llm.Model("anthropic/big", server.url, stop="END", reasoning_effort="low", extra=extra)
    generate(model, "Hi", system="S")
    assert server.requests[0].body == {
        "model": "big",
        "system": "S",
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
        "max_tokens": 8192,
        "stop_sequences": ["END"],
        "output_config": {"effort": "low"},
        **extra,
    }


def test_a_transcript_continues(server, model):
    llm.configure(model, price=llm.Price(input=10, output=100))
    server.script(Say("4"), Say("Yes"))
    first = generate(model, [{"role": "user", "content": "2 + 2?"}], system="Old")
    second = generate(model, [first, "Sure?"], system="New")
    assert [m.text for m in second.messages] == ["New", "2 + 2?", "4", "Sure?", "Yes"]
    assert [m["role"] for m in server.requests[1].body["messages"]][-3:] == [
        "user",
        "assistant",
        "user",
    ]
    assert (first.cost, second.cost) == pytest.approx((0.002, 0.004))


def test_truncation_and_refusal_are_marked(server, model):
    server.script(Say("The answer i", stop="length"), Say("", stop="content_filter"))
    cut, refused = generate(model, "a"), generate(model, "b")
    assert (cut.truncated, cut.refused, cut.text) == (True, False, "The answer i")
    assert (refused.truncated, refused.refused) == (False, True)


def test_openai_has_two_more_ways_to_refuse(server):
    model = llm.Model("openai/small", server.url)
    body = {"choices": [{"message": {"content": None, "refusal": "No."}, "finish_reason": "stop"}]}
    server.script(Raw(json.dumps(body).encode()), Error(400, fields={"code": "content_filter"}))
    assert [(t.refused, t.text) for t in (generate(model, "a"), generate(model, "b"))] == [
        (True, "No."),
        (True, ""),
    ]


@pytest.mark.parametrize("broken", [rb"\ud83d", b"\xf0\x9f", rb"\ude00"])
def test_broken_unicode_does_not_lose_the_reply(server, model, broken):
    write = openai_body if model.provider == "openai" else anthropic_body
    server.script(Raw(json.dumps(write(Say("😀 @ é"), "stop")).encode().replace(b"@", broken)))
    assert generate(model, "Hi").text == "😀 \ufffd é"
    assert len(server.requests) == 1


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": -1, "completion_tokens": 10**30}])
def test_a_reply_without_sound_token_counts_has_an_unknown_cost(server, usage):
    model = llm.Model("openai/small", server.url)
    llm.configure(model, price=llm.Price(1, 1))
    server.script(Raw(json.dumps({**openai_body(Say(), "stop"), "usage": usage}).encode()))
    assert generate(model, "Hi").cost is None


@pytest.mark.parametrize("prompt", [None, 3, [], [{"role": "user", "content": [{"image": ""}]}]])
def test_a_bad_prompt_is_refused_before_any_request(server, model, prompt):
    with pytest.raises((TypeError, ValueError), match="turn"):
        generate(model, prompt)
    assert not server.requests


class Step(TypedDict):
    work: str
    done: bool


class Solution(TypedDict):
    steps: list[Step]
    answer: int
    mood: Literal["sure", "unsure"] | None


SOLUTION = {"steps": [{"work": "w", "done": True}], "answer": 10**30, "mood": None}


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```"])
def test_structured_output_is_validated(server, model, form):
    server.script(Say(form.format(json.dumps({**SOLUTION, "unasked": 1}))))
    assert generate(model, "Solve", output=Solution).output == SOLUTION


def test_the_schema_is_closed_and_keeps_the_written_order(server, model):
    generate(model, "Solve", output=Solution)
    body = server.requests[0].body
    holder = body.get("response_format", {}).get("json_schema") or body["output_config"]["format"]
    schema = holder["schema"]
    assert list(schema["properties"]) == schema["required"] == ["steps", "answer", "mood"]
    assert list(schema["$defs"]["Step"]["properties"]) == ["work", "done"]
    assert (
        schema["additionalProperties"] is schema["$defs"]["Step"]["additionalProperties"] is False
    )


@pytest.mark.parametrize(
    ("say", "cause"),
    [
        (Say(json.dumps({**SOLUTION, "answer": "ten"})), r"Expected `int`.*\$\.answer"),
        (Say("Ten."), "not a valid Solution"),
        (Say('{"steps": [', stop="length"), "max_tokens"),
    ],
)
def test_invalid_output_keeps_the_reply_and_names_the_cause(server, model, say, cause):
    server.script(say)
    reply = generate(model, "Solve", output=Solution)
    assert reply.text == say.text
    with pytest.raises(llm.OutputError, match=cause):
        _ = reply.output


def test_output_that_cannot_be_constrained_is_refused(model):
    class Loose(TypedDict):
        counts: dict[str, int]

    for output in (Loose, int):
        with pytest.raises(TypeError, match="TypedDict"):
            generate(model, "Hi", output=output)


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


async def look_up(city: str) -> str:
    if city != "Bern":
        raise llm.ToolError(f"No such city: {city}")
    return "Switzerland"


def test_tools_run_until_the_model_answers(server, model):
    calls = (("add", {"a": 2}), ("look_up", {"city": "Bern"}))
    server.script(Say("", calls, reasoning="Hmm."), Say("Done"))
    reply = generate(model, "Go", tools=[add, look_up])
    assert reply.text == "Done"
    results = [(m.tool_call_id, m.text) for m in reply.messages if m.role == "tool"]
    assert results == [("c0", "3"), ("c1", "Switzerland")]
    first, second = (request.body for request in server.requests)
    if model.provider == "openai":
        described = first["tools"][0]["function"]
        assert described["parameters"]["required"] == ["a"]
        assert second["messages"][1]["reasoning_content"] == "Hmm."
        assert second["messages"][2] == {"role": "tool", "content": "3", "tool_call_id": "c0"}
    else:
        described = first["tools"][0]
        assert second["messages"][1]["content"][0]["signature"] == "signed"
        assert [b["tool_use_id"] for b in second["messages"][2]["content"]] == ["c0", "c1"]
    assert (described["name"], described["description"]) == ("add", "Add two numbers.")


def test_the_model_is_told_of_its_mistakes(server, model):
    server.script(Say("", (("add", {"a": "x"}), ("sub", {}), ("look_up", {"city": "Oz"}))))
    reply = generate(model, "Go", tools=[add, look_up])
    errors = [message.text for message in reply.messages if message.is_error]
    for error, start in zip(errors, ["Invalid arg", "There is no tool", "No such"], strict=True):
        assert error.startswith(start)


def test_a_bug_in_a_tool_is_raised(server, model):
    def broken() -> float:
        return 1 / 0

    server.script(Say("", (("broken", {}),)))
    with pytest.raises(ZeroDivisionError):
        generate(model, "Go", tools=[broken])


def test_the_tool_loop_stops_at_its_limit_and_can_go_on_elsewhere(server, model):
    server.script(*[Say("", (("add", {"a": 1}),))] * 3)
    stopped = generate(model, "Go", tools=[add], max_turns=3)
    assert (stopped.stop_reason, len(server.requests)) == ("tool_limit", 3)
    other = {"openai": "anthropic", "anthropic": "openai"}[model.provider]
    continued = generate(llm.Model(f"{other}/small", server.url), [stopped, "Just answer."])
    assert [message.role for message in continued.messages[-3:]] == ["tool", "user", "assistant"]
    assert json.dumps(server.requests[-1].body).count('"c0"') == 6


def test_a_truncated_tool_call_is_not_run(server, model):
    server.script(Say("", (("add", {"a": 1}),), stop="length"))
    reply = generate(model, "Go", tools=[add])
    assert reply.truncated
    assert len(reply.messages) == 2


def test_an_unannotated_tool_is_refused(model):
    def vague(x):
        return x

    with pytest.raises(TypeError, match="vague needs a name and a type for x"):
        generate(model, "Go", tools=[vague])


def test_extra_fields_combine_with_ours(server):
    model = llm.Model("anthropic/small", server.url)
    model = dataclasses.replace(model, extra={"output_config": {"effort": "max"}})
    generate(model, "Solve", output=Solution)
    assert set(server.requests[0].body["output_config"]) == {"effort", "format"}
