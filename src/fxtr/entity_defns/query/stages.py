"""The stages of a plan, and the rules that give each its result type."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from fxtr.entity_defns.errors import ArrayTypeError
from fxtr.entity_defns.query.binding import Bound, bind, bind_summary
from fxtr.entity_defns.query.errors import QueryError, brief
from fxtr.entity_defns.query.expressions import Expression, SortKey
from fxtr.entity_defns.query.schemas import (
    check_distinct,
    common,
    position_of,
)
from fxtr.entity_defns.schema import (
    BOOL,
    INT,
    STR,
    ArrayType,
    Dim,
    ListOf,
    Nullable,
    Primitive,
    Ref,
    Struct,
    non_null,
    to_plain,
)

JoinKind: TypeAlias = Literal["inner", "left", "anti"]


@dataclass(frozen=True, eq=False)
class Source:
    source: Any


@dataclass(frozen=True, eq=False)
class Filter:
    predicate: Bound


@dataclass(frozen=True, eq=False)
class Select:
    expression: Bound


@dataclass(frozen=True, eq=False)
class Sel:
    keys: Mapping[int, int | str]


@dataclass(frozen=True, eq=False)
class Rename:
    pass


@dataclass(frozen=True, eq=False)
class Limit:
    count: int
    order: Sequence[tuple[Bound, bool]]  # each sort key, and whether it descends
    keep_ties: bool


@dataclass(frozen=True, eq=False)
class Aggregate:
    groups: Sequence[Bound]
    aggregations: Sequence[Bound]
    result: Bound


@dataclass(frozen=True, eq=False)
class Join:
    kind: JoinKind
    pairs: Sequence[tuple[Bound, Bound]]
    right_dims: Sequence[int]  # those that the result keeps
    left_name: str
    right_name: str


@dataclass(frozen=True, eq=False)
class Unnest:
    pass


@dataclass(frozen=True, eq=False)
class Nest:
    position: int


@dataclass(frozen=True, eq=False)
class Sql:
    text: str
    table_names: Sequence[str]
    parameters: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Transform:
    function: Callable[..., Any]
    table_names: Sequence[str]  # the arguments that the inputs after the first go to
    options: Mapping[str, Any]


Stage: TypeAlias = (
    Source
    | Filter
    | Select
    | Sel
    | Rename
    | Limit
    | Aggregate
    | Join
    | Unnest
    | Nest
    | Sql
    | Transform
)
Typed: TypeAlias = tuple[Stage, ArrayType]


def filter_stage(type: ArrayType, predicate: Expression) -> Typed:
    bound = bind(predicate, type)
    if non_null(bound.schema) != BOOL:
        raise QueryError(f"filter() needs a bool, but {brief(predicate)} is {bound.schema}.")
    return Filter(bound), type


def select_stage(type: ArrayType, expression: Expression) -> Typed:
    bound = bind(expression, type)
    return Select(bound), ArrayType(type.dims, bound.schema)


def sel_stage(type: ArrayType, keys: Mapping[str, int | str]) -> Typed:
    fixed = {}
    for name, key in keys.items():
        position = position_of(name, type)
        try:
            fixed[position] = to_plain(Primitive(type.dims[position].kind))(key)
        except ArrayTypeError as error:
            raise QueryError(f"The key for dimension {name!r} does not fit: {error}") from None
    return Sel(fixed), ArrayType(tuple(d for d in type.dims if d.name not in keys), type.schema)


def rename_stage(type: ArrayType, names: Mapping[str, str]) -> Typed:
    for old in names:
        position_of(old, type)
    dims = [Dim(names.get(d.name, d.name), d.kind) for d in type.dims]
    return Rename(), ArrayType(tuple(dims), type.schema)


def limit_stage(type: ArrayType, n: int, order: Sequence[SortKey], ties: str) -> Typed:
    if isinstance(n, bool) or operator.index(n) < 0:
        raise QueryError(f"limit() takes a number of rows, 0 or more, not {n!r}.")
    if ties not in ("first", "all"):
        raise QueryError(f"ties must be 'first' or 'all', not {ties!r}.")
    if ties == "all" and not order:
        raise QueryError("ties='all' needs order_by, which says what counts as a tie.")
    keys = [(bind(key.expression, type), key.descending) for key in order]
    for key, _ in keys:
        if not isinstance(non_null(key.schema), Primitive | Ref):
            raise QueryError(f"Cannot sort by {brief(key.written)}, a {key.schema}. Pick a field.")
    return Limit(int(n), keys, ties == "all"), type


def aggregate_stage(
    type: ArrayType, result: Expression, group_by: Mapping[str, Expression]
) -> Typed:
    groups = {name: bind(expression, type) for name, expression in group_by.items()}
    for name, group in groups.items():
        if group.schema not in (INT, STR):
            raise QueryError(
                f"The group {name!r} becomes a dimension, so it must be int or str and never "
                f"null, but it is {group.schema}. Use cast() or fill_null()."
            )
    dims = [Dim(name, int if group.schema == INT else str) for name, group in groups.items()]
    bound, aggregations = bind_summary(result, type)
    if not aggregations:
        raise QueryError("aggregate() needs an aggregation, such as count() or value().mean().")
    return Aggregate(list(groups.values()), aggregations, bound), ArrayType(
        tuple(dims), bound.schema
    )


def join_stage(
    left: ArrayType,
    right: ArrayType,
    on: Sequence[tuple[Expression, Expression]],
    kind: JoinKind,
    left_name: str,
    right_name: str,
) -> Typed:
    if kind not in ("inner", "left", "anti"):
        raise QueryError(f"how must be 'inner', 'left' or 'anti', not {kind!r}.")
    check_distinct("field", [left_name, right_name])
    pairs = [(bind(first, left), bind(second, right)) for first, second in on]
    for first, second in pairs:
        if not common(first.schema, second.schema):
            raise QueryError(
                f"Cannot join {brief(first.written)} ({first.schema}) "
                f"to {brief(second.written)} ({second.schema}). Convert one with cast()."
            )
    used = {second.settings[0] for _, second in pairs if second.operation == "dim"}
    kept = [position for position in range(len(right.dims)) if position not in used]
    stage = Join(kind, pairs, kept, left_name, right_name)
    if kind == "anti":
        return stage, left
    if kind == "left" and kept:
        raise QueryError(
            f"A row without a match would have no key for {right.names[kept[0]]!r}. In a left "
            "join, `on` must use every dimension of the right side: sel() or nest() the others."
        )
    added = [
        Dim(f"{right_name}_{d.name}", d.kind) if d.name in left.names else d
        for d in (right.dims[position] for position in kept)
    ]
    matched = Nullable(right.schema) if kind == "left" else right.schema
    schema = Struct.of({left_name: left.schema, right_name: matched})
    return stage, ArrayType((*left.dims, *added), schema)


def unnest_stage(type: ArrayType, name: str) -> Typed:
    items = non_null(type.schema)
    if not isinstance(items, ListOf):
        raise QueryError(f"unnest() needs lists, not {type.schema}. Pick one with field() first.")
    return Unnest(), ArrayType((*type.dims, Dim(name, int)), items.item)


def nest_stage(type: ArrayType, name: str) -> Typed:
    dims = tuple(d for d in type.dims if d.name != name)
    return Nest(position_of(name, type)), ArrayType(dims, ListOf(type.schema))
