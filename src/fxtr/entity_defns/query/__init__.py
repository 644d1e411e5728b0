"""Filter, reshape, aggregate and join arrays and handles.

A query is an immutable plan whose type is checked as it is built. `expressions`, `binding`,
`stages` and `methods` build plans without importing Arrow or DuckDB; `execution` runs them.
"""

from fxtr.entity_defns.query.errors import QueryError
from fxtr.entity_defns.query.expressions import (
    Expression,
    asc,
    count,
    desc,
    dim,
    literal,
    value,
    when,
)
from fxtr.entity_defns.query.methods import DeferredSource, Query, QueryMethods
from fxtr.entity_defns.query.plan import RowWise
from fxtr.entity_defns.query.user_sql import select_from_tables, sql

__all__ = [
    "DeferredSource",
    "Expression",
    "Query",
    "QueryError",
    "QueryMethods",
    "RowWise",
    "asc",
    "count",
    "desc",
    "dim",
    "literal",
    "select_from_tables",
    "sql",
    "value",
    "when",
]
