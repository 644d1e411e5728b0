"""The canonical form of a column, to and from Python lists.

A column is a sequence of buffers, in the order of a depth-first walk of its schema:

| schema | buffers |
| - | - |
| int, float | 8 bytes a value, little-endian |
| bool | 1 byte a value |
| reference | 36 bytes a value |
| str, bytes | lengths as ints; the values, joined (text as UTF-8) |
| list | lengths as ints; the column of all items |
| struct | each field's column, by sorted name |
| nullable | presence as bools; the column of the values that are present |

Equal rows therefore give equal bytes, which Arrow's own layout does not promise. `arrow.py`
reads and writes the same form.
"""

import struct
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from math import isfinite
from operator import itemgetter
from typing import Any

from fxtr.core.entity_data import ID_LENGTH
from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.schema import (
    STR,
    ListOf,
    Nullable,
    Primitive,
    Ref,
    Schema,
    Struct,
    to_plain,
)

_CODES: dict[type, str] = {int: "q", float: "d", bool: "?"}

PACKING_ERRORS = (Misfit, KeyError, UnicodeError, struct.error)
"""What packing raises for a bad value. `to_plain` on each row then says which, and why."""


def pack(schema: Schema, values: Sequence[Any], *, checked: bool = True) -> Iterator[bytes]:
    """The buffers of a column of plain values or, with `checked=False`, of users' values."""
    if not checked and not _is_regular(schema, values):
        values, checked = list(map(to_plain(schema), values)), True
    match schema:
        case Primitive(kind) if kind in _CODES:
            yield _pack_numbers(kind, values)
        case Primitive():
            yield from _pack_strings(schema, values)
        case Ref():
            yield b"".join(values)
        case ListOf(item):
            yield _pack_numbers(int, list(map(len, values)))
            yield from pack(item, list(chain.from_iterable(values)), checked=checked)
        case Struct(fields):
            for name, field in fields:
                yield from pack(field, list(map(itemgetter(name), values)), checked=checked)
        case Nullable(inner):
            yield bytes([value is not None for value in values])
            yield from pack(inner, [x for x in values if x is not None], checked=checked)


def _is_regular(schema: Schema, values: Sequence[Any]) -> bool:
    """Whether this level of the column needs no conversion, judged without a Python loop."""
    match schema:
        case Primitive(kind):
            exact = set(map(type, values)) <= {kind}
            return exact and (kind is not float or isfinite(sum(values)))
        case ListOf():
            return set(map(type, values)) <= {list, tuple}
        case Struct(fields):
            return set(map(type, values)) <= {dict} and set(map(len, values)) <= {len(fields)}
    return isinstance(schema, Nullable)


def _pack_numbers(kind: type, values: Sequence[Any]) -> bytes:
    return struct.Struct(f"<{len(values)}{_CODES[kind]}").pack(*values)


def _pack_strings(schema: Schema, values: Sequence[Any]) -> tuple[bytes, bytes]:
    if schema != STR:
        joined = b"".join(values)
    elif (text := "".join(values)).isascii():
        joined = text.encode()
    else:
        values = list(map(str.encode, values))
        joined = b"".join(values)
    return _pack_numbers(int, list(map(len, values))), joined


def unpack(schema: Schema, count: int, buffers: Iterator[bytes]) -> list[Any]:
    """The plain values of the next column in `buffers`."""
    match schema:
        case Primitive(kind) if kind in _CODES:
            return _unpack_numbers(kind, count, next(buffers))
        case Primitive():
            parts = _split(_unpack_numbers(int, count, next(buffers)), next(buffers))
            return list(map(bytes.decode, parts)) if schema == STR else parts
        case Ref():
            return _split([ID_LENGTH] * count, next(buffers))
        case ListOf(item):
            lengths = _unpack_numbers(int, count, next(buffers))
            return _split(lengths, unpack(item, sum(lengths), buffers))
        case Struct(fields):
            columns = [unpack(field, count, buffers) for _, field in fields]
            return [dict(zip(schema.names, row, strict=True)) for row in transpose(columns, count)]
        case Nullable(inner):
            presence = next(buffers)
            values = iter(unpack(inner, presence.count(1), buffers))
            return [next(values) if present else None for present in presence]


def transpose(columns: Sequence[Sequence[Any]], count: int) -> list[tuple[Any, ...]]:
    """The `count` rows of some columns, of which there may be none."""
    return list(zip(*columns, strict=True)) if columns else [()] * count


def _unpack_numbers(kind: type, count: int, buffer: bytes) -> list[Any]:
    return list(struct.unpack(f"<{count}{_CODES[kind]}", buffer))


def _split(lengths: list[int], joined: Sequence[Any]) -> list[Any]:
    return [joined[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]
