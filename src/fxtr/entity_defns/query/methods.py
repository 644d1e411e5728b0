"""The builder: the methods that arrays, handles and queries share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, overload

from typing_extensions import TypeVar

from fxtr.entity_defns.errors import ArrayTypeError
from fxtr.entity_defns.query import plan, stages
from fxtr.entity_defns.query.errors import QueryError, brief
from fxtr.entity_defns.query.expressions import Expression, SortKey, as_expression, asc, dim, value
from fxtr.entity_defns.query.plan import Plan, RowWise
from fxtr.entity_defns.schema import ArrayType, Ref, Struct, as_array_type, non_null

if TYPE_CHECKING:
    import builtins

    from fxtr.core.entity_data import EntitySource
    from fxtr.entity_defns.array import Array


Result = TypeVar("Result", covariant=True, default=Any)
"""What a query's rows come as: an array, or in a workflow a handle."""
Handle = TypeVar("Handle", bound="DeferredSource")


class QueryMethods(Generic[Result]):
    """Each method returns a new query, and raises `QueryError` at once if the types do not fit."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def type(self) -> ArrayType: ...

    def query(self) -> Query[Result]:
        """A query of all the rows."""
        return Query(Plan(stages.Source(self), self.type, ()), (self,))

    def expect_type(self, type: object) -> Self:
        """Return this if it has that type, in any order of dimensions; else `ArrayTypeError`."""
        expected = as_array_type(type)
        if not self.type.matches(expected):
            raise ArrayTypeError(f"Expected {expected}, got {self.type}.")
        return self

    def _then(self, typed: stages.Typed, call: str) -> Query[Result]:
        query = self.query()
        return Query(Plan(*typed, (query.plan, f".{call}")), query.sources)

    def filter(self, predicate: Expression | bool) -> Query[Result]:
        """Keep the rows where `predicate` is true, and not those where it is false or null."""
        condition = as_expression(predicate)
        return self._then(stages.filter_stage(self.type, condition), f"filter({condition!r})")

    def select(self, expression: Expression | Mapping[str, object]) -> Query[Result]:
        """Replace each value. A mapping of names to expressions builds a struct."""
        if isinstance(expression, str):
            raise TypeError(f"select() takes an expression. Did you mean field({expression!r})?")
        chosen = as_expression(expression)
        return self._then(stages.select_stage(self.type, chosen), f"select({chosen!r})")

    def field(self, name: str) -> Query[Result]:
        """Replace each struct by one of its fields."""
        return self._then(stages.select_stage(self.type, value().field(name)), f"field({name!r})")

    def expand(self, *fields: str, as_type: builtins.type | None = None) -> Query[Result]:
        """Read referenced entities into columns.

        Where the values are references, each becomes a struct of the entity's `fields` (by
        default, all that fit in an array). Where the values are structs, `fields` names the
        references among them to expand (by default, all). A bare `EntityID` needs `as_type`.
        """
        record = non_null(self.type.schema)
        if not isinstance(record, Struct):
            return self.select(value().expand(*fields, as_type=as_type))
        references = fields or [n for n, part in record.fields if isinstance(non_null(part), Ref)]
        if not references:
            raise QueryError(f"There is no reference to expand in {record}.")
        kept = {name: value().field(name) for name in record.by_name}
        expanded = {name: value().field(name).expand(as_type=as_type) for name in references}
        result = as_expression(kept | expanded)
        if record != self.type.schema:
            result = Expression("when", (value().is_not_null(), result))
        return self.select(result)

    def sel(self, keys: Mapping[str, int | str]) -> Query[Result]:
        """Keep the rows with these keys, and drop those dimensions."""
        return self._then(stages.sel_stage(self.type, keys), f"sel({dict(keys)!r})")

    def rename(self, names: Mapping[str, str]) -> Query[Result]:
        """Rename dimensions, all at once, from old names to new."""
        return self._then(stages.rename_stage(self.type, names), f"rename({dict(names)!r})")

    def limit(
        self,
        n: int,
        *,
        order_by: Expression | SortKey | Sequence[Expression | SortKey] = (),
        ties: Literal["first", "all"] = "first",
    ) -> Query[Result]:
        """Keep the first `n` rows by `order_by` and then by key. The result is in key order.

        `ties="all"` also keeps the rows that equal the last on every sort key.
        """
        given = order_by if isinstance(order_by, list | tuple) else [order_by]
        order = [key if isinstance(key, SortKey) else asc(_column(key)) for key in given]
        call = f"limit({n}, order_by={order!r}, ties={ties!r})" if order else f"limit({n})"
        return self._then(stages.limit_stage(self.type, n, order, ties), call)

    def aggregate(
        self,
        aggregations: Mapping[str, Expression] | Expression,
        *,
        group_by: Mapping[str, Expression] | Sequence[str] | str = (),
    ) -> Query[Result]:
        """Summarize each group, as a struct or as the one aggregation given.

        `group_by` gives the result's dimensions: new names with their expressions, or the names
        of dimensions to keep. With no groups there is always one row.
        """
        if isinstance(group_by, Mapping):
            groups = {name: _column(group) for name, group in group_by.items()}
        else:
            groups = {n: dim(n) for n in ([group_by] if isinstance(group_by, str) else group_by)}
        result = as_expression(aggregations)
        call = f"aggregate({result!r}, group_by={groups!r})" if groups else f"aggregate({result!r})"
        return self._then(stages.aggregate_stage(self.type, result, groups), call)

    def join(
        self,
        other: QueryMethods[Result],
        *,
        on: Sequence[tuple[Expression, Expression] | str] | str,
        how: stages.JoinKind = "inner",
        left_name: str = "left",
        right_name: str = "right",
    ) -> Query[Result]:
        """Pair the rows that are equal on each `(left, right)` of `on`. Null matches nothing.

        A name in `on` is a dimension of both sides. The value is a struct of both values, and the
        right side's dimensions that `on` does not use are added. `how="left"` also keeps rows
        without a match; `how="anti"` keeps only those, unchanged.
        """
        left, right = self.query(), as_query(other)
        pairs = [_pair(pair) for pair in ([on] if isinstance(on, str) else on)]
        typed = stages.join_stage(left.type, right.type, pairs, how, left_name, right_name)
        options = f", on={pairs!r}"
        if how != "inner":
            options += f", how={how!r}"
        if (left_name, right_name) != ("left", "right"):
            options += f", left_name={left_name!r}, right_name={right_name!r}"
        spelling = (left.plan, ".join(", right.plan, f"{options})")
        return Query(Plan(*typed, spelling), sources_of([left, right]))

    def unnest(self, dim: str) -> Query[Result]:
        """Turn lists into rows, along a new last dimension that counts their items from 0."""
        return self._then(stages.unnest_stage(self.type, dim), f"unnest({dim!r})")

    def nest(self, dim: str) -> Query[Result]:
        """Fold a dimension into lists, in the order of its keys: the inverse of `unnest`."""
        return self._then(stages.nest_stage(self.type, dim), f"nest({dim!r})")

    def transform(
        self, function: Callable[..., Array[Any]], output_type: object, /, **options: object
    ) -> Query[Result]:
        """Give all the rows to `function(array, **options)`, which returns an array.

        Options that are handles or queries arrive as arrays. Like every stage, this is computed
        again in each job and never cached, so it suits quick functions whose result depends on
        their arguments alone. Anything else belongs in a step.
        """
        first = self.query()
        tables = {n: o.query() for n, o in options.items() if isinstance(o, QueryMethods)}
        settings = {n: deepcopy(option) for n, option in options.items() if n not in tables}
        name = getattr(function, "__qualname__", type(function).__qualname__)
        spelling: list[str | Plan] = [first.plan, f".transform({name}"]
        for option in options:
            given = tables[option].plan if option in tables else repr(settings[option])
            spelling += [f", {option}=", given]
        stage = stages.Transform(function, list(tables), settings)
        sources = sources_of([first, *tables.values()])
        return Query(Plan(stage, as_array_type(output_type), [*spelling, ")"]), sources)


class DeferredSource(QueryMethods[Result], ABC):
    """An array that will exist later. Collecting a query over it schedules the query."""

    __slots__ = ()

    @abstractmethod
    def schedule_query(self, query: Query[Result]) -> Result:
        """Add `query` to the workflow's graph and return the handle of its result."""


