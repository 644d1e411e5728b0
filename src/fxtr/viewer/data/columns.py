"""Work on whole Arrow columns."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Positions: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]


def ranked(column: pa.Array) -> tuple[pa.Array, Positions]:
    """A column's distinct values in order, and each row's place among them. It has no nulls."""
    encoded = column.dictionary_encode()
    order = pc.array_sort_indices(encoded.dictionary).to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return encoded.dictionary.take(order), ranks[encoded.indices.to_numpy()]


def key_order(keys: Sequence[pa.Array], count: int) -> Positions:
    """Positions in key order. Of the rows that share a key, only the last is there."""
    if not keys or not count:
        return np.arange(count)[-1:]
    ranks = [ranked(column)[1] for column in keys]
    order = np.lexsort(ranks[::-1])
    differs = np.any([np.diff(each[order]) for each in ranks], axis=0)
    return np.asarray(order[np.append(differs, True)])


def as_mask(flags: pa.Array) -> Mask:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def any_leaf(column: pa.Array, test: Callable[[pa.Array], Mask]) -> Mask:
    """For each row, whether a value at any depth of its lists and structs passes the test."""
    found = np.zeros(len(column), np.bool_)
    if pa.types.is_struct(column.type):
        for field in column.flatten():
            found |= any_leaf(field, test)
    elif pa.types.is_large_list(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        owners = np.repeat(np.arange(len(column)), lengths)
        found[owners[any_leaf(column.flatten(), test)]] = True
    else:
        found = test(column)
    return found
