"""Any storable value, in full enough to read."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from markupsafe import Markup

from fxtr.core.entity_data import EntityID, EntitySource
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.codec import decode_data, decode_entity
from fxtr.entity_defns.display import cell_text
from fxtr.viewer.custom_views import ENTITY_VIEWS, View
from fxtr.viewer.data.cache import Cache
from fxtr.viewer.data.entities import short_tag
from fxtr.viewer.data.sheet import Sheet, estimate_first
from fxtr.viewer.render import text
from fxtr.viewer.render.custom import run_view
from fxtr.viewer.render.tables import preview, table_of
from fxtr.viewer.render.templates import render
from fxtr.viewer.render.transcripts import Conversation, Part, conversation_of
from fxtr.viewer.urls import Url, entity_url

_MAX_DEPTH = 24
_SHOWN_BYTES = 48
_MANY_EMPTY = 3  # this many empty fields of an entity are counted instead of listed
_ONE_LINE = 72  # shorter JSON is not indented


@dataclass(frozen=True)
class Limits:
    characters: int  # of one text
    items: int  # of one list, mapping or conversation
    rows: int  # of an array within a page
    values: int  # in all


BRIEF = Limits(characters=20_000, items=100, rows=12, values=3000)
FULL = Limits(characters=5_000_000, items=10_000, rows=1000, values=100_000)


class Values:
    """Renders the values of one page. A report has no `url`, but its project's folder."""

    def __init__(
        self, entities: EntitySource, url: Url | None = None, report_of: Path | None = None
    ) -> None:
        self._entities, self._url, self._report_of = entities, url, report_of
        self._limits = FULL if url and url.get("full") else BRIEF
        self._is_raw = bool(url and url.get("raw"))
        self._left = self._limits.values
        self.is_formatted = False  # whether anything was shown other than as its data

    def array(self, array: Array[Any], href: Url | None = None) -> Markup:
        """A single value, or the first rows with a link to the rest."""
        if not array.type.dims:
            return self.value(array.item(), depth=0)
        first = array.take(range(min(len(array), self._limits.rows)))
        sheet = Sheet(first.with_entities(self._entities), Cache(), None, estimate_first)
        table = table_of(sheet, np.arange(len(first)))
        table.total = len(array)
        return self._fragment("parts/preview.html", table=table, href=href)

    def entity(self, id: EntityID, *, titled: bool = True) -> Markup:
        """An entity opened up. Those that it refers to in turn are links."""
        encoded = self._entities.get_many([id.raw]).get(id.raw)
        if encoded is None:
            return Markup('<span class="null">{} is not in this store</span>').format(id)
        data = decode_data(encoded)
        if isinstance(data, Array):
            return self.array(data, entity_url(id))
        body = self._custom(data["$type"], encoded, data)
        if not titled:
            return body
        return self._fragment("parts/entity.html", id=id, name=short_tag(data["$type"]), body=body)

    def value(self, value: Any, depth: int = 1) -> Markup:
        self._left -= 1
        match value:
            case None:
                return Markup('<span class="null">null</span>')
            case bool() | int() | float():
                return Markup('<span class="figure">{}</span>').format(json.dumps(value))
            case "":
                return Markup('<span class="null">empty text</span>')
            case str():
                return text.plain(value[: self._limits.characters]) + self._cut(value)
            case bytes():
                digits = value[:_SHOWN_BYTES].hex(" ") + " …" * (len(value) > _SHOWN_BYTES)
                return Markup("{:,} bytes <code>{}</code>").format(len(value), digits)
            case EntityID():
                return self._link(value) if depth > 1 else self.entity(value)
            case Array():
                return self.array(value)
        if not value or depth > _MAX_DEPTH or self._left <= 0:
            return Markup("<code>{}</code>").format(cell_text(value, 200))
        return (
            self._fields(value, depth) if isinstance(value, Mapping) else self._list(value, depth)
        )

    def part(self, part: Part) -> Markup:
        """One part of a conversation's turn."""
        shown = part.text[: self._limits.characters]
        if part.kind != "reasoning" and shown.lstrip()[:1] in ("{", "["):
            with suppress(ValueError, RecursionError):
                return text.code(
                    msgspec.json.format(shown, indent=2 * (len(shown) > _ONE_LINE)), "json"
                )
        if part.kind in ("call", "result"):
            return text.code(shown, "text") + self._cut(part.text)
        return text.markdown(shown, keep_lines=True) + self._cut(part.text)

    def view(self, view: View, call: Callable[[], Any]) -> tuple[Markup, bool]:
        """What a project's own view shows and True or, if it is broken, its error and False."""
        if isinstance(shown := run_view(view, call), Markup):
            return shown, True
        name = getattr(view, "__name__", repr(view))
        return self._fragment("parts/broken_view.html", name=name, failure=shown), False

    def _custom(self, tag: str, encoded: bytes, data: dict[str, Any]) -> Markup:
        if tag not in ENTITY_VIEWS or self._is_raw:
            return self._fields(data, 2, titled=False)
        self.is_formatted = True
        cls, view = ENTITY_VIEWS[tag]
        shown, worked = self.view(view, lambda: view(decode_entity(encoded, cls)))
        return shown if worked else shown + self._fields(data, 2, titled=False)

    def _fields(self, data: Mapping[str, Any], depth: int, *, titled: bool = True) -> Markup:
        if conversation := None if self._is_raw else conversation_of(dict(data)):
            return self._conversation(conversation)
        is_tagged = isinstance(tag := data.get("$type"), str)
        fields = [item for item in data.items() if item[0] != "$type" or not is_tagged]
        empty = [name for name, value in fields if value in (None, [], {})]
        if not is_tagged or self._is_raw or not _MANY_EMPTY <= len(empty) < len(fields):
            empty = []
        fields = [item for item in fields if item[0] not in empty]
        row = Markup("<dt>{}</dt><dd>{}</dd>").format
        rows = [row(text.visible(n), self.value(v, depth + 1)) for n, v in self._first(fields)]
        title = short_tag(str(tag)) if is_tagged and titled else ""
        heading = Markup('<span class="tag">{}</span>').format(title) if title else Markup()
        listing = Markup('<dl class="fields">{}</dl>').format(Markup().join(rows))
        if empty:
            self.is_formatted = True
            note = Markup('<p class="more" title="{}">{} empty fields</p>')
            listing += note.format(", ".join(empty), len(empty))
        return heading + listing + self._more(len(fields) - self._limits.items, "fields")

    def _list(self, items: Sequence[Any], depth: int) -> Markup:
        shown, more = self._first(items), self._more(len(items) - self._limits.items, "items")
        if all(item is None or isinstance(item, int | float) for item in shown):
            return Markup('<div class="figure">{}</div>').format(json.dumps(shown)) + more
        parts = (Markup("<li>{}</li>").format(self.value(item, depth + 1)) for item in shown)
        return Markup('<ol class="items" start="0">{}</ol>').format(Markup().join(parts)) + more

    def _conversation(self, conversation: Conversation) -> Markup:
        self.is_formatted = True
        turns = self._first(conversation.turns)
        shown = self._fragment(
            "parts/conversation.html", conversation=conversation, turns=turns, values=self
        )
        return shown + self._more(len(conversation.turns) - len(turns), "messages")

    def _link(self, id: EntityID) -> Markup:
        encoded = self._entities.get_many([id.raw]).get(id.raw) if self._left > 0 else None
        label = cell_text(id) if encoded is None else preview(decode_data(encoded))
        if self._url is None:
            return Markup("{}").format(label)
        return Markup('<a href="{}">{}</a>').format(entity_url(id), label)

    def _first(self, items: Iterable[Any]) -> list[Any]:
        return list(islice(items, self._limits.items))

    def _cut(self, whole: str) -> Markup:
        return self._more(len(whole) - self._limits.characters, "characters")

    def _more(self, count: int, what: str) -> Markup:
        if count <= 0:
            return Markup()
        link = Markup()
        if self._url is not None and self._limits is BRIEF:
            link = Markup(' <a href="{}">Show all</a>').format(self._url.but(full=1))
        return Markup('<p class="more">{:,} more {}.{}</p>').format(count, what, link)

    def _fragment(self, template: str, **context: Any) -> Markup:
        return Markup(render(template, report_of=self._report_of, **context))
