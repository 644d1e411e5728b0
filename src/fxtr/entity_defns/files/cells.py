"""Values to and from the text of a cell or the JSON of a field."""

import base64
import json
from functools import lru_cache, partial
from math import isnan
from typing import Any

import msgspec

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
    non_null,
    to_plain,
)
from fxtr.entity_defns.schema.plain import Convert, check_list, check_struct

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none"])
"""Lower-case spellings of None, in a column that is declared nullable and not text."""

_BOOLS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}


_encode_json = msgspec.json.Encoder(enc_hook=str).encode


def to_json(value: Any) -> str:
    """One line of JSON, with bytes as base64 and references as their text."""
    return msgspec.json.format(_encode_json(value), indent=0).decode()


def to_text(value: Any) -> str:
    """The text of a value that is not None. A list or struct is JSON."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return to_json(value) if isinstance(value, list | dict) else str(value)


class Numeral(str):
    """A JSON number with a fraction or exponent, as written, so that `1.10` can stay that text."""

    __slots__ = ()


def text_reader(schema: Schema, mark: str | None = ".") -> Convert:
    """A function from a cell's text to its plain value, for any schema but str."""
    inner = non_null(schema)
    parse = _parser(inner, mark)
    # "" is the base64 of no bytes, and four letters such as "null" are base64 too.
    missing = MISSING
    if inner == BYTES:
        missing = frozenset(word for word in MISSING if len(word) != 4 and inner is not schema)

    def read(text: str) -> Any:
        text = text.strip()
        if len(text) > 4 or text.lower() not in missing:
            return parse(text)
        if isinstance(schema, Nullable):
            return None
        says = f"says {text!r}" if text else "is empty"
        raise Misfit(f"the cell {says}. Fill it in, or declare `{schema} | None`.")

    return read


def _parser(schema: Schema, mark: str | None) -> Convert:
    if schema == INT:
        return partial(numbers.parse_int, mark)
    if schema == FLOAT:
        return partial(numbers.parse_float, mark)
    decode: Convert
    if schema == BOOL:
        form, decode = "", lambda text: _BOOLS[text.lower()]
    elif schema == BYTES:
        form, decode = " as base64", partial(base64.b64decode, validate=True)
    elif isinstance(schema, Ref):
        form, decode = "", lambda text: EntityID.parse(text).raw
    else:
        form, decode = " as JSON", lambda text: _from_json_text(schema, text)

    def parse(text: str) -> Any:
        try:
            return decode(text)
        except Misfit:
            raise
        except (KeyError, ValueError, RecursionError):
            raise Misfit(f"expected {schema}{form}, got {text!r:.80}.") from None

    return parse


_decode_json = json.JSONDecoder(parse_float=Numeral).decode


def _from_json_text(schema: Schema, text: str) -> Any:
    decoded = _decode_json(text)
    if not isinstance(decoded, list | dict):
        raise ValueError(text)
    return json_reader(schema)(decoded)


@lru_cache(maxsize=4096)
def json_reader(schema: Schema) -> Convert:
    """A function from decoded JSON to a plain value. The schema decides what text means."""
    inner, check = non_null(schema), to_plain(schema)
    from_text = check if inner == STR else text_reader(schema)
    readers: dict[type, Convert] = {str: from_text, Numeral: lambda text: check(float(text))}
    if isinstance(schema, Nullable):
        readers[float] = lambda number: None if isnan(number) else check(number)
    match inner:
        case ListOf(item):
            readers[list] = partial(check_list, inner, json_reader(item))
        case Struct(fields):
            parts = {name: json_reader(field) for name, field in fields}
            absent = dict.fromkeys(parts)
            readers[dict] = lambda record: check_struct(inner, parts, absent | record)
        case _ if inner == STR:
            readers |= {Numeral: str.__str__, int: str, bool: to_text}
        case _ if inner == INT:
            readers[Numeral] = from_text
        case _ if inner == BYTES:
            readers[str] = lambda text: from_text(text) if text else b""
    return lambda value: readers.get(type(value), check)(value)
