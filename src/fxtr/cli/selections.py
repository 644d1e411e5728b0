"""The rows of a SELECT, which need be no array: they have no keys, and any of SQL's types."""

from pathlib import Path

import pyarrow as pa

from fxtr.cli.output import (
    ROWS_AT_ONCE,
    note_the_rest,
    present,
    print_json_list,
    print_table,
    row_limit,
)
from fxtr.core.entity_data import EntityID, is_raw_id
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import int_column
from fxtr.entity_defns.query.columns import column_of
from fxtr.entity_defns.schema import STR, Nullable
from fxtr.project.job_nodes import unused_name


def present_selection(
    table: pa.Table, rows: int | None, as_json: bool, output: Path | None
) -> None:
    """Print the rows, or number them and write them to a file."""
    taken: set[str] = set()
    names = [unused_name(name, taken) for name in table.column_names]
    shown = table if output else table.slice(0, row_limit(rows, as_json))
    shown = pa.Table.from_arrays(list(map(_with_ids_as_text, shown.columns)), names)
    records = (record for batch in shown.to_batches(ROWS_AT_ONCE) for record in batch.to_pylist())
    if output:
        dim = unused_name("row", taken)
        numbered = shown.add_column(0, dim, int_column(range(1, len(shown) + 1)))
        present(Array.from_arrow(numbered, dims=[dim]), rows, as_json, output)
    elif as_json:
        print_json_list(records)
    else:
        print_table(names, (list(record.values()) for record in records))
        note_the_rest(len(shown), len(table))


def _with_ids_as_text(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """SQL knows references only as bytes."""
    cells = column.to_pylist() if pa.types.is_large_binary(column.type) else []
    distinct = {cell for cell in cells if cell is not None}
    if not distinct or not all(map(is_raw_id, distinct)):
        return column
    texts = {raw: str(EntityID(raw)) for raw in distinct}
    return column_of(list(map(texts.get, cells)), Nullable(STR))
