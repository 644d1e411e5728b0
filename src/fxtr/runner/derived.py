"""Nodes that only rearrange other nodes' rows: queries, `combine` and `stack`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.query import Query, QueryError
from fxtr.entity_defns.schema import ArrayType
from fxtr.experiment.graph import Join
from fxtr.runner.alignment import Alignment
from fxtr.runner.cells import decode_all, encode, picker
from fxtr.runner.readiness import when_aligned, when_ready
from fxtr.runner.rows import Keys, Rows, Stacker, after

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun

Fail = Callable[[Exception], None]


def combine(inputs: Mapping[str, Rows], join: Join, result: Rows, fail: Fail) -> None:
    def connect(alignment: Alignment) -> None:
        def column(name: str, rows: Sequence[int]) -> list[msgspec.Raw]:
            cells, slices = inputs[name].cells, alignment.slices.get(name)
            return [msgspec.Raw(cells[slices.of_call[row] if slices else 0]) for row in rows]

        def fill(rows: Sequence[int]) -> None:
            fields = zip(*(column(name, rows) for name in names), strict=True)
            result.fill(rows, [encode(dict(zip(names, each, strict=True))) for each in fields])

        names = sorted(inputs)
        result.set_keys(alignment.keys)
        when_ready(inputs, alignment, fill)

    when_aligned(inputs, result.type.names, join, (), connect, fail)


def stack(inputs: Mapping[Any, Rows], result: Rows) -> None:
    keys = sorted(inputs)
    part_type = ArrayType(result.type.dims[1:], result.type.schema)
    stacker = Stacker(result, Keys([(key,) for key in keys]), part_type)
    for index, key in enumerate(keys):
        stacker.attach(index, inputs[key])


def query(run: "JobRun", query: Query, sources: Sequence[Rows], result: Rows, fail: Fail) -> None:
    def evaluate_whole() -> None:
        arrays = [rows.array() for rows in sources]
        run.in_thread(partial(query.evaluate, arrays, run.objects), result.set_array, fail)

    if query.row_wise() is None:
        after([rows.when_done for rows in sources], evaluate_whole)
    else:
        sources[0].when_keyed(lambda: _RowWiseQuery(run, query, sources[0], result, fail))


class _RowWiseQuery:
    """Each row of the result comes from one row of the source, so none waits for another."""

    def __init__(self, run: "JobRun", query: Query, source: Rows, result: Rows, fail: Fail) -> None:
        plan = query.row_wise()
        assert plan is not None
        self._run, self._query, self._path = run, query, plan.path
        self._source, self._result, self._fail = source, result, fail
        self._place_of: dict[int, int] | None = None
        self._queued: list[int] = []
        self._evaluating = False
        keys = self._select(plan.selected) if plan.selected else source.keys
        if not result.type.dims and not keys.tuples:
            wanted = {source.type.names[position]: key for position, key in plan.selected.items()}
            fail(QueryError(f"sel({wanted}) matches no row, but a single value needs one."))
            return
        result.set_keys(keys)
        source.as_they_come(self._arrive)

    def _select(self, selected: Mapping[int, int | str]) -> Keys:
        names, keys = self._source.type.names, self._source.keys.tuples
        fixed = picker(names, [names[position] for position in selected])
        rest = picker(names, [name for i, name in enumerate(names) if i not in selected])
        wanted = tuple(selected.values())
        rows = [row for row, key in enumerate(keys) if fixed(key) == wanted]
        self._place_of = {row: place for place, row in enumerate(rows)}
        return Keys([rest(keys[row]) for row in rows])

    def _arrive(self, rows: Sequence[int]) -> None:
        if self._place_of is not None:
            rows = [row for row in rows if row in self._place_of]
        if self._path is None:
            self._queued += rows
            self._evaluate()
            return
        cells = list(map(self._source.cells.__getitem__, rows))
        if self._path:
            values = decode_all(cells)
            for name in self._path:
                values = [None if value is None else value[name] for value in values]
            cells = list(map(encode, values))
        self._fill(rows, cells)

    def _evaluate(self) -> None:
        """One evaluation at a time: rows that arrive meanwhile go together in the next."""
        if self._evaluating or not self._queued:
            return
        rows, self._queued, self._evaluating = sorted(self._queued), [], True
        source = self._source
        array = source.array() if len(rows) == len(source.cells) else source.take(rows)

        def evaluated(values: Array[Any]) -> None:
            self._evaluating = False
            self._fill(rows, list(map(encode, values.plain_values())))
            self._evaluate()

        run = self._run
        run.in_thread(partial(self._query.evaluate, [array], run.objects), evaluated, self._fail)

    def _fill(self, rows: Sequence[int], cells: list[bytes]) -> None:
        place_of = self._place_of
        self._result.fill(rows if place_of is None else [place_of[row] for row in rows], cells)
