"""Two dimensions of a sheet against each other, with the rest aggregated."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fxtr import stats
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.schema import FLOAT, ArrayType, Dim, Nullable
from fxtr.project.columns import Positions, compacted
from fxtr.viewer.data.sheet import Column, Selection, Sheet

AGGREGATES = ("mean", "median", "sum", "min", "max", "count")
MAX_ROWS, MAX_COLUMNS = 100, 40


@dataclass(frozen=True)
class PivotSpec:
    down: Column
    across: Column | None
    measure: Column | None  # None counts rows
    aggregate: str
    confidence: float | None
    cluster: Column | None  # the dimension of independent draws; None if every row is one


class PivotCell(NamedTuple):
    value: float | None
    used: int
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Pivot:
    down: list[Any]
    across: list[Any]
    cells: dict[tuple[int, int], PivotCell]  # by place in `down` and `across`
    left_out: dict[str, int]  # how many more keys each dimension has
    nulls: int


def pivot(sheet: Sheet, selection: Selection, spec: PivotSpec) -> Pivot:
    rows = sheet.select(selection.unsorted)
    down, places, more = _axis(sheet, spec.down, rows, MAX_ROWS)
    across, left_out = [None], {spec.down.name: more}
    cell_of_row, shown = places, places < MAX_ROWS
    if spec.across is not None:
        across, places, left_out[spec.across.name] = _axis(sheet, spec.across, rows, MAX_COLUMNS)
        cell_of_row, shown = cell_of_row * len(across) + places, shown & (places < MAX_COLUMNS)
    rows, cell_of_row = rows[shown], cell_of_row[shown]
    values = pa.array(np.ones(len(rows)))
    if spec.measure is not None:
        values = spec.measure.floats.take(rows)
    if spec.confidence is None:
        cells = _aggregated(cell_of_row, values, spec.aggregate)
    else:
        clusters = rows if spec.cluster is None else sheet.ranks(spec.cluster)[1][rows]
        cells = _estimated(cell_of_row, clusters, values, spec.confidence)
    return Pivot(
        down,
        across,
        {divmod(cell, len(across)): found for cell, found in cells.items()},
        {name: count for name, count in left_out.items() if count},
        values.null_count,
    )


def _axis(
    sheet: Sheet, column: Column, rows: Positions, limit: int
) -> tuple[list[Any], Positions, int]:
    """The first keys that the rows have, each row's place among all of them, and how many more."""
    keys, ranks = sheet.ranks(column)
    used, places = compacted(ranks[rows])
    return keys.take(used[:limit]).to_pylist(), places, max(0, len(used) - limit)


def _aggregated(cell_of_row: Positions, values: pa.Array, aggregate: str) -> dict[int, PivotCell]:
    grouped = pa.table({"cell": cell_of_row, "v": values}).group_by("cell", use_threads=False)
    # Arrow's own median is approximate.
    function = "list" if aggregate == "median" else aggregate
    table = grouped.aggregate([("v", each) for each in dict.fromkeys([function, "count"])])
    results = table[f"v_{function}"]
    if aggregate == "median":
        groups = (group.values.drop_null().to_numpy() for group in results)
        results = pa.array([np.median(group) if len(group) else None for group in groups])
    found = map(PivotCell, results.to_pylist(), table["v_count"].to_pylist())
    return dict(zip(table["cell"].to_pylist(), found, strict=True))


def _estimated(
    cell_of_row: Positions, clusters: Positions, values: pa.Array, confidence: float
) -> dict[int, PivotCell]:
    keys = [np.arange(len(values)), cell_of_row.astype(np.int64), clusters.astype(np.int64)]
    type = ArrayType(tuple(Dim(name, int) for name in ("row", "cell", "cluster")), Nullable(FLOAT))
    table = pa.table([*keys, values], ["d0", "d1", "d2", "value"])
    scores: Array[Any] = Array.from_table(type, table, trusted=True)
    means = stats.mean(scores, by="cell", cluster="cluster", confidence=confidence)
    return {
        cell: PivotCell(each["mean"], each["n"], each["low"], each["high"])
        for (cell,), each in means.items()
    }
