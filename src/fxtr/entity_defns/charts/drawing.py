"""Marks as Altair charts, in one plain style."""

from typing import Any

import altair as alt

from fxtr.entity_defns.charts.layout import Layout
from fxtr.entity_defns.charts.marks import Marks, shortened

# Okabe and Ito's colours stay distinct for colour-blind readers; the rest fill up the ten.
_COLORS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#7F7F7F", "#E3D534"]
_COLORS += ["#332288", "#8C510A"]
_INK = "#222222"
_TEXT = {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "labelLimit": 0}
_STYLE: Any = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {**_TEXT, "gridColor": "#E8E8E8", "domainColor": "#666666", "tickColor": "#666666"},
    "legend": {**_TEXT, "titleLimit": 0, "symbolOpacity": 1},
    "header": {**_TEXT, "labelFontSize": 12, "labelFontWeight": "bold"},
    "title": {"anchor": "start", "frame": "group", "fontSize": 14, "subtitleColor": "#555555"},
    # Vega-Lite would paste users' names, not fully escaped, into code that describes each mark.
    "mark": {"color": _COLORS[0], "aria": False},
}


def draw(layout: Layout, marks: Marks, title: str | None) -> alt.TopLevelMixin:
    names = {role: shortened(dim) for role, dim in layout.roles.items()}
    width, height = (240, 170) if "facet" in names else (420, 260)
    if layout.kind == "heatmap":
        chart = _heat_map(marks, names)
    elif layout.kind == "line":
        chart = _lines(marks, names).properties(width=width, height=height)
    elif layout.kind == "bar":
        chart = _bars(marks, names, marks.name).properties(width=width)
    elif "x" in marks.labels:
        chart = _bars(marks, names | {"x": marks.name}, "count").properties(width=width)
    else:
        chart = _histogram(marks, names).properties(width=width, height=height)
    chart = chart.properties(data={"values": marks.rows})
    if "facet" in names:
        panels = marks.labels["facet"]
        facet = alt.Facet("facet:N", title=names["facet"], sort=panels)
        chart = chart.facet(facet, columns=2 if len(panels) == 4 else 3 if len(panels) < 10 else 4)
    note = "; ".join(marks.notes)
    if title:
        chart = chart.properties(title=alt.Title(title, subtitle=note or alt.Undefined))
    elif note:
        small = alt.Title(note, fontSize=11, fontWeight="normal", color="#555555")
        chart = chart.properties(title=small)
    styled: alt.TopLevelMixin = chart.configure(**_STYLE)
    return styled


def _bars(marks: Marks, names: dict[str, str], length_name: str) -> Any:
    """Horizontal, so that long labels stay level."""
    base = alt.Chart()
    if "x" in names:
        base = base.encode(y=_categories(alt.Y, "x", marks, names))
    if "color" in names:
        base = base.encode(yOffset=alt.YOffset("color:N", sort=marks.labels["color"]))
    is_count = length_name == "count"
    axis = alt.Axis(tickCount=6, tickMinStep=1 if is_count else alt.Undefined)
    length = alt.X("y:Q", title=length_name, axis=axis, scale=_scale(marks, is_count), stack=None)
    layers = [
        base.mark_bar(opacity=0.8).encode(
            x=length, tooltip=_tooltip(marks, names), **_color(marks, names)
        )
    ]
    if "low" in marks.rows[0]:
        layers.append(base.mark_rule(color=_INK, strokeWidth=1.3).encode(x="low:Q", x2="high:Q"))
        caps = base.mark_tick(color=_INK, size=7, thickness=1.3, opacity=1, orient="vertical")
        layers += [caps.encode(x="low:Q"), caps.encode(x="high:Q")]
    step = 14 if "color" in names else 24
    return alt.layer(*layers).properties(height=alt.Step(step) if "x" in names else 40)


def _lines(marks: Marks, names: dict[str, str]) -> Any:
    keys = sorted({row["x"] for row in marks.rows})
    x = (
        _categories(alt.X, "x", marks, names)
        if "x" in marks.labels
        else _numbered(keys, names["x"])
    )
    base = alt.Chart().encode(x=x, **_color(marks, names))
    y = alt.Y("y:Q", title=marks.name, scale=alt.Scale(zero=False), axis=alt.Axis(tickCount=6))
    layers = [base.mark_line(strokeWidth=1.8).encode(y=y)]
    if "low" in marks.rows[0]:
        layers.insert(0, base.mark_area(opacity=0.18).encode(y="low:Q", y2="high:Q"))
    if len(keys) <= 30:
        points = base.mark_circle(size=36, opacity=1)
        layers.append(points.encode(y=y, tooltip=_tooltip(marks, names)))
    return alt.layer(*layers)


