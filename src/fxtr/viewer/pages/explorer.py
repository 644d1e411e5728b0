"""Any sheet as a table, a heat map or a chart, with the reader's filters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fxtr.entity_defns.chart_files import CHART_FORMATS
from fxtr.experiment.addresses import Key
from fxtr.project.columns import Positions
from fxtr.project.key_sets import KeySet
from fxtr.viewer.data.conditions import spell_key
from fxtr.viewer.data.pivot import AGGREGATES, PivotSpec, pivot
from fxtr.viewer.data.scores import score_of
from fxtr.viewer.data.sheet import Column, Selection, Sheet
from fxtr.viewer.errors import BadRequest
from fxtr.viewer.pages.visit import Download
from fxtr.viewer.render.charts import plot_image
from fxtr.viewer.render.heat_map import HeatMap, heat_map
from fxtr.viewer.render.tables import Table, table_of
from fxtr.viewer.urls import FILTER, Url

PAGE_ROWS = 50
FORMATS = ("csv", "jsonl", "parquet")
INTERVALS = {"90": 0.9, "95": 0.95, "99": 0.99}
NONE = "-"  # a choice of no dimension, as opposed to no choice
_MAX_CHOICES = 100
_COMPARED_KEYS = 10
_PIVOTING = ("down", "across", "of", "aggregate", "interval", "cluster")
_PLOTTING = ("field", "x", "color", "facet")


class Filter(NamedTuple):
    name: str
    text: str
    choices: list[str] | None
    hint: str


class Neighbours(NamedTuple):
    """Where one row stands among those that the reader is going through."""

    place: int  # from 1
    total: int
    previous: Key | None
    next: Key | None

    @property
    def page(self) -> int | None:
        return (self.place - 1) // PAGE_ROWS + 1 if self.place > PAGE_ROWS else None


@dataclass
class Explorer:
    sheet: Sheet
    url: Url
    link: Callable[[Key], Url] | None = None
    problem: str | None = None  # what is wrong with the URL's selection
    score: Column | None = None  # what "worst first" sorts by
    aggregates, intervals = AGGREGATES, INTERVALS
    formats, chart_formats = FORMATS, CHART_FORMATS

    def __post_init__(self) -> None:
        self.selection = self.url.selection
        try:
            self.positions: Positions = self.sheet.select(self.selection)
        except BadRequest as error:
            self.positions, self.problem = self.sheet.order(None)[:0], str(error)
        self.modes = ["table", *(["pivot", "chart"] if self.sheet.dims else [])]
        self.mode = self.url.get("show") if self.url.get("show") in self.modes else "table"
        self.pages = max(1, -(-len(self.positions) // PAGE_ROWS))
        self.page = min(self.url.page, self.pages)
        self.start = (self.page - 1) * PAGE_ROWS

    @cached_property
    def table(self) -> Table:
        return table_of(self.sheet, self.positions[self.start : self.start + PAGE_ROWS], self.link)

    @cached_property
    def heat_map(self) -> HeatMap:
        spec, narrowing = self._pivot_spec(), self.selection.unsorted
        choices = tuple(map(self.url.get, _PIVOTING))
        found = self.sheet.remember(
            ("pivot", narrowing, choices), lambda: pivot(self.sheet, narrowing, spec)
        )
        return heat_map(found, spec, self.mode_url("table"))

    @cached_property
    def chart(self) -> tuple[str | None, str | None]:
        return chart_of(self.sheet, self.selection.unsorted, **self._chart_options)

    @property
    def fields(self) -> list[str]:
        """The struct's fields that a chart can show."""
        columns = self.sheet.columns.values()
        return [each.path[0] for each in columns if len(each.path) == 1 and each.is_sortable]

    @property
    def kept(self) -> dict[str, str]:
        """The parameters that the form has no control for."""
        controlled = {"q", "page", *_PIVOTING, *_PLOTTING}
        params = self.url.params.items()
        return {n: t for n, t in params if n not in controlled and not n.startswith(FILTER)}

    @property
    def unfiltered_url(self) -> Url:
        filters = [name for name in self.url.params if name.startswith(FILTER)]
        return self.url.but(dict.fromkeys(filters), q=None, page=None, sort=None, desc=None)

    def mode_url(self, mode: str) -> Url:
        show = None if mode == "table" else mode
        return self.url.but(dict.fromkeys([*_PIVOTING, *_PLOTTING]), show=show, page=None)

    def sort_url(self, column: Column) -> Url:
        """Ascending, then descending, then back to key order."""
        if self.selection.sort != column.name:
            return self.url.but(sort=column.name, desc=None, page=None)
        if not self.selection.descending:
            return self.url.but(desc=1, page=None)
        return self.url.but(sort=None, desc=None, page=None)

    def filter(self, column: Column) -> Filter:
        text, choices = self.url.get(FILTER + column.name), None
        if column.kind == "bool":
            choices = ["true", "false", *["null"] * bool(column.data.null_count)]
        elif column.is_key and len(keys := self.sheet.ranks(column)[0]) <= _MAX_CHOICES:
            choices = list(map(spell_key, keys.to_pylist()))
        if choices is not None and text and text not in choices:
            choices.append(text)
        hint = "< > 1..5" if column.kind == "number" else "is" if column.is_key else "contains"
        return Filter(FILTER + column.name, text, choices, hint)

    def download(self, name: str) -> Download | None:
        if not (format := self.url.get("download")):
            return None
        if format in CHART_FORMATS:
            return Download(self.sheet.subset(self.selection), name, format, self._chart_options)
        if format not in FORMATS:
            raise BadRequest(f"The formats are {', '.join(FORMATS + CHART_FORMATS)}.")
        return Download(self.sheet.subset(self.selection), name, format)

    @property
    def _chart_options(self) -> dict[str, str]:
        return {name: text for name in _PLOTTING if (text := self.url.get(name))}

    def _pivot_spec(self) -> PivotSpec:
        """What the reader did not choose: dimensions of a few names, clustered by the largest."""
        sheet, get = self.sheet, self.url.get
        sliced = dict(self.selection.filters)
        sizes = {column: len(sheet.ranks(column)[0]) for column in sheet.dims}

        def preference(column: Column) -> tuple[bool, bool, bool, int]:
            size = 1 if column.name in sliced else sizes[column]
            is_many = size > _COMPARED_KEYS
            # Samples and folds are numbered, and are rarely what a reader wants to compare.
            return size == 1, is_many, column.kind != "text", size if is_many else -size

        free = sorted(sizes, key=preference)

        def take(param: str, default: Column | None) -> Column | None:
            chosen = next((each for each in free if each.name == get(param)), default)
            if chosen is None or (get(param) == NONE and param != "down"):
                return None
            free.remove(chosen)
            return chosen

        first = free[0]
        down = take("down", next((each for each in free if each.name != get("across")), first))
        across = take("across", free[0] if free and sizes[free[0]] <= _MAX_CHOICES else None)
        cluster = take("cluster", max(free, key=sizes.__getitem__, default=None))
        measure = next((c for c in sheet.measures() if c.name == get("of")), None)
        measure = measure or self.score or score_of(sheet.measures())
        aggregate = get("aggregate") if get("aggregate") in AGGREGATES else "mean"
        aggregate = aggregate if measure else "count"
        confidence = INTERVALS.get(get("interval")) if aggregate == "mean" else None
        return PivotSpec(down or first, across, measure, aggregate, confidence, cluster)


def chart_of(sheet: Sheet, narrowing: Selection, **chosen: str) -> tuple[str | None, str | None]:
    return sheet.remember(
        ("chart", narrowing, *chosen.items()), lambda: plot_image(sheet.subset(narrowing), **chosen)
    )


def neighbours(keys: KeySet, order: Positions, key: Key) -> Neighbours | None:
    """Where a key stands among the keys at the positions `order`, if it is one of them."""
    position = keys.find(key)
    if position is None or not (found := order == position).any():
        return None
    place = int(found.argmax())
    previous = keys.key(order[place - 1]) if place else None
    following = keys.key(order[place + 1]) if place + 1 < len(order) else None
    return Neighbours(place + 1, len(order), previous, following)
