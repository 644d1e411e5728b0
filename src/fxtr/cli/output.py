"""Printing results. Nothing that passes through here can steer a terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from numbers import Number
from pathlib import Path
from typing import Any

import msgspec
import typer

from fxtr.cli.exits import Mistake
from fxtr.cli.parameters import SHOWN_ROWS
from fxtr.core.text_tables import Grid, fitted, text_table
from fxtr.core.wording import counted, printable
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.flat import flat_rows, flat_schemas
from fxtr.entity_defns.display import cell_text
from fxtr.project.progress import say

ROWS_AT_ONCE = 10_000
_NARROWEST_CELL = 10
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def out(text: str) -> None:
    print(printable(text), flush=True)


def print_json(value: object) -> None:
    print(_escaped(msgspec.json.format(_encode(value))), flush=True)


def print_json_list(items: Iterable[object]) -> None:
    """One item to a line, written as they come."""
    remaining, opening = iter(items), "["
    while lines := list(map(_encode, islice(remaining, ROWS_AT_ONCE))):
        sys.stdout.write(f"{opening}\n" + _escaped(b",\n".join(lines)))
        opening = ","
    print("[]" if opening == "[" else "\n]", flush=True)


def _escaped(data: bytes) -> str:
    """In ASCII, since JSON allows some control characters raw, and a pipe has any encoding."""
    return _BEYOND_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], data.decode())


def row_limit(rows: int | None, as_json: bool) -> int | None:
    """What --rows comes to, where None is no limit."""
    return SHOWN_ROWS if rows is None and not as_json else rows or None


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], whole: int = 0) -> None:
    """Numbers are set to the right. Cells are shortened, except in the first `whole` columns."""
    rows = list(rows)
    limits = [sys.maxsize - 1] * whole + [60] * (len(header) - whole)
    grid: Grid = [list(map(cell_text, row, limits)) for row in [header, *rows]]
    if sys.stdout.isatty():
        grid = fitted(grid, typer.get_terminal_size().columns, _NARROWEST_CELL, whole)
    left = [at for at in range(len(header)) if not any(_is_number(row[at]) for row in rows)]
    out(text_table(grid, left))


def _is_number(cell: object) -> bool:
    return isinstance(cell, Number) and not isinstance(cell, bool)


def print_listing(
    records: Iterable[Mapping[str, Any]],
    rows: int | None,
    as_json: bool,
    columns: Callable[[Any], Mapping[str, Any]],
    empty: str,
) -> None:
    """Records as JSON, or as a table of the cells that `columns` gives for each."""
    limit = row_limit(rows, as_json)
    if as_json:
        print_json_list(islice(records, limit))
        return
    shown = [columns(record) for record in islice(records, limit and limit + 1)]
    if not shown:
        say(empty)
        return
    header = [name for name in shown[0] if any(cells[name] != "" for cells in shown)]
    print_table(header, ([cells[name] for name in header] for cells in shown[:limit]), whole=1)
    if limit and len(shown) > limit:
        say("There are more. To see them all, add: --rows 0")


def present(
    array: Array[Any],
    rows: int | None,
    as_json: bool,
    output: Path | None = None,
    order: Sequence[str] | None = None,
) -> None:
    """Print an array or write it to a file. `order` lists its fields as a table shows them."""
    if output is not None:
        array.write(output)
        say(f"Wrote {counted(len(array), 'row')} to {output}.")
        return
    count = min(row_limit(rows, as_json) or len(array), len(array))
    if as_json:
        parts = (
            array.take(range(start, min(start + ROWS_AT_ONCE, count)))
            for start in range(0, count, ROWS_AT_ONCE)
        )
        print_json_list(record for part in parts for record in part.to_records())
        return
    header, dims = list(flat_schemas(array.type)), len(array.type.dims)
    places = list(range(len(header)))
    if order is not None:
        ranks = {name: dims + rank for rank, name in enumerate(sorted(order))}
        places[dims:] = [ranks[name] for name in order]
    shown = flat_rows(array.take(range(count)))
    print_table([header[at] for at in places], ([row[at] for at in places] for row in shown))
    note_the_rest(count, len(array))


def note_the_rest(shown: int, total: int) -> None:
    if shown < total:
        say(f"{shown:,} of {total:,} rows. For all of them, add --rows 0 or --output FILE.")


def moment(timestamp: float | None) -> str | None:
    """ISO 8601 in the local time zone."""
    if timestamp is None:
        return None
    return datetime.fromtimestamp(timestamp).astimezone().isoformat(timespec="seconds")


def short_moment(iso: str | None) -> str:
    return (iso or "")[:19].replace("T", " ")


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise Mistake(f"{question} If so, add --yes.")
    typer.confirm(printable(question), abort=True, err=True)
