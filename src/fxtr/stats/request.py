"""Checking a statistic's arguments against the array's type, and starting it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any, TypeAlias, cast

from fxtr.entity_defns.array import Array, ArrayTypeError
from fxtr.entity_defns.array.inference import as_names
from fxtr.entity_defns.query import Query
from fxtr.entity_defns.query.methods import QueryMethods, Result, as_query
from fxtr.entity_defns.query.plan import Plan
from fxtr.entity_defns.schema import BOOL, FLOAT, INT, ArrayType, Dim, non_null, struct_of

Names: TypeAlias = str | Sequence[str]
Cluster: TypeAlias = Names | EllipsisType | None

CONFIDENCE = 0.95


def numbers(values: QueryMethods[Result]) -> Query[Result]:
    query = as_query(values)
    if non_null(query.type.schema) not in (BOOL, INT, FLOAT):
        raise ArrayTypeError(
            f"Expected bools or numbers, but the array is {query.type}. "
            "Pick them with field(), or compute them with select()."
        )
    return query


def dimensions(type: ArrayType, names: Names) -> list[str]:
    listed = as_names(names)
    for name in listed:
        if name not in type.names:
            raise ArrayTypeError(f"There is no dimension {name!r} in {type}.")
    return listed


def grouping(
    type: ArrayType, by: Names, cluster: Cluster, confidence: float, special: Sequence[str] = ()
) -> dict[str, Any]:
    """The checked arguments that all statistics share. `special` dimensions have another role."""
    if not 0 < confidence < 1:
        raise ValueError(f"confidence lies between 0 and 1, such as 0.95, not {confidence!r}.")
    kept = dimensions(type, by)
    averaged = [name for name in type.names if name not in kept and name not in special]
    if cluster is ... and len(averaged) > 1:
        raise ArrayTypeError(
            f"This averages over {averaged}, and values that share a key are rarely independent. "
            f"Name the dimension of independent draws, such as cluster={averaged[0]!r}, or pass "
            "cluster=None if every value is independent. To keep a dimension, add it to `by`."
        )
    clusters = [] if cluster is ... or cluster is None else dimensions(type, cluster)
    roles = [*special, *kept, *clusters]
    if repeated := [name for name in roles if roles.count(name) > 1]:
        raise ArrayTypeError(f"The dimension {repeated[0]!r} is given twice. Give it one role.")
    return {"by": kept, "cluster": clusters, "confidence": float(confidence)}


def result_type(
    type: ArrayType, by: Sequence[str], *fields: str, added: Sequence[Dim] = ()
) -> ArrayType:
    """A struct of `fields` with an interval and the counts, for each key of `by`."""
    floats = dict.fromkeys([*fields, "se", "low", "high"], float | None)
    dims = [type.dims[type.names.index(name)] for name in by]
    return ArrayType((*dims, *added), struct_of(**floats, n=int, missing=int))


def start(
    query: Query[Result], function: Callable[..., Array[Any]], type: ArrayType, **options: object
) -> Result:
    """The statistic's array or, in a workflow, its handle."""
    transformed: Query = query.transform(function, type, **options)
    name = function.__name__.removesuffix("_of")
    plan = replace(transformed.plan, spelling=[f"stats.{name}(", query.plan, *_spelt(options), ")"])
    whole: Query = Query(plan, transformed.sources)
    return cast("Result", whole.collect() if whole.is_deferred else whole.run())


def _spelt(options: Mapping[str, object]) -> Iterator[str | Plan]:
    """The arguments as a job's graph shows them, without those that are as by default."""
    for name, option in options.items():
        if option != [] and (name, option) != ("confidence", CONFIDENCE):
            yield from (f", {name}=", option.plan if isinstance(option, Query) else repr(option))
