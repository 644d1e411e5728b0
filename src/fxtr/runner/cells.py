"""Cells: values as the runner passes and saves them, and tokens, which stand for them in lookups.

A cell is MessagePack of a plain value. A small array is the pair of its keys and values; a large
one is the ID of the stored array. Equal values of one type have equal cells.
"""

import hashlib
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import msgspec

from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.schema import ArrayType
from fxtr.experiment.addresses import Key
from fxtr.experiment.storage import Objects

encode: Callable[[Any], bytes] = msgspec.msgpack.Encoder().encode
decode: Callable[[bytes], Any] = msgspec.msgpack.Decoder().decode
_decode_rows = msgspec.msgpack.Decoder(tuple[list[Key], list[Any]]).decode
_decode_raw = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode

NULL = encode(None)
TOKEN_BYTES = 40  # a cell up to this long, such as a reference, is its own token
INLINE_ROWS = 2048

# MessagePack extension headers, which no plain value starts with.
_DIGEST = b"\xd8\x01"
_STORED = b"\xc7\x24\x02"

Keep = Callable[[Array[Any]], bytes]  # makes an array loadable, and returns its ID


def digest_token(cell: bytes) -> bytes:
    return _DIGEST + hashlib.sha256(cell).digest()[:16]


def split_tokens(request: bytes, count: int) -> list[bytes]:
    return list(map(bytes, _decode_raw(_list_header(count) + request.partition(b"\0")[2])))


def is_digest(token: bytes) -> bool:
    return token.startswith(_DIGEST)


def decode_all(cells: Sequence[bytes]) -> list[Any]:
    values: list[Any] = decode(_list_header(len(cells)) + b"".join(cells))
    return values


def stored_cell(raw: bytes) -> bytes:
    return _STORED + raw


def array_cell(array: Array[Any], keep: Keep) -> bytes:
    if not array.type.dims:
        return encode(array.plain_values()[0])
    if len(array) <= INLINE_ROWS:
        return encode((array.plain_keys(), array.plain_values()))
    return stored_cell(keep(array))


def rows_cell(type: ArrayType, keys: list[Key], cells: list[bytes], keep: Keep) -> bytes:
    """What `array_cell` gives for the array with these rows, without building it if it is small."""
    if len(cells) <= INLINE_ROWS:
        return b"".join([b"\x92", encode(keys), _list_header(len(cells)), *cells])
    return array_cell(Array.from_plain(type, keys, decode_all(cells)), keep)


def cell_array(type: ArrayType, cell: bytes, objects: Objects) -> Array[Any]:
    if cell.startswith(_STORED):
        stored: Array[Any] = objects.load(EntityID(cell[len(_STORED) :]))
        return conform(stored, type)
    keys, values = _decode_rows(cell) if type.dims else ([()], [decode(cell)])
    return Array.from_plain(type, keys, values).with_entities(objects)


def conform(array: Array[Any], type: ArrayType) -> Array[Any]:
    """The same rows under a type that the array fits, whose dimensions may be in another order."""
    if array.type == type:
        return array
    keys, values = array.plain_keys(), array.plain_values()
    keys, order = rekey(keys, range(len(keys)), array.type.names, type.names)
    conformed: Array[Any] = Array.from_plain(type, keys, [values[row] for row in order])
    return conformed if array.entities is None else conformed.with_entities(array.entities)


def rekey(
    keys: Sequence[Key], rows: Sequence[int], names: Sequence[str], wanted: Sequence[str]
) -> tuple[list[Key], Sequence[int]]:
    """Sorted keys over the `wanted` dimensions, for rows that agree on the rest, and those rows."""
    new_keys = list(map(picker(names, wanted), map(keys.__getitem__, rows)))
    if list(wanted) == [name for name in names if name in wanted]:
        return new_keys, rows
    order = sorted(range(len(rows)), key=new_keys.__getitem__)
    return [new_keys[i] for i in order], [rows[i] for i in order]


def picker(names: Sequence[str], wanted: Sequence[str]) -> Callable[[Key], Key]:
    """Takes a key over `names` to one over `wanted`."""
    positions = [names.index(name) for name in wanted]
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _list_header(length: int) -> bytes:
    if length < 16:
        return bytes([0x90 | length])
    return b"\xdc" + length.to_bytes(2) if length < 1 << 16 else b"\xdd" + length.to_bytes(4)
