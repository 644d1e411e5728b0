"""A pivot as a shaded table whose cells lead to their rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from fxtr.viewer.data.pivot import Pivot, PivotSpec
from fxtr.viewer.render.figures import number_format
from fxtr.viewer.urls import Url, slicing

SHADES = 8  # the style sheet has the classes heat0 to heat7


class Tile(NamedTuple):
    text: str
    interval: str | None
    used: int
    style: str
    href: Url


@dataclass
class HeatMap:
    spec: PivotSpec
    pivot: Pivot
    rows: list[tuple[Any, list[Tile | None]]]
    low: str | None
    high: str | None


def heat_map(pivot: Pivot, spec: PivotSpec, table: Url) -> HeatMap:
    values = [cell.value for cell in pivot.cells.values() if cell.value is not None]
    low, high = min(values, default=0), max(values, default=0)
    bounds = [bound for cell in pivot.cells.values() for bound in (cell.low, cell.high)]
    rounded = number_format([*values, *bounds])
    names = [column.name for column in (spec.down, spec.across) if column]

    def tile(row: int, column: int) -> Tile | None:
        if (cell := pivot.cells.get((row, column))) is None:
            return None
        href = table.but(slicing(names, (pivot.down[row], pivot.across[column])))
        if cell.value is None:
            return Tile("null", None, 0, "null", href)
        share = (cell.value - low) / (high - low) if 0 < high - low < float("inf") else 0
        interval = None
        if cell.low is not None and cell.high is not None:
            interval = f"{rounded(cell.low)} to {rounded(cell.high)}"
        style = f"heat{round(share * (SHADES - 1))}"
        return Tile(rounded(cell.value), interval, cell.used, style, href)

    rows = [
        (key, [tile(row, column) for column in range(len(pivot.across))])
        for row, key in enumerate(pivot.down)
    ]
    ends = (rounded(low), rounded(high)) if values else (None, None)
    return HeatMap(spec, pivot, rows, *ends)
