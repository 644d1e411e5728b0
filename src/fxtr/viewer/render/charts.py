"""Charts as images that follow the reader's colour scheme.

As an image, a chart can run no script and follow no link, whatever its data holds.
"""

import base64
from typing import Any

from fxtr.entity_defns.array import Array, ArrayTypeError

_WIDTH = 560
_DARK = """<style>@media (prefers-color-scheme: dark) {
.role-axis text, .role-legend text, .role-title text, .mark-text [fill="black"] { fill: #c5cad3 }
.role-axis-grid line, .background[stroke="#ddd"] { stroke: #2c3139 }
.role-mark [stroke="#222222"], .role-mark [stroke="black"] { stroke: #e4e7ec }
.mark-rect [fill="#222222"] { fill: #e4e7ec }
[fill="#0072B2"] { fill: #3d9bd9 } [stroke="#0072B2"] { stroke: #3d9bd9 }
[fill="#332288"] { fill: #8f80e0 } [stroke="#332288"] { stroke: #8f80e0 }
}</style></svg>"""


def chart_image(chart: Any) -> str:
    """An Altair chart as a `data:` URL. Drawing it fetches nothing."""
    import vl_convert

    spec = {**chart.to_dict(validate=False), "background": "transparent"}
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    themed = svg.rstrip().removesuffix("</svg>") + _DARK
    return "data:image/svg+xml;base64," + base64.b64encode(themed.encode()).decode()


def plot_image(array: Array[Any], **options: Any) -> tuple[str | None, str | None]:
    """The array's own chart, or why it has none."""
    try:
        chart = array.plot(**options)
    except ArrayTypeError as error:
        return None, str(error)
    if isinstance(getattr(chart, "width", None), int):  # one panel, sized for a paper's column
        chart = chart.properties(width=_WIDTH)
    return chart_image(chart), None
