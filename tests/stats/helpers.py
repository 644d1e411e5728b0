import numpy as np
import pyarrow as pa

from fxtr import Array


def from_numpy(values, *dims):
    """An array keyed by position, with null for NaN."""
    keys = {f"d{i}": index.ravel() for i, index in enumerate(np.indices(values.shape))}
    cells = pa.array(values.ravel().astype(float), from_pandas=True)
    return Array.from_table(
        (dict.fromkeys(dims, int), float | None), pa.table({**keys, "value": cells})
    )
