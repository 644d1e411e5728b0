"""OpenAI's Chat Completions API, which most other servers speak too."""

from typing import Annotated, Any

import msgspec

from fxtr.llm.model import PROVIDERS, Model
from fxtr.llm.prices import Bill
from fxtr.llm.transcript import Message, ToolCall
from fxtr.llm.wire import Request, json_text, merged

PATH = "/chat/completions"
STOP_REASONS = {"content_filter": "refusal", "eos": "stop", "model_length": "length"}


def write(request: Request) -> dict[str, Any]:
    model = request.model
    # OpenAI's newer models refuse the old name, and some other servers ignore the new one.
    limit = "max_completion_tokens" if model.base_url == PROVIDERS["openai"].url else "max_tokens"
    body: dict[str, Any] = {
        "model": model.served_name,
        "messages": [_write_message(message, model) for message in request.messages],
        limit: model.max_tokens,
        "temperature": model.temperature,
        "top_p": model.top_p,
        "seed": model.seed,
        "stop": model.stop or None,
        "reasoning_effort": model.reasoning_effort,
    }
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": t.schema},
            }
            for t in request.tools
        ]
    if request.schema:
        named = {"name": "output", "strict": True, "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    return merged(body, model.extra)


def _write_message(message: Message, model: Model) -> object:
    if message.verbatim and message.model == model.name:
        return msgspec.Raw(message.verbatim)
    written: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        written["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        written["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.tool_calls
        ]
    return written


class _Function(msgspec.Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class _Call(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Part(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _InputDetails(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int | None = None
    prompt_tokens_details: _InputDetails | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]


class _Billed(msgspec.Struct):
    usage: _Usage
    service_tier: str | None = None


def read_message(body: Any) -> Message:
    """Raises ValueError if the body is not a reply."""
    completion = msgspec.convert(body, _Completion)
    choice = completion.choices[0]
    if choice.finish_reason == "error":
        raise ValueError("the reply broke off")
    said = choice.message
    calls = tuple(map(_read_call, said.tool_calls or ()))
    text = "".join(p.text for p in said.content) if isinstance(said.content, list) else said.content
    stop_reason = "refusal" if said.refusal else choice.finish_reason or "stop"
    return Message(
        "assistant",
        text or said.refusal or "",
        reasoning=said.reasoning_content or said.reasoning,
        tool_calls=calls,
        stop_reason=STOP_REASONS.get(stop_reason, stop_reason),
        verbatim=json_text(body["choices"][0]["message"]) if calls else None,
    )


def _read_call(call: _Call) -> ToolCall:
    given = call.function.arguments or "{}"
    arguments = given if isinstance(given, str) else json_text(given)
    return ToolCall(call.function.name, arguments, call.id or "")


def read_bill(body: Any) -> Bill:
    """Raises ValueError if the body counts no tokens."""
    billed = msgspec.convert(body, _Billed, strict=False)
    usage = billed.usage
    details = usage.prompt_tokens_details or _InputDetails()
    return Bill(
        input=usage.prompt_tokens,
        # Some servers count reasoning in the total alone.
        output=max(usage.completion_tokens, (usage.total_tokens or 0) - usage.prompt_tokens),
        cache_read=details.cached_tokens or 0,
        cache_write=details.cache_write_tokens or 0,
        service_tier=billed.service_tier,
    )
