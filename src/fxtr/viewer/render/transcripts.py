"""Transcripts, ours and those of the `behaviors` package, in one form for reading."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from fxtr.core.wording import dollars

Data = dict[str, Any]

_BEHAVIORS = "org.transluce.behaviors."


class Part(NamedTuple):
    kind: Literal["text", "reasoning", "call", "result"]
    text: str
    tool: str = ""


@dataclass
class Turn:
    role: str
    parts: list[Part]
    note: str = ""
    is_error: bool = False


@dataclass
class Conversation:
    turns: list[Turn]
    facts: list[str] = field(default_factory=list)
    warning: str | None = None  # why it did not end as usual

    @property
    def last_reply(self) -> str:
        replies = (turn for turn in reversed(self.turns) if turn.role == "assistant")
        parts = (part for turn in replies for part in turn.parts if part.kind == "text")
        return next((part.text for part in parts), "")


def conversation_of(data: Data) -> Conversation | None:
    """None unless the data is a transcript in a form that we know."""
    read = _READERS.get(str(data.get("$type")))
    with suppress(LookupError, TypeError, AttributeError, ValueError):
        return read(data) if read else None
    return None


def _ours(data: Data) -> Conversation:
    facts = [
        data["model"]["name"],
        f"{data['input_tokens']:,} tokens in, {data['output_tokens']:,} out",
    ]
    facts += [dollars(data["cost"])] if data["cost"] else []
    ending = None if data["stop_reason"] == "stop" else f"Ended by {data['stop_reason']}."
    warning = " ".join(filter(None, [ending, data["output_error"]])) or None
    tools = {call["id"]: call["name"] for each in data["messages"] for call in each["tool_calls"]}
    return Conversation([_our_turn(each, tools) for each in data["messages"]], facts, warning)


def _our_turn(message: Data, tools: dict[str, str]) -> Turn:
    is_result = message["role"] == "tool"
    parts = [
        Part("reasoning", message["reasoning"]),
        Part("result" if is_result else "text", message["text"]),
    ]
    parts = [part for part in parts if part.text]
    parts += [Part("call", call["arguments"], call["name"]) for call in message["tool_calls"]]
    note = tools.get(message["tool_call_id"], "") if is_result else ""
    return Turn(message["role"], parts, note, message["is_error"])


def _their_turns(messages: list[Data]) -> list[Turn]:
    blocks = (block for message in messages for block in message["content"])
    tools = {block["id"]: block["name"] for block in blocks if block["type"] == "tool_use"}
    return [
        Turn(
            message["role"],
            [_their_part(block, message["role"]) for block in message["content"]],
            tools.get(message.get("tool_call_id"), ""),
            bool(message.get("is_error")),
        )
        for message in messages
    ]


def _their_part(block: Data, role: str) -> Part:
    match block["type"]:
        case "tool_use":
            return Part("call", json.dumps(block["input"], ensure_ascii=False), block["name"])
        case "redacted_reasoning":
            return Part("reasoning", "(Redacted by the provider.)")
        case "reasoning" | "summarized_reasoning":
            return Part("reasoning", block["text"])
    return Part("result" if role == "tool" else "text", block["text"])


def _their_transcript(data: Data) -> Conversation:
    facts = [text for text in (data["name"], data["description"]) if text]
    return Conversation(_their_turns(data["messages"]), facts)


def _their_rollout(data: Data) -> Conversation:
    def messages() -> Iterator[Data]:
        if "message" in (data["initialization"] or {}):
            yield data["initialization"]["message"]
        for pair in zip_longest(data["context_turns"], data["model_turns"]):
            yield from (message for turn in pair if turn for message in turn["messages"])

    status, warning = data["status"], None
    if "failure" in status:
        warning = f"Failed ({status['failure']['category']}): {status['failure']['description']}"
    elif "max_turns" in status:
        warning = f"Cut off at the limit of {status['max_turns']} turns."
    return Conversation(_their_turns(list(messages())), warning=warning)


_READERS: dict[str, Callable[[Data], Conversation]] = {
    "fxtr.llm.Transcript": _ours,
    f"{_BEHAVIORS}Transcript.v1": _their_transcript,
    f"{_BEHAVIORS}ChatRollout.v2": _their_rollout,
}
