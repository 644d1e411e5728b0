"""What queries need to know about schemas."""

from collections.abc import Iterable
from functools import lru_cache

from fxtr.entity_defns.query.errors import QueryError, unknown
from fxtr.entity_defns.schema import (
    FLOAT,
    INT,
    ArrayType,
    ListOf,
    Nullable,
    Ref,
    Schema,
    Struct,
    non_null,
)
from fxtr.entity_defns.schema.parsing import MAX_DEPTH


def nullable_like(schema: Schema, *others: Schema) -> Schema:
    """`schema`, made nullable if any of the others is."""
    return Nullable(schema) if any(isinstance(other, Nullable) for other in others) else schema


def common(first: Schema, second: Schema) -> Schema | None:
    """The narrowest schema that holds the values of both, if there is one."""
    found: Schema | None = None
    match non_null(first), non_null(second):
        case a, b if a == b:
            found = a
        case a, b if {a, b} == {INT, FLOAT}:
            found = FLOAT
        case Ref() as a, Ref() as b if None in (a.tag, b.tag):
            found = Ref(None)
        case ListOf() as a, ListOf() as b if item := common(a.item, b.item):
            found = ListOf(item)
        case Struct() as a, Struct() as b if a.names == b.names:
            shared = {name: common(part, b.by_name[name]) for name, part in a.fields}
            if all(shared.values()):
                found = Struct.of({name: part for name, part in shared.items() if part})
    return found and nullable_like(found, first, second)


def position_of(name: str, type: ArrayType) -> int:
    if name not in type.names:
        raise unknown("dimension", name, type.names)
    return type.names.index(name)


def check_type(type: ArrayType) -> None:
    """Refuse a type that SQL could not tell apart or hold."""
    check_distinct("dimension", type.names)
    _check_schema(type.schema, 0)


def check_distinct(kind: str, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if name.lower() in seen:
            raise QueryError(
                f"The {kind}s {seen[name.lower()]!r} and {name!r} clash: "
                "in a query, names must differ by more than case. Rename one."
            )
        seen[name.lower()] = name


@lru_cache(maxsize=1024)
def _check_schema(schema: Schema, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise QueryError(
            f"A query's values may nest {MAX_DEPTH} levels deep. Flatten them with select()."
        )
    match non_null(schema):
        case ListOf() as items:
            _check_schema(items.item, depth + 1)
        case Struct() as record:
            check_distinct("field", record.by_name)
            for _, part in record.fields:
                _check_schema(part, depth + 1)