class Query(QueryMethods[Result]):
    """An immutable plan over arrays, or over handles."""

    __slots__ = ("plan", "sources")

    def __init__(self, plan: Plan, sources: tuple[Any, ...]) -> None:
        self.plan = plan
        self.sources = sources

    @property
    def type(self) -> ArrayType:
        return self.plan.type

    @property
    def is_deferred(self) -> bool:
        """Whether the sources are handles rather than arrays."""
        return bool(self.sources) and isinstance(self.sources[0], DeferredSource)

    def __repr__(self) -> str:
        return f"<Query {self.type}: collect() or run() gives its rows>"

    def query(self) -> Query[Result]:
        return self

    @overload
    def collect(self: Query[Array[Any]]) -> Coroutine[Any, Any, Array[Any]]: ...

    @overload
    def collect(self: Query[Handle]) -> Handle: ...

    def collect(self) -> Any:
        """Over arrays, an awaitable of the result. Over handles, the result's handle."""
        if self.is_deferred:
            return self.sources[0].schedule_query(self)
        from fxtr.entity_defns.query.interruption import in_thread

        return in_thread(self.run)

    def run(self) -> Array[Any]:
        """Compute a query over arrays now: the blocking twin of `await collect()`."""
        if self.is_deferred:
            raise QueryError(
                "A query over handles has no rows yet. Call collect() for the result's handle."
            )
        return self.evaluate(self.sources)

    def evaluate(
        self, arrays: Sequence[Array[Any]], entities: EntitySource | None = None
    ) -> Array[Any]:
        """Compute the result from one array for each of `sources`. Blocks; safe in any thread."""
        from fxtr.entity_defns.query.execution import execute

        return execute(self.plan, dict(zip(map(id, self.sources), arrays, strict=True)), entities)

    def describe(self, names: Sequence[str]) -> str:
        """The whole query as Python text, given a name for each of `sources`."""
        return plan.describe(self.plan, self.sources, names)

    def row_wise(self) -> RowWise | None:
        """How each row comes from one source row, if the plan only selects and renames."""
        return plan.row_wise(self.plan)


def as_query(table: QueryMethods[Result]) -> Query[Result]:
    if not isinstance(table, QueryMethods):
        raise TypeError(f"Expected an array, a handle or a query, not {brief(table)}.")
    return table.query()


def sources_of(queries: Sequence[Query]) -> tuple[Any, ...]:
    """The distinct sources of several queries, which must be all arrays or all handles."""
    sources = {id(source): source for query in queries for source in query.sources}
    if len({isinstance(source, DeferredSource) for source in sources.values()}) > 1:
        raise QueryError(
            "A query cannot mix handles and arrays. "
            "Make the array a handle with context.add_source_array(name, array)."
        )
    return tuple(sources.values())


def _column(given: object) -> Expression:
    """Refuse a constant where a column is meant, since sorting or grouping by it does nothing."""
    if not isinstance(given, Expression):
        raise TypeError(
            f"Expected an expression such as dim(name) or value().field(name), not {brief(given)}."
        )
    return given


def _pair(given: object) -> tuple[Expression, Expression]:
    if isinstance(given, str):
        return dim(given), dim(given)
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise TypeError(f"`on` lists dimension names or (left, right) pairs, not {brief(given)}.")
    return _column(given[0]), _column(given[1])
