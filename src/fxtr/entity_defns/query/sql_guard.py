"""Read the parse tree of users' SQL, and refuse anything but one SELECT over the given tables."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

from fxtr.entity_defns.query.database import session
from fxtr.entity_defns.query.errors import QueryError, brief, unknown

_ONE_SELECT = "The SQL must be one SELECT statement"
_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_TABLE_FUNCTIONS = ("unnest", "range", "generate_series")
# These write, or plan SQL that this module has not seen.
_FORBIDDEN_FUNCTIONS = {"nextval", "setval", "write_log", "json_serialize_plan"}

# DuckDB labels the clock like `+`, `range` and all else that depends on the time zone, which is
# fixed here. So the clock, and the aggregate that samples, are listed by name.
_CLOCK_WORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_VARYING_FUNCTIONS = _CLOCK_WORDS | {
    "current_localtime",
    "current_localtimestamp",
    "current_setting",
    "get_current_time",
    "get_current_timestamp",
    "now",
    "reservoir_quantile",
    "today",
    "transaction_timestamp",
    "txid_current",
}


def check_select(text: str, tables: Collection[str], *, repeatable: bool) -> set[str]:
    """Raise `QueryError` unless `text` only reads `tables`. Returns its parameters, in lower case.

    `repeatable` also refuses randomness, sampling and the clock.
    """
    if not isinstance(text, str) or "\0" in text:
        raise QueryError(f"{_ONE_SELECT}, as text with no NUL. Pass such values as parameters.")
    statement = _parse(text)
    _check(statement["node"], tables, repeatable)
    return {entry["key"].lower() for entry in statement["named_param_map"]}


def _parse(text: str) -> Any:
    with session({}) as cursor:
        ((serialized,),) = cursor.execute("SELECT json_serialize_sql(?)", [text]).fetchall()
    try:
        parsed = json.loads(serialized)
    except RecursionError:
        raise QueryError(
            "The SQL nests too deeply: the limit is at least 200 levels. "
            "Group long chains in parentheses, or use IN or a list."
        ) from None
    if parsed["error"] and parsed["error_type"] == "parser":
        raise QueryError(f"The SQL does not parse: {parsed['error_message']}")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise QueryError(f"{_ONE_SELECT}. It may start with WITH; a PIVOT needs an IN list.")
    return parsed["statements"][0]


def _check(tree: Any, tables: Collection[str], repeatable: bool) -> None:
    for node, visible in _nodes(tree, frozenset(map(_folded, tables))):
        kind = node.get("type")
        if kind == "SHOW_REF" or ("cte_map" in node and kind not in _READING_NODES):
            raise QueryError(f"{_ONE_SELECT}, which only reads its tables.")
        if kind == "BASE_TABLE":
            parts = filter(None, [node["catalog_name"], node["schema_name"], node["table_name"]])
            name = ".".join(parts)
            if name != node["table_name"] or _folded(name) not in visible:
                raise unknown("table", name, tables)
        elif kind == "TABLE_FUNCTION":
            function = node["function"]
            if function.get("function_name") not in _TABLE_FUNCTIONS or function["schema"]:
                raise QueryError(
                    f"The table function {brief(function.get('function_name'))} is not allowed, "
                    f"only {', '.join(_TABLE_FUNCTIONS)}. Pass data in as a table."
                )
        elif "function_name" in node:
            _check_function(node["function_name"].lower(), repeatable)
        if repeatable and (cause := _varying(node)):
            raise QueryError(
                f"The SQL uses {cause}, which varies between runs, and a workflow's queries are "
                "computed anew in every run. Move it into a step, whose result is kept."
            )


def _nodes(tree: Any, tables: frozenset[str]) -> Iterator[tuple[dict[str, Any], frozenset[str]]]:
    """Every object in a parse tree, with the table names that are in scope there."""
    pending = [(tree, tables)]
    while pending:
        node, visible = pending.pop()
        if isinstance(node, list):
            pending.extend((item, visible) for item in node)
        elif isinstance(node, dict):
            for entry in node.get("cte_map", {}).get("map", ()):
                pending.append((entry["value"], visible))
                visible |= {_folded(entry["key"])}
            yield node, visible
            for name, child in node.items():
                if name == "right" and node.get("type") == "RECURSIVE_CTE_NODE":
                    pending.append((child, visible | {_folded(node["cte_name"])}))
                elif name != "cte_map":
                    pending.append((child, visible))


def _folded(name: str) -> str:
    """DuckDB ignores the case of ASCII letters only."""
    return name.encode().lower().decode()


def _varying(node: dict[str, Any]) -> str | None:
    if node.get("sample"):
        return "sampling"
    match node.get("column_names"):
        case [str(word)] if node.get("class") == "COLUMN_REF" and word.lower() in _CLOCK_WORDS:
            return word
    name = node.get("function_name", "").lower()
    # With one argument, age() measures up to today.
    is_age_today = name == "age" and len(node.get("arguments", node.get("children", ()))) < 2
    if is_age_today or name in _VARYING_FUNCTIONS or (name != "error" and name in _catalog()[0]):
        return f"{name}()"
    return None


@cache
def _check_function(name: str, repeatable: bool) -> None:
    """A macro is held to the same rules as the SQL that it stands for."""
    if name in _FORBIDDEN_FUNCTIONS:
        raise QueryError(f"{_ONE_SELECT}, which only reads its tables, so it cannot call {name}().")
    for definition in _catalog()[1].get(name, ()):
        tree = _parse(f"SELECT {definition}")["node"]
        # Some macros only wrap the built-in function of the same name.
        if all(node.get("function_name") != name for node, _ in _nodes(tree, frozenset())):
            try:
                _check(tree, (), repeatable)
            except QueryError as error:
                raise QueryError(f"Through {name}(): {error}") from None


@cache
def _catalog() -> tuple[set[str], dict[str, list[str]]]:
    """The names of DuckDB's volatile functions, and the definitions of its macros."""
    with session({}) as cursor:
        functions = cursor.execute(
            "SELECT lower(function_name), macro_definition FROM duckdb_functions() "
            "WHERE stability = 'VOLATILE' OR function_type = 'macro'"
        ).fetchall()
    macros: dict[str, list[str]] = {}
    for name, definition in functions:
        if definition:
            macros.setdefault(name, []).append(definition)
    return {name for name, definition in functions if not definition}, macros
