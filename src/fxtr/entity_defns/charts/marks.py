"""A measure reduced to the few rows that a chart draws.

Their fields have fixed names (x, color, facet, y, low, high), because Vega would read the dots
and brackets in users' names as paths.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from fxtr.core.wording import counted
from fxtr.entity_defns.charts.layout import Layout, is_binned
from fxtr.entity_defns.charts.measure import Measure
from fxtr.entity_defns.display import cell_text
from fxtr.entity_defns.schema import BOOL, FLOAT, STR

_MAX_POINTS = {"line": 400, "heatmap": 60}
_BINS = 30
_LABEL_LENGTH = 40
# Vega fails on a text that names a member of every JavaScript object, so those get a space.
_JAVASCRIPT_MEMBERS = re.compile(
    r"constructor|to(Locale)?String|valueOf|hasOwnProperty"
    r"|isPrototypeOf|propertyIsEnumerable|__\w+__"
)


@dataclass
class Marks:
    """`labels` orders the categories of each role that is not numeric."""

    name: str
    rows: list[dict[str, Any]] = field(default_factory=list)
    labels: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_share: bool = False


def marks_of(measure: Measure, layout: Layout) -> Marks:
    marks = Marks(shortened(measure.name), is_share=measure.schema == BOOL)
    columns = {role: measure.keys[dim] for role, dim in layout.roles.items()}
    if layout.pooled:
        how = (
            "Counted" if layout.kind == "histogram" else "Share true" if marks.is_share else "Mean"
        )
        marks.notes.append(f"{how} over {', '.join(map(shortened, layout.pooled))}")
    if layout.kind == "histogram":
        marks.rows = _counts(measure, columns)
    else:
        for role, dim in layout.roles.items():
            if is_binned(measure, layout.kind, role, dim):
                columns[role] = _thinned(measure, dim, _MAX_POINTS[layout.kind], marks)
        marks.rows = _means(measure, columns)
    if measure.nulls:
        marks.notes.append(f"{counted(measure.nulls, 'null value')} left out")
    if measure.missing:
        marks.notes.append(f"{measure.missing:,} missing from the estimates")

    for role in ("x", "color", "facet"):
        if role in marks.rows[0] and not (role == "x" and _has_numeric_x(measure, layout)):
            labels = _labels({row[role] for row in marks.rows})
            marks.labels[role] = list(labels.values())
            for row in marks.rows:
                row[role] = labels[row[role]]
    return marks


def _has_numeric_x(measure: Measure, layout: Layout) -> bool:
    if layout.kind == "histogram":
        return measure.schema not in (STR, BOOL)
    return layout.kind == "line" and measure.is_ordered(layout.roles["x"])


def _thinned(measure: Measure, dim: str, limit: int, marks: Marks) -> Any:
    """The keys or, if there are too many, the first key of the run that each belongs to."""
    if measure.sizes[dim] <= limit:
        return measure.keys[dim]
    run = -(-measure.sizes[dim] // limit)
    marks.notes.append(f"Mean of each {run:,} keys of {shortened(dim)}")
    firsts = np.sort(measure.keys[dim].unique().to_numpy())[::run]
    return firsts[np.searchsorted(firsts, measure.keys[dim].to_numpy(), "right") - 1]


def _means(measure: Measure, columns: dict[str, Any]) -> list[dict[str, Any]]:
    numbers = {"y": measure.values, **measure.interval}
    means = _grouped({**columns, **numbers}, list(columns), [(name, "mean") for name in numbers])
    # An average of intervals is no interval, so they show only where nothing was averaged.
    shown = numbers if len(means) == len(measure.values) else ["y"]
    named = {role: means[role] for role in columns} | {n: means[f"{n}_mean"] for n in shown}
    return list(pa.table(named).to_pylist())


def _counts(measure: Measure, columns: dict[str, Any]) -> list[dict[str, Any]]:
    if measure.schema in (STR, BOOL):
        bins = {"x": measure.values.cast(pa.bool_()) if measure.schema == BOOL else measure.values}
    else:
        values = measure.values.to_numpy()
        edges = _bin_edges(values, measure.schema == FLOAT)
        position = np.clip(np.searchsorted(edges, values, "right") - 1, 0, len(edges) - 2)
        bins = {"x": edges[position], "x2": edges[position + 1]}
    counts = _grouped({**columns, **bins}, [*columns, *bins], [([], "count_all")])
    return list(counts.rename_columns({"count_all": "y"}).to_pylist())


def _bin_edges(values: Any, fractional: bool) -> Any:
    """Round edges: a step of 1, 2 or 5 times a power of ten. Whole numbers sit mid-bin."""
    low, high = values.min(), values.max()
    bins = min(_BINS, max(5, 2 * round(len(values) ** 0.5)))
    wanted = max(high / bins - low / bins, abs(low) * 1e-12) if high > low else abs(low) / 10 or 1
    power = 10 ** np.floor(np.log10(wanted))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= wanted)
    if not fractional and step <= 1:
        return np.arange(high - low + 2) + low - 0.5
    first, last = np.floor(low / step), np.ceil(high / step)
    # Rounding the edges keeps 0.3 out of a bin that ends at 3 * 0.1.
    return np.array([float(f"{n * step:.14g}") for n in np.arange(first, max(last, first + 1) + 1)])


def _grouped(columns: dict[str, Any], keys: list[str], aggregations: list[Any]) -> pa.Table:
    return pa.table(columns).group_by(keys, use_threads=False).aggregate(aggregations)


def _labels(keys: set[Any]) -> dict[Any, str]:
    """Short labels that stay distinct, in the order people expect: 7b before 13b."""
    labels, seen = {}, Counter[str]()
    for key in sorted(keys, key=_natural):
        label = shortened(str(key)) or '""'
        seen[label] += 1
        labels[key] = label if seen[label] == 1 else f"{label} ({seen[label]})"
    return labels


def _natural(key: Any) -> Any:
    if not isinstance(key, str):
        return key
    parts = re.split(r"([0-9]{1,18}(?:\.[0-9]{1,18})?)", key[:1000])
    return [float(part) if i % 2 else part for i, part in enumerate(parts)], key


def shortened(text: str) -> str:
    """One line that keeps both ends of the text, since names often differ only in the last part."""
    if len(text) > _LABEL_LENGTH:
        text = f"{text[: _LABEL_LENGTH // 2]}…{text[1 - _LABEL_LENGTH // 2 :]}"
    if _JAVASCRIPT_MEMBERS.fullmatch(text):
        return f"{text} "
    return cell_text(text, 2 * _LABEL_LENGTH)
