"""An array laid out as one flat table: its dimensions, then `value` or a column per field."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from fxtr.entity_defns.array.packing import transpose
from fxtr.entity_defns.array.rows import SMALL
from fxtr.entity_defns.schema import INT, ArrayType, Nullable, Primitive, Schema, Struct, non_null
from fxtr.entity_defns.schema.plain import reader

if TYPE_CHECKING:
    import pyarrow as pa

    from fxtr.entity_defns.array import Array


ESTIMATES = ("mean", "difference", "pass_at_k", "agreement", "estimate")
"""The names of the field that `low` and `high` enclose."""

_READING_ORDER = (
    *ESTIMATES,
    *("low", "high", "se", "n", "missing", "p_value"),
    *("kappa", "kappa_low", "kappa_high", "kappa_se"),
)
_RANKS = {name: rank for rank, name in enumerate(_READING_ORDER)}


def shown_order(names: Collection[str]) -> list[str]:
    """Field names sorted for people: by name, but an estimate leads its interval and counts.

    That holds behind a prefix too, as in `accuracy.mean`, `accuracy.low`, `accuracy.high`.
    """
    if not (lows := [name for name in names if name.rpartition(".")[2] == "low"]):
        return sorted(names)
    prefixes = {low.removesuffix("low") for low in lows if f"{low[:-3]}high" in names}

    def place(name: str) -> tuple[str, int, str]:
        last = name.rpartition(".")[2]
        prefix = name.removesuffix(last)
        return (
            (prefix, _RANKS.get(last, len(_RANKS)), last) if prefix in prefixes else (name, 0, "")
        )

    return sorted(names, key=place)


def missing_values(array: "Array[Any]") -> int:
    """How many values the estimates in a result of `fxtr.stats` had to do without; else 0."""
    schema = array.type.schema
    fields = schema.by_name if isinstance(schema, Struct) else {}
    if fields.get("missing") != INT or not {"low", "high", "n"} <= fields.keys():
        return 0
    return sum(array.table["value"].flatten()[sorted(fields).index("missing")].to_pylist())


def spread_fields(schema: Schema) -> dict[str, Schema] | None:
    """The fields that each get a column, in order, or None if the value stays in one.

    A nullable struct is spread only if a row of nulls can mean nothing but a null struct.
    """
    struct = non_null(schema)
    if not isinstance(struct, Struct):
        return None
    fields = {name: struct.by_name[name] for name in shown_order(struct.by_name)}
    if struct is schema:
        return fields
    if all(isinstance(field, Nullable) for field in fields.values()):
        return None
    return {name: Nullable(field) for name, field in fields.items()}


def flat_schemas(array_type: ArrayType) -> dict[str, Schema]:
    """The columns in order. A name that a dimension has taken gets the prefix `value.`."""
    columns: dict[str, Schema] = {dim.name: Primitive(dim.kind) for dim in array_type.dims}
    fields = spread_fields(array_type.schema)
    fields = {"value": array_type.schema} if fields is None else fields
    for name, schema in fields.items():
        columns[_unused(name, columns, fields)] = schema
    return columns


def _unused(name: str, taken: Collection[str], reserved: Collection[str]) -> str:
    if name in taken:
        while name in taken or name in reserved:
            name = f"value.{name}"
    return name


def flat_columns(array: "Array[Any]") -> "dict[str, pa.ChunkedArray]":
    """The flat table as Arrow columns."""
    *keys, value = array.table.columns
    values = [value]
    if (fields := spread_fields(array.type.schema)) is not None:
        parts = dict(zip(sorted(fields), value.flatten(), strict=True))
        values = [parts[name] for name in fields]
    return dict(zip(flat_schemas(array.type), [*keys, *values], strict=True))


def flat_values(array: "Array[Any]") -> list[list[Any]]:
    """The flat table as columns of Python values, which the caller may change."""
    schemas = flat_schemas(array.type).values()
    if len(array) > SMALL:
        columns = [column.to_pylist() for column in flat_columns(array).values()]
    else:
        keys, values = array.plain_keys(), array.plain_values()
        columns = [[key[index] for key in keys] for index in range(len(array.type.dims))]
        if (fields := spread_fields(array.type.schema)) is None:
            columns.append(values.copy())
        else:
            columns += [[row[name] if row else None for row in values] for name in fields]
    readers = map(reader, schemas)
    return [list(map(read, c)) if read else c for read, c in zip(readers, columns, strict=True)]


def flat_rows(array: "Array[Any]") -> list[tuple[Any, ...]]:
    """The flat table as rows of Python values."""
    return transpose(flat_values(array), len(array))