def _numbered(keys: list[int], title: str) -> alt.X:
    # Sweeps such as 1, 10, 100 need a log scale, or most keys would crowd at the left.
    is_log = len(keys) > 2 and 0 < 4 * keys[len(keys) // 2] <= keys[-1] and keys[0] > 0
    scale = alt.Scale(type="log" if is_log else "linear", zero=False, nice=False, padding=8)
    ticks: Any = {"values": keys, "tickCount": 12} if len(keys) <= 12 else {"tickCount": 6}
    digits = "d" if keys[-1] < 10_000 else ",d"  # a year has no comma
    axis = alt.Axis(tickMinStep=1, format=digits, grid=False, **ticks)
    return alt.X("x:Q", title=title, scale=scale, axis=axis)


def _heat_map(marks: Marks, names: dict[str, str]) -> Any:
    rows, columns = len(marks.labels["x"]), len(marks.labels["color"])
    has_numbers = columns <= 14 and rows <= 40
    width, height = (
        (46, 24) if has_numbers else (max(7, min(46, 420 // columns)), max(7, min(24, 420 // rows)))
    )
    is_level = max(map(len, marks.labels["color"])) * 6.5 < width
    base = alt.Chart().encode(
        x=_categories(alt.X, "color", marks, names, labelAngle=0 if is_level else -45),
        y=_categories(alt.Y, "x", marks, names),
    )
    values = [row["y"] for row in marks.rows]
    low, high = min(values), max(values)
    reach = max(-low, high)
    if low < 0 < high:
        scale = alt.Scale(scheme="redblue", domain=[-reach, reach])
        is_dark = abs(alt.datum.y) > 0.6 * reach
    else:
        scale = alt.Scale(scheme="viridis", domain=[low, high], reverse=True)
        is_dark = alt.datum.y >= low + 0.45 * (high - low)
    fill = alt.Color("y:Q", title=marks.name, scale=scale)
    layers = [base.mark_rect().encode(color=fill, tooltip=_tooltip(marks, names))]
    if has_numbers:
        ink = alt.condition(is_dark, alt.value("white"), alt.value(_INK))
        text = alt.Text("y:Q", format=".3~s" if reach >= 100 else ".2f" if reach >= 0.1 else ".2~g")
        layers.append(base.mark_text(fontSize=10).encode(text=text, color=ink))
    return alt.layer(*layers).properties(width=alt.Step(width), height=alt.Step(height))


def _histogram(marks: Marks, names: dict[str, str]) -> Any:
    bars = alt.Chart().mark_bar(opacity=0.55 if "color" in names else 1, orient="vertical")
    axis = alt.Axis(tickCount=7, grid=False)
    return bars.encode(
        x=alt.X("x:Q", bin="binned", title=marks.name, axis=axis),
        x2="x2:Q",
        y=alt.Y("y:Q", title="count", stack=None, axis=alt.Axis(tickCount=5, tickMinStep=1)),
        **_color(marks, names),
    )


def _categories(channel: Any, role: str, marks: Marks, names: dict[str, str], **axis: Any) -> Any:
    return channel(
        f"{role}:N",
        title=names[role],
        scale=alt.Scale(domain=marks.labels[role]),
        axis=alt.Axis(ticks=False, labelPadding=6, labelOverlap=True, maxExtent=600, **axis),
    )


def _color(marks: Marks, names: dict[str, str]) -> dict[str, Any]:
    if "color" not in names:
        return {}
    labels = marks.labels["color"]
    palette: Any = {"range": _COLORS} if len(labels) <= len(_COLORS) else {"scheme": "tableau20"}
    scale = alt.Scale(domain=labels, **palette)
    return {"color": alt.Color("color:N", title=names["color"], scale=scale)}


def _scale(marks: Marks, is_count: bool) -> alt.Scale:
    return alt.Scale(domain=[0, 1]) if marks.is_share and not is_count else alt.Scale()


def _tooltip(marks: Marks, names: dict[str, str]) -> list[alt.Tooltip]:
    titles = {**names, "y": marks.name, "low": "low", "high": "high"}
    return [
        alt.Tooltip(
            f"{field}:N" if field in names else f"{field}:Q",
            title=title.replace("\\", "/"),  # Vega-Lite pastes it into code without escaping these.
            format=alt.Undefined if field in names else ".4~g",
        )
        for field, title in titles.items()
        if field in marks.rows[0]
    ]
