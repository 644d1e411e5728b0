"""Which kind of chart suits a measure, and which dimension goes where."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from fxtr.entity_defns.array import ArrayTypeError
from fxtr.entity_defns.charts.measure import Measure
from fxtr.entity_defns.schema import BOOL, STR

Kind: TypeAlias = Literal["bar", "line", "heatmap", "histogram"]

# The most keys that each role shows legibly: when chosen here, and when asked for.
MAX_AXIS, MAX_COLORS, MAX_PANELS = 60, 10, 12
_LIMITS_ON_REQUEST = {"x": 300, "color": 20, "facet": 48}
_MAX_GROUPED_BARS = 4

# Dimensions with these names number repeats or items, so their keys are no axis.
_REPEATS = {
    *("attempt", "draw", "fold", "rep", "repeat", "replica", "run", "sample", "seed", "trial"),
    *("case", "example", "i", "id", "index", "item", "problem", "question", "row"),
}


@dataclass(frozen=True)
class Layout:
    kind: Kind
    roles: dict[str, str]  # the dimension for each of "x", "color" and "facet" that is in use
    pooled: list[str]  # the other dimensions that have several keys


def lay_out(
    measure: Measure, kind: Kind | None, x: str | None, color: str | None, facet: str | None
) -> Layout:
    if kind not in (None, *get_args(Kind)):
        raise ArrayTypeError(f"kind is one of {get_args(Kind)}, not {kind!r}.")
    asked = {"x": x, "color": color, "facet": facet}
    roles = {role: dim for role, dim in asked.items() if dim is not None}
    for dim in roles.values():
        if dim not in measure.keys or list(roles.values()).count(dim) > 1:
            raise ArrayTypeError(
                f"x, color and facet take different dimensions among {list(measure.keys)}, "
                f"so {dim!r} does not fit."
            )
    free = _free_dimensions(measure, kind, roles)
    if measure.schema == STR and kind not in (None, "histogram"):
        raise ArrayTypeError(f"The values are labels, so they make no {kind} chart, only counts.")
    if measure.schema == STR:
        kind = "histogram"
    if kind != "histogram" and x is None and free:
        ordered = [dim for dim in free if measure.is_ordered(dim) and kind != "bar"]
        roles["x"] = max(ordered or free, key=measure.sizes.__getitem__)
        free.remove(roles["x"])
    kind = kind or _kind(measure, roles, free)

    # A histogram's colours would hide each other, so it takes panels unless colours are asked for.
    if kind != "histogram" or measure.schema == STR:
        _assign(roles, "color", free, measure, MAX_COLORS if kind != "heatmap" else None)
    _assign(roles, "facet", free, measure, MAX_PANELS)
    _check(measure, kind, roles)
    pooled = [d for d, size in measure.sizes.items() if size > 1 and d not in roles.values()]
    return Layout(kind, roles, pooled)


def _free_dimensions(measure: Measure, kind: Kind | None, roles: dict[str, str]) -> list[str]:
    """The dimensions without a role that are worth showing."""
    sizes = measure.sizes
    showable = [
        dim
        for dim in sizes
        if dim not in roles.values() and (measure.is_ordered(dim) or sizes[dim] <= MAX_AXIS)
    ]
    varied = [dim for dim in showable if sizes[dim] > 1]
    if not varied and all(size == 1 for size in sizes.values()):
        return showable[:1]
    if measure.interval:
        return varied
    telling = [dim for dim in varied if not _numbers_repeats(measure, dim)]
    needed = {None: 0, "histogram": 0, "heatmap": 2}.get(kind, 1) - len(roles.keys() - {"facet"})
    return telling if len(telling) >= needed else varied


def _numbers_repeats(measure: Measure, dim: str) -> bool:
    name = dim.lower()
    is_many = measure.is_ordered(dim) or measure.sizes[dim] > MAX_PANELS or measure.schema == STR
    return is_many and (name in _REPEATS or name.endswith("_id"))


def _kind(measure: Measure, roles: dict[str, str], free: list[str]) -> Kind:
    if "x" not in roles:
        is_one_bar = measure.schema == BOOL or (measure.interval and len(measure.values) == 1)
        return "bar" if is_one_bar or "color" in roles else "histogram"
    fewest = min((measure.sizes[dim] for dim in free), default=0) if "color" not in roles else 0
    if measure.is_ordered(roles["x"]) and measure.sizes[roles["x"]] > 1:
        return "heatmap" if fewest > MAX_PANELS else "line"
    return "heatmap" if fewest > (MAX_PANELS if measure.interval else _MAX_GROUPED_BARS) else "bar"


def _assign(
    roles: dict[str, str], role: str, free: list[str], measure: Measure, limit: int | None
) -> None:
    """Give a vacant role to the smallest dimension that fits or, with no limit, the largest."""
    fitting = [dim for dim in free if limit is None or measure.sizes[dim] <= limit]
    if fitting and role not in roles:
        roles[role] = (min if limit else max)(fitting, key=measure.sizes.__getitem__)
        free.remove(roles[role])


def is_binned(measure: Measure, kind: Kind, role: str, dim: str) -> bool:
    """Whether a dimension lies along a numeric axis, where any number of keys will fit."""
    on_axis = (kind, role) in (("line", "x"), ("heatmap", "x"), ("heatmap", "color"))
    return on_axis and measure.is_ordered(dim)


def _check(measure: Measure, kind: Kind, roles: dict[str, str]) -> None:
    if kind == "histogram" and "x" in roles:
        raise ArrayTypeError("A histogram has the values on its x axis. Use color or facet.")
    if kind == "line" and "x" not in roles:
        raise ArrayTypeError("A line needs a dimension for x, and none is small enough to show.")
    if kind == "heatmap" and not {"x", "color"} <= roles.keys():
        raise ArrayTypeError("A heat map needs two dimensions that are small enough to show.")
    for role, dim in roles.items():
        limit = _LIMITS_ON_REQUEST["x" if kind == "heatmap" and role == "color" else role]
        if measure.sizes[dim] > limit and not is_binned(measure, kind, role, dim):
            raise ArrayTypeError(
                f"{dim!r} has {measure.sizes[dim]:,} keys, and {role} can show {limit}. "
                "Choose some with filter() or limit()."
            )
