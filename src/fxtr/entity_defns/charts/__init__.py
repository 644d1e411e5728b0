"""Charts of arrays, chosen from their types and sizes."""

from typing import Any

import altair as alt

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.charts.drawing import draw
from fxtr.entity_defns.charts.layout import Kind, lay_out
from fxtr.entity_defns.charts.marks import marks_of
from fxtr.entity_defns.charts.measure import measure_of

__all__ = ["plot"]


def plot(
    array: Array[Any],
    *,
    kind: Kind | None = None,
    field: str | None = None,
    x: str | None = None,
    color: str | None = None,
    facet: str | None = None,
    title: str | None = None,
) -> alt.TopLevelMixin:
    """An Altair chart of the array. `.save("name.svg")` and `.save("name.png")` work offline.

    `field` picks what to draw from a struct. `x`, `color` and `facet` name the dimensions for the
    main axis, the colours (a heat map's columns) and the panels. Dimensions without a role are
    averaged over, as the subtitle then says. Raises `ArrayTypeError` if nothing can be drawn.
    """
    measure = measure_of(array, field)
    layout = lay_out(measure, kind, x, color, facet)
    return draw(layout, marks_of(measure, layout), title)
