"""Running a project's own views, and showing what they return."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
from markupsafe import Markup

from fxtr.entity_defns.array import Array
from fxtr.runner.failures import describe
from fxtr.store.records import Failure
from fxtr.viewer.custom_views import View
from fxtr.viewer.render.charts import chart_image
from fxtr.viewer.render.tables import loose_cells
from fxtr.viewer.render.templates import render
from fxtr.viewer.render.text import markdown

MAX_ROWS = 200


def run_view(view: View, call: Callable[[], Any]) -> Markup | Failure:
    """What the view shows or, if it is broken, its error."""
    try:
        return Markup('<div class="custom">{}</div>').format(_shown(call()))
    except (Exception, SystemExit) as error:
        return describe(error, view)


def _shown(returned: Any) -> Markup:
    import altair as alt

    match returned:
        case str():
            return markdown(returned)
        case Array():
            first = returned.take(range(min(len(returned), MAX_ROWS)))
            return _table(first.to_records(), len(returned))
        case alt.TopLevelMixin():
            return Markup('<img class="chart" alt="Chart" src="{}">').format(chart_image(returned))
        case [Mapping(), *_]:
            return _table(returned[:MAX_ROWS], len(returned))
        case list() | tuple():
            return Markup().join(_shown(each) for each in returned)
    if hasattr(returned, "__arrow_c_stream__"):
        table = pa.table(returned)
        return _table(table.slice(0, MAX_ROWS).to_pylist(), len(table))
    raise TypeError(
        "A view returns Markdown text, a table, an Altair chart or a list of these, not"
        f" {type(returned).__name__}."
    )


def _table(records: Sequence[Mapping[Any, Any]], total: int) -> Markup:
    names = list(dict.fromkeys(name for record in records for name in record))
    columns = [loose_cells([record.get(name) for record in records]) for name in names]
    rows = list(zip(*columns, strict=True))
    return Markup(render("parts/records.html", names=names, rows=rows, total=total))
