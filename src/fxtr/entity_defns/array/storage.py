"""The two forms that an array's rows take: Python lists and an Arrow table."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import libipld

from fxtr.core.entity_data import ID_PREFIX, EntityID, EntitySource
from fxtr.entity_defns.array.encoding import encoded_parts
from fxtr.entity_defns.array.packing import pack, transpose, unpack
from fxtr.entity_defns.array.rows import SMALL, Key
from fxtr.entity_defns.schema import ArrayType, Primitive, as_array_type, type_from_data

if TYPE_CHECKING:
    import pyarrow as pa


class StoredRows:
    """Typed rows in key order. Either form is made from the other on first use, and kept."""

    _type: ArrayType
    _keys: list[Key] | None = None
    _values: list[Any] | None = None
    _table: Any = None
    _entity_id: EntityID | None = None
    _entities: EntitySource | None = None

    @classmethod
    def from_plain(cls, type: ArrayType, keys: list[Key], values: list[Any]) -> Self:
        """Adopt lists of plain keys and values that are already checked and in key order."""
        rows = object.__new__(cls)
        rows._type, rows._keys, rows._values = type, keys, values
        return rows

    @classmethod
    def from_table(cls, type: Any, table: "pa.Table", *, trusted: bool = False) -> Self:
        """Adopt a table with the columns `d0`, `d1`, … and `value`.

        It is cast, checked and sorted unless `trusted`. For named columns, see `from_arrow`.
        """
        rows = object.__new__(cls)
        rows._type = as_array_type(type)
        if not trusted:
            from fxtr.entity_defns.array.tables import conform

            table = conform(rows._type, table)
        rows._table = table
        return rows

    @classmethod
    def from_encoded(cls, decoded: Mapping[str, Any]) -> Self:
        """Rebuild an array from the CBOR map that `encode` wrote."""
        array_type, count = type_from_data(decoded["type"]), decoded["rows"]
        buffers = iter(decoded["buffers"])
        if count > SMALL:
            from fxtr.entity_defns.array.arrow import table_from_buffers

            table = table_from_buffers(array_type, count, buffers)
            return cls.from_table(array_type, table, trusted=True)
        keys = [unpack(Primitive(dim.kind), count, buffers) for dim in array_type.dims]
        values = unpack(array_type.schema, count, buffers)
        return cls.from_plain(array_type, transpose(keys, count), values)

    @property
    def type(self) -> ArrayType:
        return self._type

    def __len__(self) -> int:
        return len(self._table if self._values is None else self._values)

    @property
    def table(self) -> "pa.Table":
        """The rows in key order, with the columns `d0`, `d1`, … and `value`."""
        if self._table is None:
            from fxtr.entity_defns.array.arrow import table_from_buffers

            self._table = table_from_buffers(self._type, len(self), self._buffers())
        return self._table

    def plain_keys(self) -> list[Key]:
        """Every key, in order. The list is shared: do not change it."""
        if self._keys is None:
            columns = [column.to_pylist() for column in self._table.columns[:-1]]
            self._keys = transpose(columns, len(self))
        return self._keys

    def plain_values(self) -> list[Any]:
        """Every value in plain form, in key order. The list is shared: do not change it."""
        if self._values is None:
            self._values = self._table["value"].to_pylist()
        return self._values

    def keys(self) -> Iterator[Key]:
        """The key tuples in ascending order: ints numerically, strings by code point."""
        return iter(self.plain_keys())

    def _position(self, key: Key) -> int | None:
        """Where a plain key is. A table is searched in place, so one look-up converts no rows."""
        if self._keys is None:
            columns = self._table.columns[:-1]

            def key_at(position: int) -> Key:
                return tuple([column[position].as_py() for column in columns])

            position = bisect_left(range(len(self)), key, key=key_at)
            return position if position < len(self) and key_at(position) == key else None
        position = bisect_left(self._keys, key)
        return position if self._keys[position : position + 1] == [key] else None

    def _plain_value(self, position: int) -> Any:
        if self._values is None:
            return self._table["value"][position].as_py()
        return self._values[position]

    def take(self, positions: Sequence[int]) -> Self:
        """The rows at these ascending positions. A `range` of a table is not copied."""
        keys, values = self._keys, self._values
        if keys is not None and values is not None:
            keys, values = [keys[at] for at in positions], [values[at] for at in positions]
            taken = self.from_plain(self._type, keys, values)
        elif isinstance(positions, range) and positions.step == 1:
            table = self._table.slice(positions.start, len(positions))
            taken = self.from_table(self._type, table, trusted=True)
        else:
            from fxtr.entity_defns.array.arrow import int_column

            table = self._table.take(int_column(positions))
            taken = self.from_table(self._type, table, trusted=True)
        taken._entities = self._entities
        return taken

    @property
    def entities(self) -> EntitySource | None:
        """Where the entities that the rows refer to can be loaded, if that is known."""
        return self._entities

    def with_entities(self, source: EntitySource | None) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _entities=source)
        return twin

    @property
    def entity_id(self) -> EntityID:
        """The ID of the array, which depends on its type and rows alone."""
        if self._entity_id is None:
            digest = hashlib.sha256()
            for part in encoded_parts(self._type, len(self), self._buffers()):
                digest.update(part)
            self._entity_id = EntityID(ID_PREFIX + digest.digest())
        return self._entity_id

    def encode(self) -> bytes:
        """The DAG-CBOR form that `entity_id` names."""
        return b"".join(encoded_parts(self._type, len(self), self._buffers()))

    def _buffers(self) -> Iterator[Any]:
        if self._table is not None:
            from fxtr.entity_defns.array.arrow import table_to_buffers

            yield from table_to_buffers(self._type, self._table)
            return
        for index, dim in enumerate(self._type.dims):
            yield from pack(Primitive(dim.kind), [key[index] for key in self.plain_keys()])
        yield from pack(self._type.schema, self.plain_values())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StoredRows):
            return NotImplemented
        if self._type != other._type or len(self) != len(other):
            return False
        if self._table is not None and other._table is not None:
            return bool(self._table.equals(other._table))
        same_keys = self.plain_keys() == other.plain_keys()
        return same_keys and self.plain_values() == other.plain_values()

    def __hash__(self) -> int:
        return hash((self._type, len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice of an Arrow table would carry all of its parent's rows.
        return _unpickle, (type(self), self.encode())


def _unpickle(cls: type[StoredRows], data: bytes) -> StoredRows:
    return cls.from_encoded(libipld.decode_dag_cbor(data))
