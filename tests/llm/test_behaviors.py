"""The package `behaviors` works on top of fxtr. It is imported late, as it may be absent."""

import asyncio

import pytest

import fxtr
from fxtr.project.running import open_local_client
from tests.llm.server import Say

pytestmark = pytest.mark.newer_python


def test_its_types_store_and_load(tmp_path):
    from behaviors import types

    reply = types.AssistantMessage(
        (
            types.ContentReasoning("Hmm."),
            types.ContentText("Plain."),
            types.CacheableContentText("A subclass, in the same union."),
            types.ContentToolUse("c0", "add", {"a": 1, "b": [1.0, True, None]}, None),
        )
    )
    result = types.ToolMessage((types.ContentText("2"),), "c0", is_error=None)
    transcript = types.Transcript("one", None, (reply, result), {"seed": 1})
    inner = types.TranscriptGroup("inner", None, (transcript,), ())
    run = types.AgentRun("run", None, (), (types.TranscriptGroup("outer", None, (), (inner,)),))
    failure = types.RolloutFailed(types.ModelCallFailure("context_length", "Too long.", 400))

    async def round_trip(entity):
        async with open_local_client(tmp_path) as client:
            return await client.load(await client.store(entity))

    for entity in (run, types.ChatRollout((), (), failure, None)):
        assert repr(asyncio.run(round_trip(entity))) == repr(entity)


def test_a_rollout_runs_as_a_step(server, tmp_path):
    from behaviors import types
    from behaviors.implementations import context_policies as policies
    from behaviors.implementations.models import chat_session_model_from_api
    from behaviors.implementations.models.openai_compatible import OpenAICompatibleAPI
    from behaviors.rollouts.chat import ChatRolloutTranscriptProjection, run_chat_rollout
    from openai import AsyncOpenAI

    @fxtr.step
    async def converse(url: str) -> types.ChatRollout:
        turns = tuple(types.UserMessage((types.ContentText(text),)) for text in ("Hi", "Bye"))
        system = types.SetSystemMessage(types.SystemMessage((types.ContentText("Be kind."),)))
        policy = policies.context_policy_from_user_simulator(
            policies.ScriptedUserSimulator(turns), initialization=system
        )
        async with AsyncOpenAI(base_url=url, api_key="none") as client:
            api = OpenAICompatibleAPI("small", client=client)
            model = chat_session_model_from_api(api, types.SamplingParams())
            return await run_chat_rollout(model, policy)

    @fxtr.step
    async def texts(rollout: types.ChatRollout) -> list[str]:
        response = types.find_metadata(rollout.model_turns[0].metadata, types.ModelResponse)
        assert response.usage.input_tokens == 100
        transcript = await ChatRolloutTranscriptProjection().to_transcript(rollout)
        return [message.content[0].text for message in transcript.messages]

    @fxtr.workflow
    async def study(context, url):
        rollout = context.run_step("converse", converse, {"url": url})
        return context.run_step("texts", texts, {"rollout": rollout})

    server.script(Say("Hello"), Say("Farewell"))
    for _ in range(2):
        job = fxtr.run(study, {"url": server.url}, anchor=tmp_path)
        assert list(job.result.item()) == ["Be kind.", "Hi", "Hello", "Bye", "Farewell"]
    assert len(server.requests) == 2
