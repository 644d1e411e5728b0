"""JSON and JSON Lines. Either may hold one list of rows, or rows one after another."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.rows import RowLabel
from fxtr.entity_defns.errors import ArrayError
from fxtr.entity_defns.files.cells import Numeral, json_reader, to_json
from fxtr.entity_defns.files.source import Source, suffix_of
from fxtr.entity_defns.schema import Schema
from fxtr.entity_defns.schema.inference import field_names
from fxtr.entity_defns.tabular import Table, ValueColumn
from fxtr.entity_defns.tabular.columns import convert_each
from fxtr.entity_defns.tabular.request import matching_names, normal_name

_VALUE_START = re.compile(r"\S")


@dataclass
class _JsonColumn(ValueColumn):
    def convert(self, schema: Schema) -> list[Any]:
        return convert_each(json_reader(schema), self.values)


def read(source: Source) -> Table:
    documents, lines = _documents(source.text(), exact=source.request.schema is not None)
    if not documents and suffix_of(source.path) == ".json":
        raise ArrayError("The file is empty.")
    label: RowLabel = _record_number
    if len(documents) == 1 and isinstance(documents[0], list):
        rows = documents[0]
    elif len(documents) == 1 and _wraps_rows(documents[0], source):
        lists = [name for name, part in documents[0].items() if isinstance(part, list)]
        records = [n for n in lists if documents[0][n] and isinstance(documents[0][n][0], dict)]
        rows = documents[0][source.choose_table(lists, records or lists, "list")]
    else:
        rows, label = documents, lambda position: f"line {lines[position]}"
    return Table(_columns(rows, source, label), len(rows), label)


def _record_number(position: int) -> str:
    return f"record {position + 1}"


def _wraps_rows(document: Any, source: Source) -> bool:
    """Whether a file's only object holds the rows under a key, rather than being the only row."""
    if not isinstance(document, dict):
        return False
    wanted = source.request.wanted
    is_row = bool(wanted) and all(matching_names(name, document) for name in wanted)
    if source.table is None and (
        is_row or source.request.dims == () or suffix_of(source.path) != ".json"
    ):
        return False
    if not any(isinstance(part, list) for part in document.values()):
        raise ArrayError(
            "Expected a list of rows, or an object with one under a key. For other shapes, load "
            "the JSON and use Array.from_records, or pass dims=[] to read the object as a scalar."
        )
    return True


def _documents(text: str, exact: bool) -> tuple[list[Any], list[int]]:
    """The file's top-level values, and the line on which each starts."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=Numeral if exact else None)
    documents, lines, line, start, end = [], [], 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise ArrayError(f"{where}: this is not valid JSON ({error.msg}).") from None
        except RecursionError:
            raise ArrayError(f"line {line}: the JSON nests too deeply for an array.") from None
        except ValueError as error:
            raise ArrayError(f"from line {line}: {error}") from None
        documents.append(document)
        lines.append(line)
    return documents, lines


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {name!r} twice. Remove one.")
    return record


def _columns(rows: list[Any], source: Source, label: RowLabel) -> dict[str, _JsonColumn]:
    if not rows:
        if source.request.schema is None:
            raise ArrayError("There are no rows to infer a type from. Declare the type.")
        return {name: _JsonColumn([]) for name in source.request.wanted}
    is_record = [isinstance(row, dict) for row in rows]
    if not any(is_record):
        return {"value": _JsonColumn(rows)}
    if not all(is_record):
        raise ArrayError(f"{label(is_record.index(False))} is not an object, but other rows are.")
    request = source.request
    if request.schema is None:
        names = field_names(rows)
    else:
        names = list(dict.fromkeys(chain.from_iterable(rows)))
    _check_spellings(rows, list(filter(request.needs, names)), label)
    return {
        name: _JsonColumn([row.get(name) for row in rows] if request.needs(name) else [])
        for name in names
    }


def _check_spellings(rows: list[dict[str, Any]], names: list[str], label: RowLabel) -> None:
    """Refuse rows that spell one key in two ways, which would read as None under the other."""
    first_spellings: dict[str, str] = {}
    for name in names:
        first = first_spellings.setdefault(normal_name(name), name)
        if first != name and not any(first in row and name in row for row in rows):
            position = next(at for at, row in enumerate(rows) if name in row)
            raise ArrayError(
                f"{label(position)} has the key {name!r} where other rows have {first!r}. "
                "Spell them alike."
            )


def write(array: Array[Any], path: Path) -> None:
    lines = [to_json(record) for record in array.to_records()]
    if path.suffix == ".json":
        text = "[\n" + ",\n".join(lines) + "\n]\n"
    else:
        text = "".join(f"{line}\n" for line in lines)
    # These are legal inside JSON strings, but `str.splitlines` would break rows at them.
    text = re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)
    path.write_bytes(text.encode())
