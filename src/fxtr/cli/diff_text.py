"""The difference between two jobs, as the command line shows it."""

import operator
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from fxtr.core.text_tables import text_table
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.display import cell_text
from fxtr.project.diffs import JobDiff, NodeDiff

_CELL = 50


def diff_record(diff: JobDiff, limit: int | None) -> dict[str, Any]:
    def rows(array: Array[Any]) -> dict[str, Any]:
        return {"count": len(array), "rows": _first(array, limit).to_records()}

    nodes = {
        name: {
            "unchanged": node.unchanged,
            "changed": rows(node.changed_rows),
            "added": rows(node.added_rows),
            "removed": rows(node.removed_rows),
        }
        for name, node in diff.nodes.items()
    }
    return {
        "code": diff.code,
        "options": {name: {"old": old, "new": new} for name, (old, new) in diff.options.items()},
        "inputs": diff.inputs,
        "added_nodes": diff.added_nodes,
        "removed_nodes": diff.removed_nodes,
        "nodes": nodes,
    }


def diff_text(diff: JobDiff, limit: int | None) -> str:
    if not diff.differs:
        return "The code, options, inputs and values are the same."
    lists = {
        "Changed inputs": diff.inputs,
        "Added nodes": diff.added_nodes,
        "Removed nodes": diff.removed_nodes,
    }
    settings = [
        f"{name}: {cell_text(old)} -> {cell_text(new)}" for name, (old, new) in diff.options.items()
    ]
    settings += [f"{title}: {', '.join(names)}" for title, names in lists.items() if names]
    parts = ["\n".join(settings), *_code(diff), _counts(diff)]
    parts += [_changed_rows(name, node, limit) for name, node in diff.nodes.items()]
    return "\n\n".join(filter(None, parts))


def _code(diff: JobDiff) -> Iterator[str]:
    for change, names in diff.edits.items():
        users = ", ".join(names)
        lines = [f"  {line}" for line in change.lines()] or ["  (beyond the part that is stored)"]
        yield "\n".join([f"{change.name} in {change.file}, used by {users}:", *lines])


def _counts(diff: JobDiff) -> str:
    rows = [["node", "same", "changed", "added", "removed"]]
    for name, node in diff.nodes.items():
        counts = node.unchanged, *map(len, (node.changed_rows, node.added_rows, node.removed_rows))
        rows.append([cell_text(name), *(f"{count:,}" if count else "" for count in counts)])
    return text_table(rows)


def _changed_rows(name: str, node: NodeDiff, limit: int | None) -> str:
    shown, dims = _first(node.changed_rows, limit), node.changed_rows.type.names
    rows = [[*map(cell_text, dims), "field", "old", "new"]]
    for key, pair in shown.items():
        for field, old, new in _changed_fields(pair["old"], pair["new"]):
            rows.append([cell_text(cell, _CELL) for cell in (*key, field, *_contrast(old, new))])
    if not any(row[-3] for row in rows[1:]):
        rows = [row[:-3] + row[-2:] for row in rows]
    more = len(node.changed_rows) - len(shown)
    lines = [f"Changed in {name}:", text_table(rows, left=range(len(rows[0])))]
    return "\n".join(lines + [f"… and {more:,} more"] * bool(more)) if len(shown) else ""


def _changed_fields(old: Any, new: Any) -> list[tuple[str, Any, Any]]:
    if not (isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys()):
        return [("", old, new)]
    return [(name, old[name], new[name]) for name in old if old[name] != new[name]]


def _contrast(old: Any, new: Any) -> tuple[Any, Any]:
    """The two values, cut down so that their difference survives rounding and shortening."""
    if cell_text(old, _CELL) != cell_text(new, _CELL):
        return old, new
    old, new = str(old), str(new)
    same = sum(takewhile(bool, map(operator.eq, old, new)))
    start = max(0, same - _CELL // 2)
    return "…" * bool(start) + old[start:], "…" * bool(start) + new[start:]


def _first(array: Array[Any], limit: int | None) -> Array[Any]:
    return array.take(range(min(limit or len(array), len(array))))
