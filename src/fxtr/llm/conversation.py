"""`generate`: a prompt, the model's replies and its tool calls, to a transcript."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fxtr.core.secrets import HIDDEN, may_be_credential, redact
from fxtr.entity_defns.codec import encode_entity
from fxtr.experiment.steps import check_count, current_context
from fxtr.llm.errors import OutputError
from fxtr.llm.exchange import Exchange
from fxtr.llm.model import Model
from fxtr.llm.output import Output, output_of
from fxtr.llm.tools import Tool, answer, tools_of
from fxtr.llm.transcript import Message, Transcript, total_usage
from fxtr.llm.wire import Request

Turn = str | Message | Mapping[str, Any] | Transcript
SHORTEST_REAL_KEY = 16  # Local servers take keys such as "ollama", which are also just words.


async def generate(
    model: Model | str,
    prompt: Turn | Sequence[Turn],
    *,
    system: str | None = None,
    tools: Iterable[Callable[..., Any]] = (),
    output: type | None = None,
    max_turns: int = 10,
) -> Transcript:
    """Ask a model. In a step, the transcript and its usage are recorded on the running call.

    prompt: text, or a list of turns: the user's text, a Message, a {"role", "content"} dict, or an
        earlier transcript to continue.
    system: the system prompt, replacing any that `prompt` has.
    tools: annotated functions for the model to call, over at most `max_turns` replies.
    output: a TypedDict that the last reply must match, read as `transcript.output`.

    A truncated or refused reply is returned, and marked. Raises ModelError if there is no reply,
    or FatalModelError if the cause would fail every request.
    """
    if isinstance(model, str):
        model = Model(model)
    if not isinstance(model, Model):
        raise TypeError(
            f"generate() takes a Model or its name; got {type(model).__name__}. "
            "Annotate the step's parameter as llm.Model, so that it is loaded."
        )
    check_count("max_turns", max_turns)
    messages = _opening(prompt, system)
    wanted = None if output is None else output_of(output)
    available = tools_of(tools)
    context, opening_length = current_context(), len(messages)
    if context:  # What cannot be stored is found out before it is paid for.
        encode_entity(_transcript(model, messages, "error", None))
    try:
        stop_reason = await _converse(model, messages, available, wanted, max_turns)
    except BaseException as error:
        # A call that was put off before its first reply has nothing to show.
        if context and (isinstance(error, Exception) or len(messages) > opening_length):
            context.attach(_transcript(model, messages, "error", None))
        raise
    transcript = _transcript(model, messages, stop_reason, wanted)
    if context:
        context.attach(transcript)
        if stop_reason != "stop":
            context.log(f"{model.name}: the reply ended by {stop_reason}")
    return transcript


async def _converse(
    model: Model,
    messages: list[Message],
    tools: Mapping[str, Tool],
    output: Output | None,
    max_turns: int,
) -> str:
    """Add to the messages until the model is done. Returns the stop reason."""
    request = Request(model, messages, list(tools.values()), output.schema if output else None)
    for turn in range(1, max_turns + 1):
        await Exchange(request).add_reply(messages)
        reply = messages[-1]
        if not reply.tool_calls or reply.stop_reason not in ("stop", "tool_calls"):
            return reply.stop_reason or "stop"
        if turn < max_turns:
            for call in reply.tool_calls:
                messages.append(await answer(call, tools))
    return "tool_limit"


def _opening(prompt: Turn | Sequence[Turn], system: str | None) -> list[Message]:
    turns = prompt if isinstance(prompt, Sequence) and not isinstance(prompt, str) else [prompt]
    messages = [message for turn in turns for message in _messages_of(turn)]
    if all(message.role == "system" for message in messages):
        raise ValueError("The prompt is empty: give at least one turn besides the system prompt.")
    if system is not None:
        messages = [message for message in messages if message.role != "system"]
        if system:
            messages[:0] = _messages_of({"role": "system", "content": system})
    return messages


def _messages_of(turn: object) -> list[Message]:
    match turn:
        case str():
            return [Message("user", turn)]
        case Message():
            return [turn]
        case Transcript(messages=messages):
            # Providers reject a conversation that goes on past a tool call with no result.
            not_run = [
                Message("tool", "The tool was not run.", tool_call_id=call.id, is_error=True)
                for call in messages[-1].tool_calls
            ]
            return [*messages, *not_run]
        case {"role": "system" | "user" | "assistant" as role, "content": str(text), **rest}:
            if not rest:
                return [Message(role, text)]
    raise TypeError(
        'A turn is text, a Message, a Transcript or {"role": "system" | "user" | "assistant", '
        f'"content": text}}; got {turn!r:.200}.'
    )


def _transcript(
    model: Model, messages: Sequence[Message], stop_reason: str, output: Output | None
) -> Transcript:
    for key in _keys_in(messages, model):
        messages = [_without(key, message) for message in messages]
    text = messages[-1].text if messages[-1].role == "assistant" else ""
    output_json = output_error = None
    if output is not None:
        try:
            output_json = output.validate(text, stop_reason)
        except OutputError as error:
            output_error = str(error)
    return Transcript(
        model=model,
        messages=tuple(messages),
        text=text,
        stop_reason=stop_reason,
        **vars(total_usage([message.usage for message in messages if message.usage])),
        output_json=output_json,
        output_error=output_error,
    )


def _keys_in(messages: Sequence[Message], model: Model) -> list[str]:
    """The environment's credentials that appear, longest first.

    Text that only looks like a key stays, since hiding it would change a result.
    """
    text = "\n".join(part for message in messages for part in _texts(message))
    keys = [os.environ.get(model.key_variable or "", "").strip()]
    if redact(text) != text:  # It seldom does, and listing the environment is slow.
        values = ((name, value.strip()) for name, value in os.environ.items())
        keys += [value for name, value in values if may_be_credential(name, value)]
    found = (key for key in keys if len(key) >= SHORTEST_REAL_KEY and key in text)
    return sorted(found, key=len, reverse=True)


def _texts(message: Message) -> list[str]:
    parts = (message, *message.tool_calls)
    return [value for part in parts for value in vars(part).values() if isinstance(value, str)]


def _without(key: str, part: Any) -> Any:
    """A message or tool call with the key hidden: a tool that lists the environment shows it."""
    changes: dict[str, Any] = {
        name: value.replace(key, HIDDEN)
        for name, value in vars(part).items()
        if isinstance(value, str) and key in value
    }
    if calls := getattr(part, "tool_calls", ()):
        changes["tool_calls"] = tuple(_without(key, call) for call in calls)
    return replace(part, **changes) if changes else part
