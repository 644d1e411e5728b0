"""Against SmolLM2 under llama.cpp. Its wording varies, so these tests assert structure."""

import asyncio
import os
from typing import Literal, TypedDict

import pytest

from fxtr import llm

pytestmark = pytest.mark.real_model


def smol(provider="openai", **settings):
    url = os.environ["FXTR_TEST_MODEL_URL"]
    return llm.Model(f"{provider}/smol", url, temperature=0, **settings)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_conversation_of_two_turns(provider):
    model = smol(provider, max_tokens=8)
    first = asyncio.run(llm.generate(model, "Tell me a long story.", system="You tell stories."))
    second = asyncio.run(llm.generate(model, [first, "Go on."]))
    assert first.truncated
    assert first.text and second.text
    assert first.output_tokens == 8
    assert second.input_tokens > 2 * first.input_tokens


def test_structured_output():
    class Colour(TypedDict):
        colour: Literal["red", "green", "blue"]
        bright: bool

    reply = asyncio.run(llm.generate(smol(max_tokens=100), "The sky's colour?", output=Colour))
    assert list(reply.output) == ["colour", "bright"]


def test_a_judge_gives_a_score_or_says_why_not():
    grading = llm.judge(smol(max_tokens=200), "1 if the answer is 4, else 0.", answer="4")
    verdict = asyncio.run(grading)
    assert verdict["score"] in (0, 1) or "ended by length" in verdict["reason"]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_prompt_beyond_the_context_fails_alone(provider):
    with pytest.raises(llm.ModelError, match="context"):
        asyncio.run(llm.generate(smol(provider, max_tokens=1), "word " * 9000))
