"""Anthropic's Messages API."""

from itertools import groupby
from typing import Any

import msgspec

from fxtr.llm.libraries import library
from fxtr.llm.model import Model
from fxtr.llm.prices import Bill
from fxtr.llm.transcript import Message, ToolCall
from fxtr.llm.wire import Request, json_text, merged

PATH = "/v1/messages"
STOP_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


def write(request: Request) -> dict[str, Any]:
    model = request.model
    system = [message.text for message in request.messages if message.role == "system"]
    turns = (message for message in request.messages if message.role != "system")
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
        for tool in request.tools
    ]
    output: dict[str, Any] = {"effort": model.reasoning_effort} if model.reasoning_effort else {}
    if request.schema:
        schema = library("anthropic").transform_schema(request.schema)
        output["format"] = {"type": "json_schema", "schema": schema}
    # The results of one turn's tool calls must arrive in one user message.
    by_role = groupby(turns, lambda m: "assistant" if m.role == "assistant" else "user")
    contents = [(role, [b for m in group for b in _blocks(m, model)]) for role, group in by_role]
    body = {
        "model": model.served_name,
        "system": "\n\n".join(system) or None,
        "messages": [{"role": role, "content": blocks} for role, blocks in contents if blocks],
        "max_tokens": model.max_tokens,
        "temperature": model.temperature,
        "top_p": model.top_p,
        "seed": model.seed,
        "stop_sequences": model.stop or None,
        "tools": tools or None,
        "output_config": output or None,
    }
    return merged(body, model.extra)


def _blocks(message: Message, model: Model) -> list[Any]:
    if message.verbatim and message.model == model.name:
        return msgspec.json.decode(message.verbatim, type=list)
    if message.role == "tool":
        result = {"content": message.text, "is_error": message.is_error}
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, **result}]
    blocks: list[Any] = [{"type": "text", "text": message.text}] if message.text else []
    return blocks + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": _input_of(call)}
        for call in message.tool_calls
    ]


def _input_of(call: ToolCall) -> dict[str, Any]:
    try:
        return msgspec.json.decode(call.arguments, type=dict)
    except msgspec.DecodeError:  # Another provider's model wrote it, and was told so.
        return {}


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = {}


class _CacheCreation(msgspec.Struct):
    ephemeral_1h_input_tokens: int = 0


class _Usage(msgspec.Struct):
    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: _CacheCreation | None = None


class _Message(msgspec.Struct):
    content: list[_Block]
    stop_reason: str | None = None


class _Billed(msgspec.Struct):
    usage: _Usage


def read_message(body: Any) -> Message:
    """Raises ValueError if the body is not a reply."""
    said = msgspec.convert(body, _Message)
    blocks, stop_reason = said.content, said.stop_reason or "stop"
    is_plain = all(block.type in ("text", "tool_use") for block in blocks)
    return Message(
        "assistant",
        "".join(block.text for block in blocks),
        reasoning="\n\n".join(block.thinking for block in blocks if block.thinking) or None,
        tool_calls=tuple(
            ToolCall(b.name, json_text(b.input), b.id) for b in blocks if b.type == "tool_use"
        ),
        stop_reason=STOP_REASONS.get(stop_reason, stop_reason),
        verbatim=None if is_plain else json_text(body["content"]),
    )


def read_bill(body: Any) -> Bill:
    """Raises ValueError if the body counts no tokens."""
    usage = msgspec.convert(body, _Billed, strict=False).usage
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return Bill(
        input=usage.input_tokens + read + written,
        output=usage.output_tokens,
        cache_read=read,
        cache_write=written,
        cache_write_1h=(usage.cache_creation or _CacheCreation()).ephemeral_1h_input_tokens,
    )
