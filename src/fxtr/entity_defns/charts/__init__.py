"""Charts of arrays, chosen from their types and sizes: measure, lay out, reduce to marks, draw."""

from fxtr.entity_defns.charts.drawing import draw
from fxtr.entity_defns.charts.layout import Kind, lay_out
from fxtr.entity_defns.charts.marks import marks_of
from fxtr.entity_defns.charts.measure import measure_of

__all__ = ["Kind", "draw", "lay_out", "marks_of", "measure_of"]
