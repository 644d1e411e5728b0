"""Entities and arrays, to and from the DAG-CBOR that their IDs hash."""

from typing import Any, get_origin

import libipld

from fxtr.core.entities import TAGGED_CLASSES, BoundID
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.conversion import from_wire, to_wire, wire_to_data
from fxtr.entity_defns.dataclass_entity import DataclassEntity
from fxtr.entity_defns.errors import ConversionError

MAX_ENCODED_BYTES = 900_000_000
"""SQLite and PostgreSQL both stop at about 1 GB a value."""


def encode_entity(entity: Any) -> bytes:
    """The encoding of a `DataclassEntity` or an `Array`. Its ID is `content_id` of that."""
    if isinstance(entity, DataclassEntity):
        data = libipld.encode_dag_cbor(to_wire(entity))
    elif isinstance(entity, Array):
        data = entity.encode()
    else:
        raise ConversionError(
            f"A {type(entity).__name__} cannot be stored. Use an Array, or a frozen dataclass "
            'declared as `class Name(DataclassEntity, fxtr_type="tag")`.'
        )
    if len(data) > MAX_ENCODED_BYTES:
        raise ConversionError(
            f"This {type(entity).__name__} takes {len(data):,} bytes, and the limit is "
            f"{MAX_ENCODED_BYTES:,}. Split it into entities, and hold references to them."
        )
    return data


def bind(raw: bytes, entity_type: type) -> BoundID[Any]:
    """The reference to an entity of a known class."""
    cls: Any = get_origin(entity_type) or entity_type
    return BoundID(raw, cls.fxtr_type, cls)


def decode_entity(data: bytes, as_type: type | None = None) -> Any:
    """Decode as `as_type`, whose tag must match, or as the class defined under the stored tag."""
    wire = _decode(data)
    tag = wire["$type"]
    cls = get_origin(as_type) or as_type or TAGGED_CLASSES.get(tag)
    if cls is None:
        raise ConversionError(f"No class has the tag {tag!r}. Import the module that defines it.")
    if cls is not Array:
        return from_wire(cls, wire)
    if tag != Array.fxtr_type:
        raise ConversionError(f"Expected an Array, but the entity is a {tag!r}.")
    return Array.from_encoded(wire)


def decode_data(data: bytes) -> Array[Any] | dict[str, Any]:
    """An array, or an entity's fields and `"$type"` with links as `EntityID`s. Needs no class."""
    wire = _decode(data)
    if wire["$type"] == Array.fxtr_type:
        return Array.from_encoded(wire)
    return dict(wire_to_data(wire))


def _decode(data: bytes) -> dict[str, Any]:
    try:
        wire = libipld.decode_dag_cbor(data)
    except ValueError as error:
        raise ConversionError(f"These bytes are not an encoded entity: {error}") from None
    if not isinstance(wire, dict) or not isinstance(wire.get("$type"), str):
        raise ConversionError('These bytes are not an encoded entity: they have no "$type".')
    return wire
