"""Structured output: the schema to ask for, and the check of what came back."""

import re
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from fxtr.llm.errors import OutputError
from fxtr.llm.json_schemas import Schema, schema_of, strict

# Servers that do not enforce the schema leave the model to its habits.
FENCED = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL)


@dataclass(frozen=True)
class Output:
    type: type
    schema: Schema

    def validate(self, text: str, stop_reason: str) -> str:
        """The reply's JSON, holding just the declared fields. Raises OutputError."""
        if stop_reason != "stop":
            advice = " Raise the model's max_tokens." if stop_reason == "length" else ""
            raise OutputError(f"The reply has no output: it ended by {stop_reason}.{advice}")
        fenced = FENCED.fullmatch(text)
        try:
            value: object = msgspec.json.decode(fenced[1] if fenced else text, type=self.type)
        except (msgspec.DecodeError, RecursionError) as error:
            raise OutputError(f"The reply is not a valid {self.type.__name__}: {error}") from None
        return msgspec.json.encode(value).decode()


@lru_cache(maxsize=256)
def output_of(declared: type) -> Output:
    if not isinstance(msgspec.inspect.type_info(declared), msgspec.inspect.TypedDictType):
        raise TypeError(f"output takes a TypedDict class; got {declared!r}.")
    return Output(declared, strict(schema_of(declared)))
