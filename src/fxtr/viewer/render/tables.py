"""Rows of a sheet as short cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow.compute as pc

from fxtr.core.entity_data import EntityID, EntitySource
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.display import cell_text
from fxtr.entity_defns.schema import FLOAT, ListOf, from_plain
from fxtr.experiment.addresses import Key
from fxtr.project.columns import Positions
from fxtr.viewer.data.entities import read_entities, short_tag
from fxtr.viewer.data.sheet import Column, Sheet
from fxtr.viewer.render.figures import number_format
from fxtr.viewer.render.transcripts import conversation_of
from fxtr.viewer.urls import Url, entity_url

CELL_CHARACTERS = 240
_LONG = 28  # a column with text longer than this may wrap
_PREVIEW_FIELDS = 8


class Cell(NamedTuple):
    text: str
    style: str
    href: Url | None = None
    tip: str | None = None  # such as a float before rounding


class Row(NamedTuple):
    key: Key
    cells: list[Cell]
    href: Url | None


@dataclass
class Table:
    columns: list[Column]
    rows: list[Row]
    total: int


def table_of(
    sheet: Sheet,
    positions: Positions,
    link: Callable[[Key], Url] | None = None,
    columns: list[Column] | None = None,
) -> Table:
    columns = columns or list(sheet.columns.values())
    cells = [_cells(column, positions, sheet.array.entities) for column in columns]
    keys = sheet.keys.take(positions).keys()
    rows = [
        Row(key, row, link(key) if link else None) for key, *row in zip(keys, *cells, strict=True)
    ]
    return Table(columns, rows, len(sheet))


def loose_cells(values: Sequence[Any]) -> list[Cell]:
    """A column of Python values that need not share a type."""
    rounded = number_format(value for value in values if isinstance(value, float))

    def cell(value: Any) -> Cell:
        match value:
            case None:
                return Cell("null", "null")
            case float():
                return Cell(rounded(value), "number", tip=str(value))
            case int():
                return Cell(str(value).lower(), "number")
        text = one_line(value) if isinstance(value, str) else cell_text(value, CELL_CHARACTERS)
        return Cell(text, "text long" if len(text) > _LONG else "text")

    return list(map(cell, values))


def one_line(text: str, limit: int = CELL_CHARACTERS) -> str:
    squeezed = " ".join(text[: 2 * limit].split())
    return cell_text(squeezed + "…" * (len(text) > 2 * limit), limit)


def preview(data: Any) -> str:
    """An entity in one line."""
    if isinstance(data, Array):
        return cell_text(f"{data.type} ({len(data):,} rows)", CELL_CHARACTERS)
    if conversation := conversation_of(data):
        return one_line(conversation.last_reply) or "(no reply)"
    if isinstance(name := data.get("name"), str) and name:
        return one_line(name)
    fields = [item for item in data.items() if item[0] != "$type"][:_PREVIEW_FIELDS]
    text = ", ".join(f"{name}: {cell_text(value)}" for name, value in fields)
    return one_line(f"{short_tag(data['$type'])}({text})")


def _cells(column: Column, positions: Positions, entities: EntitySource | None) -> list[Cell]:
    data = column.data.take(positions)
    if column.kind == "text":
        data = pc.utf8_slice_codeunits(data, 0, 2 * CELL_CHARACTERS + 1)
    elif isinstance(column.schema, ListOf):
        data = pc.list_slice(data, 0, CELL_CHARACTERS // 2)
    values = data.to_pylist()
    present = [value for value in values if value is not None]
    filled = iter(_present_cells(column, present, entities))
    null = Cell("null", f"null {column.kind}")
    return [null if value is None else next(filled) for value in values]


def _present_cells(
    column: Column, values: Sequence[Any], entities: EntitySource | None
) -> list[Cell]:
    if column.schema == FLOAT:
        rounded = number_format(values)
        return [Cell(rounded(value), "number", tip=repr(value)) for value in values]
    if column.kind in ("number", "bool"):
        return [Cell(str(value).lower(), column.kind) for value in values]
    links: list[Url | None] = [None] * len(values)
    if column.kind == "text":
        texts = list(map(one_line, values))
    elif column.kind == "entity":
        found = read_entities(entities, set(values)) if entities else ()
        previews = {raw: preview(data) for raw, data in found}
        texts = [previews.get(raw) or cell_text(EntityID(raw)) for raw in values]
        links = [entity_url(EntityID(raw)) for raw in values]
    else:
        wrap = from_plain(column.schema)
        texts = [cell_text(wrap(each) if wrap else each, CELL_CHARACTERS // 2) for each in values]
    style = column.kind + " long" * any(len(text) > _LONG for text in texts)
    return [Cell(text, style, link) for text, link in zip(texts, links, strict=True)]
