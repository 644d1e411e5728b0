"""Parquet. Files that fxtr writes carry the array's type."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.errors import ArrayError
from fxtr.entity_defns.files.source import Source
from fxtr.entity_defns.tabular import Table
from fxtr.entity_defns.tabular.arrow_tables import as_table

MAX_CELLS = 1_000_000_000
"""Parquet packs repeated cells so tightly that a small file can exceed any memory."""


def read(source: Source) -> Table:
    source.path.stat()  # A missing file is not a damaged one.
    try:
        with pq.ParquetFile(source.path) as file:
            if (cells := file.metadata.num_rows * file.metadata.num_columns) > MAX_CELLS:
                raise ArrayError(f"The file holds {cells:,} cells, over {MAX_CELLS:,}. Split it.")
            return as_table(file.read())
    except (pa.ArrowException, OSError) as error:
        raise ArrayError(f"This is not a readable Parquet file: {error}") from None


def write(array: Array[Any], path: Path) -> None:
    try:
        pq.write_table(array.to_arrow(), path)
    except pa.ArrowNotImplementedError as error:
        raise ArrayError(f"Parquet cannot hold {array.type}: {error}. Use .jsonl.") from None
