"""Which calls have all the rows that they read."""

from collections.abc import Callable, Mapping, Sequence

from fxtr.experiment.addresses import Key
from fxtr.experiment.graph import Join
from fxtr.runner.alignment import Alignment, JoinError, Slices, align
from fxtr.runner.rows import Rows, after

OnReady = Callable[[Sequence[int]], object]


def when_aligned(
    inputs: Mapping[str, Rows],
    over: tuple[str, ...],
    join: Join,
    replicas: Sequence[Key],
    on_aligned: Callable[[Alignment], object],
    on_error: Callable[[JoinError], object],
) -> None:
    """Align as soon as the keys that matter are known, whether or not any value is."""
    mapped = {
        name: rows
        for name, rows in inputs.items()
        if over and not set(over).isdisjoint(rows.type.names)
    }

    def attempt() -> None:
        keys = {name: (rows.type.names, rows.keys) for name, rows in mapped.items()}
        try:
            alignment = align(keys, over, join, replicas)
        except JoinError as error:
            on_error(error)
        else:
            on_aligned(alignment)

    after([rows.when_keyed for rows in mapped.values()], attempt)


def when_ready(inputs: Mapping[str, Rows], alignment: Alignment, on_ready: OnReady) -> None:
    """Pass each call to `on_ready` once, with others that became ready at the same time."""
    calls = range(len(alignment.keys.tuples))
    unfinished = {name: rows for name, rows in inputs.items() if not rows.done}
    if not calls:
        return
    if not unfinished:
        on_ready(calls)
        return
    arrive = (
        on_ready if len(unfinished) == 1 else _counter([len(unfinished)] * len(calls), on_ready)
    )
    for name, rows in unfinished.items():
        if name in alignment.slices:
            rows.as_they_come(_rows_to_calls(alignment.slices[name], len(rows.cells), arrive))
        else:
            rows.when_done(lambda: arrive(calls))


def _counter(waiting: list[int], on_zero: OnReady) -> OnReady:
    def count_down(indices: Sequence[int]) -> None:
        ready = []
        for index in indices:
            waiting[index] -= 1
            if not waiting[index]:
                ready.append(index)
        if ready:
            on_zero(ready)

    return count_down


def _rows_to_calls(slices: Slices, row_count: int, on_calls: OnReady) -> OnReady:
    on_slices = on_calls
    if not isinstance(slices.of_call, range):
        readers: dict[int, list[int]] = {}
        for call, index in enumerate(slices.of_call):
            readers.setdefault(index, []).append(call)

        def on_slices(indices: Sequence[int]) -> None:
            if calls := [call for index in indices for call in readers.pop(index, ())]:
                on_calls(calls)

    if slices.groups is None:
        return on_slices
    slice_of_row = [0] * row_count
    for index, rows in enumerate(slices.groups):
        for row in rows:
            slice_of_row[row] = index
    count_down = _counter(list(map(len, slices.groups)), on_slices)
    return lambda rows: count_down([slice_of_row[row] for row in rows])
