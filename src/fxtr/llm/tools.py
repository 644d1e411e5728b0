"""Python functions as tools."""

import asyncio
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from fxtr.llm.errors import ToolError
from fxtr.llm.json_schemas import Schema, schema_of
from fxtr.llm.transcript import Message, ToolCall
from fxtr.llm.wire import repair_text

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Schema
    function: Callable[..., Any]
    arguments: type[msgspec.Struct]

    async def run(self, arguments: str) -> str:
        try:
            parsed = msgspec.json.decode(arguments or "{}", type=self.arguments)
        except msgspec.DecodeError as error:
            raise ToolError(f"Invalid arguments: {error}") from None
        keywords = msgspec.structs.asdict(parsed)
        if inspect.iscoroutinefunction(self.function):
            result = self.function(**keywords)
        else:
            result = await asyncio.to_thread(self.function, **keywords)
        if inspect.isawaitable(result):
            result = await result
        if isinstance(result, str):
            return result
        return msgspec.json.encode(result, enc_hook=str).decode()


def tools_of(functions: Iterable[Callable[..., Any]]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for tool in map(_describe, functions):
        if tools.setdefault(tool.name, tool) is not tool:
            raise TypeError(f"Two tools are named {tool.name}. Rename one.")
    return tools


async def answer(call: ToolCall, tools: Mapping[str, Tool]) -> Message:
    """Run a call. The model is told of its own mistakes; a bug in the tool is raised."""
    try:
        if call.name not in tools:
            raise ToolError(f"There is no tool {call.name}. The tools are: {', '.join(tools)}.")
        text, is_error = await tools[call.name].run(call.arguments), False
    except ToolError as error:
        text, is_error = str(error), True
    return Message("tool", repair_text(text), tool_call_id=call.id, is_error=is_error)


def _describe(function: Callable[..., Any]) -> Tool:
    name = getattr(function, "__name__", "")
    if not TOOL_NAME.fullmatch(name):
        raise TypeError(f"A tool is a function made with def, named in ASCII; got {function!r}.")
    fields: list[Any] = []
    for parameter in inspect.signature(function, eval_str=True).parameters.values():
        by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if parameter.annotation is parameter.empty or not by_name:
            raise TypeError(f"The tool {name} needs a name and a type for {parameter}.")
        default = () if parameter.default is parameter.empty else (parameter.default,)
        fields.append((parameter.name, parameter.annotation, *default))
    arguments = msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)
    return Tool(name, inspect.getdoc(function) or "", schema_of(arguments), function, arguments)
