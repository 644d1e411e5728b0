"""One converter for each kind of annotation: to the wire form and back, checking both ways."""

import enum
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import NoneType
from typing import Any

import libipld

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.conversion import wire
from fxtr.entity_defns.conversion.wire import Step
from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.primitives import CHECKS, from_numpy, mismatch


@dataclass
class Converter:
    name: str
    encode: Step
    decode: Step
    takes: tuple[type, ...]
    """The classes of the values it encodes. A union chooses a member by these…"""
    gives: frozenset[Any]
    """…and by the shapes of its wire forms, as `shape_of` names them."""


def shape_of(data: Any) -> type:
    return EntityID if wire.is_link(data) else type(data)


def _check_none(value: Any, depth: int) -> None:
    if value is not None:
        raise mismatch("None", value)


def _primitive(kind: type) -> Converter:
    check = CHECKS[kind]

    def step(value: Any, depth: int) -> Any:
        return check(value)

    return Converter(kind.__name__, step, step, (kind,), frozenset([kind]))


_JSON_SHAPES = (NoneType, bool, int, float, str, list, dict)
JSON = Converter(
    "JSON",
    wire.check_json,
    wire.check_json,
    (*_JSON_SHAPES, tuple, Mapping),
    frozenset(_JSON_SHAPES),
)
SCALARS: dict[Any, Converter] = {
    **{kind: _primitive(kind) for kind in (int, float, bool, str)},
    bytes: Converter(
        "bytes", wire.bytes_to_wire, wire.bytes_from_wire, (bytes,), frozenset([bytes])
    ),
    NoneType: Converter("None", _check_none, _check_none, (NoneType,), frozenset([NoneType])),
}


def choice(name: str, options: Collection[Any]) -> Converter:
    """A `Literal` or an `Enum`. A member of an enum is stored as its value."""

    def plain(option: Any) -> Any:
        return wire.data_to_wire(option.value if isinstance(option, enum.Enum) else option, 0)

    # Keys hold the type as well, because True == 1.
    encoded = {(type(option), option): plain(option) for option in options}
    decoded = {(type(data), data): option for (_, option), data in encoded.items()}

    def look_up(table: dict[Any, Any], value: Any, depth: int) -> Any:
        value = from_numpy(value)
        try:
            return table[type(value), value]
        except (KeyError, TypeError):
            raise mismatch(name, value) from None

    takes, gives = tuple(kind for kind, _ in encoded), frozenset(kind for kind, _ in decoded)
    return Converter(name, partial(look_up, encoded), partial(look_up, decoded), takes, gives)


def reference(name: str, targets: Sequence[Any] | None) -> Converter:
    """A link to an entity of one of the `targets` classes. None stands for a bare `EntityID`."""
    tags = {getattr(target, "fxtr_type", "") for target in targets or ()}
    only = targets[0] if targets and len(targets) == 1 and all(tags) else None

    def encode(value: Any, depth: int) -> bytes:
        if not isinstance(value, EntityID if targets is None else BoundID):
            raise mismatch(name, value, "Make a reference with fxtr.ref or `await store(entity)`.")
        if tags and all(tags) and isinstance(value, BoundID) and value.tag not in {"", *tags}:
            raise Misfit(f"expected {name}, got a reference to a {value.tag!r}.")
        return value.raw

    def decode(data: Any, depth: int) -> EntityID:
        if not wire.is_link(data):
            raise mismatch(name, wire.wire_to_data(data))
        if targets is None:
            return EntityID(data)
        return BoundID(data, only.fxtr_type if only else "", only)

    return Converter(name, encode, decode, (EntityID,), frozenset([EntityID]))


def collection(name: str, build: Callable[[Any], Any], item: Converter) -> Converter:
    """A list, a tuple of any length or a set. A set is ordered by its items' encodings."""
    is_set = build in (set, frozenset)
    takes = (set, frozenset) if is_set else (list, tuple)

    def encode(value: Any, depth: int) -> list[Any]:
        if not isinstance(value, takes):
            raise mismatch(name, value)
        items = wire.each_item(item.encode, value, depth)
        return sorted(items, key=libipld.encode_dag_cbor) if is_set else items

    def decode(data: Any, depth: int) -> Any:
        if type(data) is not list:
            raise mismatch(name, data)
        return build(wire.each_item(item.decode, data, depth))

    return Converter(name, encode, decode, takes, frozenset([list]))


def fixed_tuple(name: str, items: Sequence[Converter]) -> Converter:
    def convert(steps: list[Step], build: type, value: Any, depth: int) -> Any:
        if not isinstance(value, list | tuple) or len(value) != len(steps):
            raise mismatch(name, value)
        pairs = zip(steps, value, strict=True)
        return build(wire.each_item(lambda pair, depth: pair[0](pair[1], depth), pairs, depth))

    encode = partial(convert, [item.encode for item in items], list)
    decode = partial(convert, [item.decode for item in items], tuple)
    return Converter(name, encode, decode, (list, tuple), frozenset([list]))


def mapping(name: str, value: Converter) -> Converter:
    encode, decode = partial(wire.each_entry, value.encode), partial(wire.each_entry, value.decode)
    return Converter(name, encode, decode, (Mapping,), frozenset([dict]))


def union(name: str, tagged: Mapping[str, Converter], others: Sequence[Converter]) -> Converter:
    """Tagged members are chosen by exact tag, and the others by the shape of their wire form."""
    by_shape: dict[type, Converter] = {}
    for member in others:
        for shape in member.gives:
            if by_shape.setdefault(shape, member) is not member and shape is not NoneType:
                raise Misfit(
                    f"stored data could not tell {by_shape[shape].name} from {member.name} in "
                    f"{name}. Make each a TaggedDataclass."
                )
    by_class = {kind: member for member in others for kind in member.takes}
    if float in by_class:
        by_class.setdefault(int, by_class[float])

    def encode(value: Any, depth: int) -> Any:
        member = by_class.get(type(value)) or tagged.get(getattr(value, "fxtr_type", ""))
        if member:
            return member.encode(value, depth)
        value = from_numpy(value)
        member = next((m for kind, m in by_class.items() if isinstance(value, kind)), None)
        if member is None:
            raise mismatch(name, value)
        return member.encode(value, depth)

    def encode_unambiguously(value: Any, depth: int) -> Any:
        data = encode(value, depth)
        if tagged.get(_tag(data)) and not getattr(value, "fxtr_type", ""):
            raise Misfit(f"this value has the tag {_tag(data)!r}, so it would load as that class.")
        return data

    def decode(data: Any, depth: int) -> Any:
        member = tagged.get(_tag(data)) or by_shape.get(shape_of(data))
        if member is None:
            raise Misfit(f"expected {name}, got {_tag(data) or shape_of(data).__name__}.")
        return member.decode(data, depth)

    members = [*tagged.values(), *others]
    return Converter(
        name,
        encode_unambiguously if tagged and dict in by_shape else encode,
        decode,
        tuple(kind for member in members for kind in member.takes),
        frozenset(shape for member in members for shape in member.gives),
    )


def _tag(data: Any) -> str:
    tag = data.get("$type") if type(data) is dict else None
    return tag if isinstance(tag, str) else ""
