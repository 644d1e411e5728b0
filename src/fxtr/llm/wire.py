"""What passes between a conversation and a provider's API."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from fxtr.llm.allowances import Allowance
from fxtr.llm.json_schemas import Schema
from fxtr.llm.model import Model
from fxtr.llm.prices import Bill
from fxtr.llm.transcript import Message

if TYPE_CHECKING:
    from fxtr.llm.tools import Tool


BYTES_PER_TOKEN = 4  # roughly, for English


class Request(NamedTuple):
    model: Model
    messages: Sequence[Message]
    tools: Sequence["Tool"]
    schema: Schema | None


class Reply(NamedTuple):
    message: Message
    bill: Bill | None  # None if the server counts no tokens
    stated: Sequence[Allowance] = ()


def decode_json(data: bytes) -> Any:
    """Parse a reply, in which a cut-off token may have left broken Unicode."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        lenient = json.loads(data.decode(errors="replace"), strict=False)
        return json.loads(repair_text(json.dumps(lenient, ensure_ascii=False)))


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def repair_text(text: str) -> str:
    """Replace halves of surrogate pairs, which cannot be stored or sent."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def merged(ours: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """Our fields that are not None, overlaid with the user's. Objects in both are combined."""
    result = {name: value for name, value in ours.items() if value is not None}
    for name, value in extra.items():
        both_objects = isinstance(value, dict) and isinstance(result.get(name), dict)
        result[name] = {**result[name], **value} if both_objects else value
    return result
