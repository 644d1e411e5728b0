"""Ranking and numbering the rows of Arrow columns.

Columns cross to and from NumPy by their buffers, since Arrow's own conversions import pandas.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Positions: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]


def ranked(column: pa.Array) -> tuple[pa.Array, Positions]:
    """A column's distinct values in order, with null last, and each row's place among them."""
    encoded = column.dictionary_encode(null_encoding="encode")
    order = pc.sort_indices(encoded.dictionary)
    ranks = np.empty(len(order), np.int32)
    ranks[_positions(order)] = np.arange(len(order))
    return encoded.dictionary.take(order), ranks[_positions(encoded.indices)]


def compacted(numbers: Positions) -> tuple[Positions, Positions]:
    """`ranked` for numbers that are not negative. Unless they are sparse, it needs no sort."""
    if _are_sparse(numbers):
        return np.unique(numbers, return_inverse=True)
    used = np.zeros(numbers.max(initial=-1) + 1, np.bool_)
    used[numbers] = True
    return np.flatnonzero(used), (np.cumsum(used) - 1)[numbers]


def numbered(columns: Iterable[pa.Array], rows: int) -> Positions:
    """Each row's place among the distinct rows of these columns, in order."""
    numbers: Positions = np.zeros(rows, np.int64)
    for distinct, ranks in map(ranked, columns):
        if _are_sparse(numbers):  # and might overflow
            numbers = compacted(numbers)[1]
        numbers = numbers * len(distinct) + ranks
    return compacted(numbers)[1]


def last_rows(numbers: Positions) -> Positions:
    """For each number that `numbered` gave, the last row that has it."""
    rows = np.zeros(numbers.max(initial=-1) + 1, np.int64)
    rows[numbers] = np.arange(len(numbers))
    return rows


def masked(numbers: NDArray[Any], nulls: Mask) -> pa.Array:
    buffers = [np.packbits(~nulls, bitorder="little"), np.ascontiguousarray(numbers)]
    kind = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(kind, len(numbers), list(map(pa.py_buffer, buffers)))


def take_or_null(values: pa.Array, positions: Positions) -> pa.Array:
    """The values at these positions, with null for each -1."""
    return values.take(masked(positions, positions < 0))


def _are_sparse(numbers: Positions) -> bool:
    return bool(numbers.max(initial=0) > 4 * len(numbers))


def _positions(column: pa.Array) -> Positions:
    return np.asarray(np.from_dlpack(column), np.int64)
