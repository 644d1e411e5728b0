"""Checking and ordering rows that arrive as Python objects."""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeAlias

from fxtr.core.wording import named_key
from fxtr.entity_defns.array.packing import PACKING_ERRORS, pack
from fxtr.entity_defns.errors import ArrayTypeError, Misfit
from fxtr.entity_defns.primitives import CHECKS, mismatch
from fxtr.entity_defns.schema import ArrayType, Primitive, Struct, to_plain
from fxtr.entity_defns.schema.plain import wrong_names

if TYPE_CHECKING:
    import pyarrow as pa

Key: TypeAlias = tuple[Any, ...]
RowLabel: TypeAlias = Callable[[int], str]
"""Names the row at a position of the input, for an error message."""

SMALL = 10_000
"""Up to this many rows are kept as lists: checking them costs less than importing Arrow."""


def row_number(position: int) -> str:
    return f"row {position}"


def check_scalar(array_type: ArrayType, count: int) -> None:
    if not array_type.dims and count != 1:
        raise ArrayTypeError(f"An array with no dimensions holds exactly one row, not {count}.")


def repeated_key(
    array_type: ArrayType, key: Key, rows: tuple[int, int], count: int, label: RowLabel
) -> ArrayTypeError:
    others = f" ({count:,} rows in all repeat a key)" if count > 1 else ""
    return ArrayTypeError(
        f"The key {named_key(array_type.names, key)} is repeated, at {label(rows[0])} and "
        f"{label(rows[1])}{others}. Remove one, or add a dimension that tells them apart."
    )


def as_key(array_type: ArrayType, key: Any) -> Key:
    """Check a key: a tuple, a mapping by name or, with one dimension, the bare int or str."""
    if not isinstance(key, tuple | list):
        if not isinstance(key, Mapping):
            key = (key,)
        elif key.keys() != set(array_type.names):
            raise wrong_names(array_type.names, key, "dimension")
        else:
            key = [key[name] for name in array_type.names]
    if len(key) != len(array_type.dims):
        raise Misfit(f"the key {reprlib.repr(key)} does not fit {list(array_type.names)}.")
    parts = []
    for dim, part in zip(array_type.dims, key, strict=True):
        try:
            parts.append(CHECKS[dim.kind](part))
        except Misfit as misfit:
            problem = "a key cannot be None." if part is None else misfit
            raise Misfit(f"dimension {dim.name!r}: {problem}") from None
    return tuple(parts)


def as_pair(item: Any) -> Sequence[Any]:
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise mismatch("a (key, value) pair", item, "For a dict, pass its .items().")
    return item


def record_splitter(array_type: ArrayType) -> Callable[[Any], tuple[Key, dict[str, Any]]]:
    """A function that splits a flat record into its key and its struct."""
    if not isinstance(array_type.schema, Struct):
        raise ArrayTypeError(
            f"Records make structs, not {array_type.schema}. Use a TypedDict, or from_items."
        )
    dims, fields = array_type.names, array_type.schema.names
    if shared := set(dims) & set(fields):
        raise ArrayTypeError(f"{min(shared)!r} is both a dimension and a field. Drop the field.")
    names = dict.fromkeys(dims + fields)

    def split(record: Any) -> tuple[Key, dict[str, Any]]:
        if type(record) is not dict and not isinstance(record, Mapping):
            raise mismatch("a mapping", record)
        if record.keys() != names.keys():
            raise wrong_names(names, record)
        return tuple([record[name] for name in dims]), {name: record[name] for name in fields}

    return split


def plain_rows(
    array_type: ArrayType,
    rows: Iterable[Any],
    split: Callable[[Any], Sequence[Any]],
) -> tuple[list[Key], list[Any]]:
    """Check rows one at a time, and return their plain keys and values in key order."""
    check, keys, values = to_plain(array_type.schema), [], []
    for position, row in enumerate(rows):
        try:
            key, value = split(row)
            keys.append(as_key(array_type, key))
            values.append(check(value))
        except Misfit as misfit:
            known = len(keys) > position and array_type.dims
            where = f" ({named_key(array_type.names, keys[-1])})" if known else ""
            raise ArrayTypeError(f"{row_number(position)}{where}: {misfit}") from None
    return in_key_order(array_type, keys, values, row_number)


def in_key_order(
    array_type: ArrayType, keys: list[Key], values: list[Any], label: RowLabel
) -> tuple[list[Key], list[Any]]:
    """Sort plain rows, refusing repeated keys."""
    check_scalar(array_type, len(keys))
    order = sorted(range(len(keys)), key=keys.__getitem__)
    if repeats := [(a, b) for a, b in pairwise(order) if keys[a] == keys[b]]:
        raise repeated_key(array_type, keys[repeats[0][0]], repeats[0], len(repeats), label)
    return [keys[position] for position in order], [values[position] for position in order]


def items_table(array_type: ArrayType, items: Sequence[Any]) -> "pa.Table | None":
    """Check items a column at a time. None if any needs a closer look."""
    if not _all_are(items, tuple, 2):
        return None
    keys, width = list(map(itemgetter(0), items)), len(array_type.dims)
    if _all_are(keys, tuple, width):
        key_columns = [list(map(itemgetter(index), keys)) for index in range(width)]
    elif width == 1:
        key_columns = [keys]
    else:
        return None
    return _table(array_type, key_columns, [(array_type.schema, map(itemgetter(1), items))])


def records_table(array_type: ArrayType, records: Sequence[Any]) -> "pa.Table | None":
    """Check records a column at a time. None if any needs a closer look."""
    assert isinstance(array_type.schema, Struct)
    fields = array_type.schema.fields
    if not _all_are(records, dict, len(array_type.dims) + len(fields)):
        return None
    key_columns = [map(itemgetter(name), records) for name in array_type.names]
    columns = [(schema, map(itemgetter(name), records)) for name, schema in fields]
    return _table(array_type, key_columns, columns)


def _all_are(rows: Sequence[Any], kind: type, length: int) -> bool:
    return set(map(type, rows)) == {kind} and set(map(len, rows)) == {length}


def _table(
    array_type: ArrayType,
    key_columns: Sequence[Iterable[Any]],
    value_columns: Sequence[tuple[Any, Iterable[Any]]],
) -> "pa.Table | None":
    from fxtr.entity_defns.array.arrow import table_from_buffers

    kinds = [Primitive(dim.kind) for dim in array_type.dims]
    buffers: list[bytes] = []
    count = 0
    try:
        for schema, column in [*zip(kinds, key_columns, strict=True), *value_columns]:
            values = list(column)
            count = len(values)
            buffers += pack(schema, values, checked=False)
    except PACKING_ERRORS:
        return None
    return table_from_buffers(array_type, count, buffers)
