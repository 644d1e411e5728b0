"""The entry points for SQL that users write."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fxtr.entity_defns.errors import reporting
from fxtr.entity_defns.query.errors import QueryError
from fxtr.entity_defns.query.methods import Query, QueryMethods, Result, as_query, sources_of
from fxtr.entity_defns.query.plan import Plan
from fxtr.entity_defns.query.schemas import check_distinct
from fxtr.entity_defns.query.spelling import listed
from fxtr.entity_defns.query.stages import Sql
from fxtr.entity_defns.schema import as_array_type, infer_schema, to_plain

if TYPE_CHECKING:
    import pyarrow as pa


def sql(
    text: str,
    *,
    tables: Mapping[str, QueryMethods[Result]],
    output_type: object = None,
    parameters: Mapping[str, object] | None = None,
) -> Query[Result]:
    """A query from one DuckDB SELECT over `tables`, whose columns are `dims` and `value`.

    The result has those two columns as well, of `output_type` (by default, the only table's
    type). `parameters` are bound to `$name`. Anything but reading the tables is refused here, as
    are unknown columns and, over handles, SQL whose result varies between runs.
    """
    from fxtr.entity_defns.query.sql_guard import check_select
    from fxtr.entity_defns.query.sql_tables import bind_parameters

    inputs = {name: as_query(table) for name, table in tables.items()}
    check_distinct("table", inputs)
    sources = sources_of(list(inputs.values()))
    repeatable = any(query.is_deferred for query in inputs.values())
    used = check_select(text, inputs, repeatable=repeatable)
    plain = _plain_parameters(used, parameters or {})
    if output_type is not None:
        type = as_array_type(output_type)
    elif len(inputs) == 1:
        (type,) = (query.type for query in inputs.values())
    else:
        raise QueryError(f"With {len(inputs)} tables, sql() needs output_type.")
    types = {name: query.type for name, query in inputs.items()}
    stage = Sql(text, list(inputs), bind_parameters(text, types, plain))

    options = f", parameters={plain!r}" if plain else ""
    named = listed([f"{name!r}: ", query.plan] for name, query in inputs.items())
    spelling = [f"sql({text!r}, tables={{", *named, f"}}{options}, output_type={type})"]
    return Query(Plan(stage, type, spelling), sources)


def select_from_tables(text: str, tables: Mapping[str, pa.Table]) -> pa.Table:
    """Run one SELECT over flat Arrow tables, with the refusals of `sql`, and return its rows."""
    from fxtr.entity_defns.query.database import select
    from fxtr.entity_defns.query.sql_guard import check_select

    check_distinct("table", tables)
    check_select(text, tables, repeatable=False)
    return select(text, tables)


def _plain_parameters(used: set[str], given: Mapping[str, object]) -> dict[str, Any]:
    if missing := used - {name.lower() for name in given}:
        raise QueryError(f"The SQL uses ${min(missing)}, which `parameters` does not give.")
    return {name: _plain(given[name]) for name in sorted(given) if name.lower() in used}


@reporting()
def _plain(parameter: object) -> Any:
    return to_plain(infer_schema([parameter], loosely=True))(parameter)
