"""A tagged value whose class need not be known."""

import builtins
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import libipld

from fxtr.entity_defns.conversion import from_wire, to_wire, wire_to_data
from fxtr.entity_defns.conversion.wire import data_to_wire
from fxtr.entity_defns.dataclass_bases import TaggedDataclass
from fxtr.entity_defns.errors import ConversionError, Misfit

Tagged = TypeVar("Tagged", bound=TaggedDataclass)


@dataclass(frozen=True, repr=False)
class DynamicData:
    """The serialized form of any tagged value: immutable, hashable and compared by value.

    Build it with `from_tagged` or `from_data`. As a field, it is serialized as `.data`.
    """

    type: str
    """The value's tag."""
    _encoded: bytes

    @classmethod
    def from_tagged(cls, value: TaggedDataclass) -> "DynamicData":
        return cls.from_wire(to_wire(value))

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "DynamicData":
        """Hold a mapping of fields that has its tag under `"$type"`."""
        try:
            return cls.from_wire(data_to_wire(data, 0))
        except Misfit as misfit:
            raise ConversionError(f"Cannot make DynamicData: {misfit}") from None

    @classmethod
    def from_wire(cls, wire: Any) -> "DynamicData":
        tag = wire.get("$type") if isinstance(wire, dict) else None
        if not isinstance(tag, str) or not tag:
            raise ConversionError('DynamicData holds a mapping with its tag under "$type".')
        return cls(tag, libipld.encode_dag_cbor(wire))

    def to_wire(self) -> Any:
        return libipld.decode_dag_cbor(self._encoded)

    @property
    def data(self) -> dict[str, Any]:
        """A copy of the fields and `"$type"`, with references as `EntityID`s."""
        return dict(wire_to_data(self.to_wire()))

    def as_type(self, cls: builtins.type[Tagged]) -> Tagged:
        """Decode the value. Raises `ConversionError` if its tag or fields differ."""
        return from_wire(cls, self.to_wire())

    def try_as_type(self, cls: builtins.type[Tagged]) -> Tagged | None:
        """`as_type`, but None for a value with another tag."""
        return self.as_type(cls) if cls.fxtr_type == self.type else None

    def __repr__(self) -> str:
        return f"DynamicData.from_data({self.data!r})"
