"""An array's chart as a file."""

from pathlib import Path
from typing import Any

from fxtr.core.atomic_files import replacing
from fxtr.entity_defns.array import Array

CHART_FORMATS = ("svg", "png", "pdf")
_PRINT_PPI = 300


def write_chart(array: Array[Any], path: Path, **options: Any) -> None:
    """Write `array.plot(**options)` in the format that the name ends with."""
    chart = array.plot(**options)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        chart.save(partial, ppi=_PRINT_PPI)
