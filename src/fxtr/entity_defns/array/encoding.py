"""An array as a DAG-CBOR map: its tag, type, row count and canonical buffers."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import libipld

from fxtr.entity_defns.schema import ArrayType, type_to_data

ARRAY_TAG = "fxtr.Array.v1"

_BYTES, _LIST, _MAP = 2, 4, 5  # CBOR's major types


def encoded_parts(array_type: ArrayType, count: int, buffers: Iterable[Any]) -> list[Any]:
    """Pieces that join to the encoding, so that it can be hashed without being copied.

    The map is framed here because libipld would turn a buffer that starts like an ID into a link.
    """
    views = [memoryview(buffer) for buffer in buffers]
    parts: list[Any] = [
        _OPENING,
        libipld.encode_dag_cbor(count),
        _middle(array_type),
        _head(_LIST, len(views)),
    ]
    for view in views:
        parts += _head(_BYTES, view.nbytes), view
    return parts


def _head(major_type: int, length: int) -> bytes:
    """A length is written like an unsigned int, with the major type in the top three bits."""
    number = libipld.encode_dag_cbor(length)
    return bytes([number[0] | major_type << 5]) + number[1:]


# DAG-CBOR orders keys by length, then by bytes: rows, type, $type, buffers.
_OPENING = _head(_MAP, 4) + libipld.encode_dag_cbor("rows")


@lru_cache(maxsize=1024)
def _middle(array_type: ArrayType) -> bytes:
    pieces = ["type", type_to_data(array_type), "$type", ARRAY_TAG, "buffers"]
    return b"".join(map(libipld.encode_dag_cbor, pieces))
