"""The wire form: the dicts, lists and scalars that libipld encodes.

libipld writes any bytes that parse as a CID as a link, and reads links back as bytes. So on the
wire a link is an ID's raw bytes, and real bytes get a zero in front, with which no CID starts.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.primitives import CHECKS, check_bytes, check_str, from_numpy, mismatch

MAX_DEPTH = 100
"""How deeply dataclasses, lists and mappings may nest in an entity."""

Step: TypeAlias = Callable[[Any, int], Any]
"""Converts a value, in either direction, given how deeply it is nested."""


def deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise Misfit(
            f"the value nests more than {MAX_DEPTH} levels deep, or contains itself. "
            "Flatten it, or link its parts with BoundID."
        )
    return depth + 1


def each_item(step: Step, items: Iterable[Any], depth: int) -> list[Any]:
    depth = deeper(depth)
    converted: list[Any] = []
    try:
        for item in items:
            converted.append(step(item, depth))
    except Misfit as misfit:
        raise misfit.inside(len(converted)) from None
    return converted


def each_entry(step: Step, mapping: Any, depth: int) -> dict[str, Any]:
    if type(mapping) is not dict and not isinstance(mapping, Mapping):
        raise mismatch("a mapping", mapping)
    depth, converted = deeper(depth), {}
    for key, value in mapping.items():
        if not isinstance(key, str):
            raise mismatch("str keys", key)
        try:
            converted[check_str(key)] = step(value, depth)
        except Misfit as misfit:
            raise misfit.inside(key) from None
    return converted


def bytes_to_wire(value: Any, depth: int = 0) -> bytes:
    return b"\0" + check_bytes(value)


def bytes_from_wire(wire: Any, depth: int = 0) -> bytes:
    if type(wire) is not bytes or is_link(wire):
        raise mismatch("bytes", wire_to_data(wire))
    return wire[1:]


def is_link(wire: Any) -> bool:
    return type(wire) is bytes and not wire.startswith(b"\0")


def check_json(value: Any, depth: int) -> Any:
    """A checked copy of a JSON value, which is its own wire form."""
    return _untyped(value, depth, check_json)


def data_to_wire(value: Any, depth: int) -> Any:
    """The wire form of JSON that may also hold bytes and IDs."""
    if isinstance(value, EntityID):
        return value.raw
    return (
        bytes_to_wire(value) if isinstance(value, bytes) else _untyped(value, depth, data_to_wire)
    )


def wire_to_data(wire: Any) -> Any:
    if type(wire) is dict:
        return {name: wire_to_data(part) for name, part in wire.items()}
    if type(wire) is list:
        return [wire_to_data(item) for item in wire]
    if type(wire) is bytes:
        return EntityID(wire) if is_link(wire) else wire[1:]
    return wire


def _untyped(value: Any, depth: int, step: Step) -> Any:
    if value is None:
        return None
    if isinstance(value, str):
        return check_str(value)
    if isinstance(value, list | tuple):
        return each_item(step, value, depth)
    if type(value) is not dict:
        value = from_numpy(value)
        for kind in (bool, int, float):
            if isinstance(value, kind):
                return CHECKS[kind](value)
        if not isinstance(value, Mapping):
            raise mismatch("a JSON value", value)
    return each_entry(step, value, depth)
