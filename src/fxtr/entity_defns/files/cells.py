"""Values to and from the text of a cell or the JSON of a field."""

import base64
import binascii
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.files import numbers
from fxtr.entity_defns.schema import (
    BOOL,
    BYTES,
    FLOAT,
    INT,
    STR,
    ListOf,
    Nullable,
    Ref,
    Schema,
    Struct,
)

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none"])
"""Lower-case spellings of None, in a column that is declared nullable and not text."""

_BOOLS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}


def _jsonable(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


to_json: Callable[[Any], str] = json.JSONEncoder(ensure_ascii=False, default=_jsonable).encode
"""JSON with bytes as base64 and references as their text."""


def to_text(value: Any) -> str:
    """The text of a value that is not None. A list or struct is JSON."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return to_json(value) if isinstance(value, list | dict) else _jsonable(value)


def from_text(schema: Schema, text: str, mark: str | None = ".") -> Any:
    """The value of a schema other than str that a cell spells. It has yet to be checked."""
    text = text.strip()
    if isinstance(schema, Nullable):
        is_missing = text.lower() in MISSING and not (schema.inner == BYTES and len(text) == 4)
        return None if is_missing else from_text(schema.inner, text, mark)
    if text.lower() in MISSING and schema != BYTES:
        says = f"says {text!r}" if text else "is empty"
        raise Misfit(f"the cell {says}. Fill it in, or declare `{schema} | None`.")
    if schema == INT:
        return numbers.parse_int(text, mark)
    if schema == FLOAT:
        return numbers.parse_float(text, mark)
    try:
        if schema == BOOL:
            return _BOOLS[text.lower()]
        if schema == BYTES:
            return base64.b64decode(text, validate=True)
        if isinstance(schema, Ref):
            found = EntityID.parse(text)
            return found if schema.tag is None else BoundID(found.raw, schema.tag)
        decoded = json.loads(text, parse_float=Decimal)
    except (KeyError, binascii.Error, ValueError, RecursionError):
        form = " as base64" if schema == BYTES else " as JSON" * isinstance(schema, ListOf | Struct)
        raise Misfit(f"expected {schema}{form}, got {text!r:.80}.") from None
    return from_json(schema, decoded)


def from_json(schema: Schema, value: Any) -> Any:
    """Let the schema decide what decoded JSON means. What cannot fit is left for the check.

    Fractions should arrive as `Decimal`, so that `1.10` can still become that text.
    """
    inner = schema.inner if isinstance(schema, Nullable) else schema
    if isinstance(value, str):
        return (
            value
            if inner == STR
            else b""
            if (inner, value) == (BYTES, "")
            else from_text(schema, value)
        )
    if isinstance(value, bool | int | Decimal) and inner == STR:
        return to_text(value)
    if isinstance(value, Decimal):
        return numbers.parse_int(str(value), ".") if inner == INT else float(value)
    if isinstance(value, list) and isinstance(inner, ListOf):
        return [from_json(inner.item, item) for item in value]
    if isinstance(value, dict) and isinstance(inner, Struct):
        return {**value, **{name: _field(part, name, value) for name, part in inner.fields}}
    return value


def _field(schema: Schema, name: str, record: dict[str, Any]) -> Any:
    try:
        return from_json(schema, record.get(name))
    except Misfit as misfit:
        raise misfit.inside(name) from None
