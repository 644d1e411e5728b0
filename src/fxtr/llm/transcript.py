"""Conversations, in one form for every provider."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import msgspec

from fxtr.entity_defns.dataclass_entity import DataclassEntity
from fxtr.llm.errors import OutputError
from fxtr.llm.model import Model


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool. `arguments` is the JSON text it wrote, valid or not."""

    name: str
    arguments: str = "{}"
    id: str = ""


@dataclass(frozen=True)
class Usage:
    """What one request used. `cost` is in US dollars, or None if it is unknown."""

    input_tokens: int
    output_tokens: int
    cost: float | None


def total_usage(used: Sequence[Usage]) -> Usage:
    costs = [usage.cost for usage in used if usage.cost is not None]
    return Usage(
        sum(usage.input_tokens for usage in used),
        sum(usage.output_tokens for usage in used),
        sum(costs, 0.0) if len(costs) == len(used) else None,
    )


@dataclass(frozen=True)
class Message:
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    _: KW_ONLY
    # A model's reply:
    model: str | None = None
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    stop_reason: str | None = None
    usage: Usage | None = None
    verbatim: str | None = None  # its JSON, where the provider wants signed parts of it sent back
    # A tool's result:
    tool_call_id: str | None = None
    is_error: bool = False


@dataclass(frozen=True, kw_only=True)
class Transcript(DataclassEntity, fxtr_type="fxtr.llm.Transcript"):
    """A conversation and how it ended. Tokens and cost cover all its turns.

    text: the last reply.
    stop_reason: "stop", "length", "refusal", "tool_limit", "error", or the provider's own word.
    output_json, output_error: the validated output, or why there is none, if one was asked for.
    """

    model: Model
    messages: tuple[Message, ...]
    text: str
    stop_reason: str
    input_tokens: int
    output_tokens: int
    cost: float | None
    output_json: str | None = None
    output_error: str | None = None

    @property
    def reasoning(self) -> str | None:
        """The reasoning behind the last reply, if the provider shows it."""
        return self.messages[-1].reasoning

    @property
    def truncated(self) -> bool:
        return self.stop_reason == "length"

    @property
    def refused(self) -> bool:
        """Whether the provider marked the reply as a refusal, or filtered it."""
        return self.stop_reason == "refusal"

    @property
    def output(self) -> Any:
        """The structured output. Raises OutputError if the reply held none that is valid."""
        if self.output_json is None:
            raise OutputError(self.output_error or "Pass output= to generate() to get an output.")
        return msgspec.json.decode(self.output_json)

    def __str__(self) -> str:
        lines = []
        for message in self.messages:
            calls = [f"{call.name}({call.arguments})" for call in message.tool_calls]
            lines.append(f"{message.role}: " + "\n".join(filter(None, [message.text, *calls])))
        if self.stop_reason != "stop":
            lines.append(f"[ended by {self.stop_reason}]")
        return "\n".join(lines)
