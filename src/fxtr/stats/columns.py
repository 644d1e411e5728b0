"""Arrays as NumPy columns, and back."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import array_table, int_column, one_chunk, struct_column
from fxtr.entity_defns.query.columns import constant, convert
from fxtr.entity_defns.schema import FLOAT, ArrayType

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Keys: TypeAlias = dict[str, pa.Array]


def keys_of(array: Array[Any]) -> Keys:
    return dict(zip(array.type.names, map(one_chunk, array.table.columns[:-1]), strict=True))


def values_of(array: Array[Any]) -> pa.Array:
    return one_chunk(array.table["value"])


def floats(column: pa.Array) -> Floats:
    """Bools or numbers as floats, with NaN for null."""
    filled = convert(column, FLOAT).fill_null(constant(np.nan, FLOAT))
    return np.asarray(np.from_dlpack(filled), np.float64)


def masked(numbers: NDArray[Any], nulls: NDArray[np.bool_]) -> pa.Array:
    """`pyarrow.array` would do, but it spends half a second importing pandas."""
    buffers = [np.packbits(~nulls, bitorder="little"), np.ascontiguousarray(numbers)]
    kind = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(kind, len(numbers), list(map(pa.py_buffer, buffers)))


def take(keys: Keys, positions: Ints) -> Keys:
    return {name: column.take(int_column(positions)) for name, column in keys.items()}


def numbered(columns: Sequence[pa.Array], rows: int) -> Ints:
    """A number for each row, counting from 0 and equal for rows that are equal in all columns."""
    numbers = np.zeros(rows, np.int64)
    for position, column in enumerate(columns):
        encoded = column.dictionary_encode(null_encoding="encode")
        codes = np.from_dlpack(encoded.indices).astype(np.int64)
        numbers = numbers * len(encoded.dictionary) + codes
        if position:
            numbers = numbered([int_column(numbers)], rows)
    return numbers


def representatives(numbers: Ints) -> Ints:
    """For each number that `numbered` gave, the position of a row that has it."""
    positions = np.zeros(numbers.max(initial=-1) + 1, np.int64)
    positions[numbers] = np.arange(len(numbers))
    return positions


def to_array(type: ArrayType, keys: Keys, fields: Mapping[str, NDArray[Any]]) -> Array[Any]:
    """An array of structs, with null for NaN."""
    parts = {name: masked(column, np.isnan(column)) for name, column in fields.items()}
    value = struct_column(parts, len(fields["n"]))
    return Array.from_table(type, array_table([keys[name] for name in type.names], value))
