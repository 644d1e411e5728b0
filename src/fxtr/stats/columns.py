"""Arrays as NumPy columns, and back."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import one_chunk, struct_column
from fxtr.entity_defns.query.columns import constant, convert
from fxtr.entity_defns.schema import FLOAT, ArrayType
from fxtr.project.columns import masked
from fxtr.project.key_sets import KeySet

Floats: TypeAlias = NDArray[np.float64]


def floats(column: pa.Array | pa.ChunkedArray) -> Floats:
    """Bools or numbers as floats, with NaN for null."""
    filled = convert(one_chunk(column), FLOAT).fill_null(constant(np.nan, FLOAT))
    return np.asarray(np.from_dlpack(filled), np.float64)


def to_array(type: ArrayType, keys: KeySet, fields: Mapping[str, NDArray[Any]]) -> Array[Any]:
    """An array of structs, with null for NaN."""
    parts = {name: masked(column, np.isnan(column)) for name, column in fields.items()}
    value = struct_column(parts, keys.size)
    return Array.from_table(type, keys.only(type.names).with_values(value))
