"""A scripted model, for tests."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from fxtr.experiment.code import identify
from fxtr.llm.errors import FatalModelError
from fxtr.llm.model import FAKE, Model
from fxtr.llm.prices import Bill
from fxtr.llm.transcript import Message, ToolCall
from fxtr.llm.wire import BYTES_PER_TOKEN, Reply, Request, json_text

Scripted = str | Mapping[str, Any] | ToolCall | Message
Script = Callable[[Sequence[Message]], Any]

_FUNCTIONS: dict[tuple[str, str], Script] = {}


def fake(*script: Scripted | Script, name: str = "model") -> Model:
    """A free model called "fake/NAME", whose script is part of its identity.

    Give the replies for each conversation in order (the last repeats), or one function from the
    messages so far to a reply. A reply is text, a dict (sent as JSON), a ToolCall or a Message.
    """
    if len(script) == 1 and callable(function := script[0]):
        digest = identify(function).digest
        _FUNCTIONS[name, digest] = function
        return Model(f"{FAKE}/{name}", extra={"function": digest})
    if not script:
        raise TypeError('fake() needs a reply or a function, as in fake("42").')
    replies = json_text([_as_message(reply) for reply in script])
    return Model(f"{FAKE}/{name}", extra={"replies": replies})


def has_script(model: Model) -> bool:
    """False in a worker, for a function that only the launcher was given."""
    return "replies" in model.extra or _key(model) in _FUNCTIONS


def _key(model: Model) -> tuple[str, str]:
    return model.served_name, str(model.extra.get("function"))


async def reply(request: Request) -> Reply:
    model, messages = request.model, tuple(request.messages)
    turn = sum(message.role == "assistant" for message in messages)
    if "replies" in model.extra:
        replies = msgspec.json.decode(str(model.extra["replies"]), type=list[Message])
        message = replies[min(turn, len(replies) - 1)]
    elif function := _FUNCTIONS.get(_key(model)):
        result = function(messages)
        message = _as_message(await result if inspect.isawaitable(result) else result)
    else:
        raise FatalModelError(
            f"{model.name} has no script in this process. "
            "Make it with llm.fake(...) at the top of the module that defines the step."
        )
    calls = tuple(
        replace(call, id=call.id or f"call_{turn}_{position}")
        for position, call in enumerate(message.tool_calls)
    )
    stop_reason = message.stop_reason or ("tool_calls" if calls else "stop")
    bill = Bill(sum(_tokens(earlier.text) for earlier in messages), _tokens(message.text))
    return Reply(replace(message, tool_calls=calls, stop_reason=stop_reason), bill)


def _as_message(reply: object) -> Message:
    match reply:
        case str():
            return Message("assistant", reply)
        case Mapping():
            return Message("assistant", json_text(dict(reply)))
        case ToolCall():
            return Message("assistant", tool_calls=(reply,))
        case Message(role="assistant"):
            return reply
    raise TypeError(
        f"A fake's reply is text, a dict, a ToolCall or an assistant's Message; got {reply!r:.200}."
    )


def _tokens(text: str) -> int:
    return 1 + len(text) // BYTES_PER_TOKEN
