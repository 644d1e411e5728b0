"""The process's one DuckDB instance: in memory, cut off from files and the network, and locked."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from fxtr.entity_defns.query.columns import spread
from fxtr.entity_defns.query.errors import QueryError
from fxtr.entity_defns.query.interruption import interrupters

_SETTINGS: dict[str, Any] = {
    # Floats add up to the same bits only in one order. Each query runs in its caller's thread.
    "threads": 1,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "arrow_large_buffer_size": True,
}
_LOCKDOWN = """
    SET GLOBAL TimeZone = 'UTC';
    SET GLOBAL Calendar = 'gregorian';
    SET GLOBAL enable_external_access = false;
    SET GLOBAL lock_configuration = true;
"""
_opening = threading.Lock()


@cache
def _connection() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(":memory:", config=_SETTINGS)
    connection.execute(_LOCKDOWN)
    return connection


@contextmanager
def session(tables: Mapping[str, pa.Table]) -> Iterator[duckdb.DuckDBPyConnection]:
    """A cursor that alone sees `tables`. DuckDB's errors leave it as `QueryError`."""
    with _opening:
        cursor = _connection().cursor()

    def interrupt() -> None:
        with suppress(duckdb.ConnectionException):  # it has just closed
            cursor.interrupt()

    under_way = interrupters.get([])
    under_way.append(interrupt)
    try:
        for name, table in tables.items():
            cursor.register(name, table)
        yield cursor
    except duckdb.Error as error:
        raise QueryError(str(error)) from None
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C
            raise KeyboardInterrupt from None
        raise
    finally:
        under_way.remove(interrupt)
        cursor.close()


def select(
    text: str, tables: Mapping[str, pa.Table], parameters: Mapping[str, Any] | None = None
) -> pa.Table:
    with session(tables) as cursor:
        return cursor.sql(text, params=parameters or None).to_arrow_table()


def numbered_table(columns: Sequence[pa.Array]) -> pa.Table:
    """Columns named `c0`, `c1` and so on, with numbered fields: no name of a user's is in SQL."""
    numbered = [column.view(with_field_names(column.type, _numbered)) for column in columns]
    return pa.Table.from_arrays(numbered, names=[f"c{i}" for i in range(len(columns))])


def compute(template: str, operands: Sequence[pa.Array | pa.Scalar], type: pa.DataType) -> pa.Array:
    """One SQL expression, with `{0}`, `{1}` and so on for the operands, computed for each row."""
    rows = next(len(operand) for operand in operands if isinstance(operand, pa.Array))
    columns: list[pa.Array] = []
    parameters: dict[str, Any] = {}
    names: list[str] = []
    for operand in operands:
        if isinstance(operand, pa.Array):
            columns.append(operand)
        elif operand.is_valid and not pa.types.is_nested(operand.type):
            parameters[f"p{len(names)}"] = operand.as_py()
            names.append(f"$p{len(names)}")
            continue
        else:
            columns.append(spread(operand, rows))
        names.append(f"c{len(columns) - 1}")
    result = select(
        f"SELECT {template.format(*names)} FROM t", {"t": numbered_table(columns)}, parameters
    )
    return result.column(0).combine_chunks().cast(with_field_names(type, _numbered)).view(type)


def with_field_names(type: pa.DataType, name: Callable[[int, str], str]) -> pa.DataType:
    """The type with each struct field, at any depth, renamed from its position and name."""
    if pa.types.is_struct(type):
        return pa.struct(
            [(name(i, part.name), with_field_names(part.type, name)) for i, part in enumerate(type)]
        )
    if pa.types.is_large_list(type):
        return pa.large_list(with_field_names(type.value_type, name))
    if pa.types.is_list(type):
        return pa.list_(with_field_names(type.value_type, name))
    return type


def _numbered(position: int, _: str) -> str:
    return f"f{position}"
