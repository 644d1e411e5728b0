"""Making an Arrow table from elsewhere fit an array type: cast, check, sort."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fxtr.core.entity_data import ID_LENGTH, ID_PREFIX
from fxtr.entity_defns.array.arrow import (
    arrow_type,
    column_schemas,
    one_chunk,
    struct_column,
    table_of,
)
from fxtr.entity_defns.array.rows import RowLabel, check_scalar, repeated_key, row_number
from fxtr.entity_defns.errors import ArrayTypeError, Misfit
from fxtr.entity_defns.schema import (
    BOOL,
    BYTES,
    FLOAT,
    INT,
    STR,
    ArrayType,
    ListOf,
    Nullable,
    Primitive,
    Ref,
    Schema,
    Struct,
    non_null,
    to_plain,
)
from fxtr.entity_defns.schema.plain import wrong_names

_PRIMITIVE_TESTS: dict[Primitive, list[Callable[[pa.DataType], bool]]] = {
    INT: [pa.types.is_integer, lambda kind: pa.types.is_decimal(kind) and kind.scale == 0],
    FLOAT: [pa.types.is_floating, pa.types.is_decimal],
    BOOL: [pa.types.is_boolean],
    STR: [
        pa.types.is_string,
        pa.types.is_large_string,
        pa.types.is_string_view,
        # Arrays have no temporal values, and these read naturally as ISO 8601 text.
        pa.types.is_date,
        pa.types.is_time,
        pa.types.is_timestamp,
    ],
    BYTES: [
        pa.types.is_binary,
        pa.types.is_large_binary,
        pa.types.is_binary_view,
        pa.types.is_fixed_size_binary,
    ],
}


def primitive_of(kind: pa.DataType) -> Primitive | None:
    """The primitive that holds the values of an Arrow type, if one does."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    matching = (s for s, tests in _PRIMITIVE_TESTS.items() if any(test(kind) for test in tests))
    return next(matching, None)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def conform(array_type: ArrayType, table: pa.Table, label: RowLabel = row_number) -> pa.Table:
    """Cast, check and sort a table with the columns `d0`, `d1`, … and `value`."""
    schemas = column_schemas(array_type)
    if sorted(table.column_names) != sorted(schemas):
        raise wrong_names(schemas, table.column_names, "column")
    columns = {}
    for (name, schema), dim in zip(schemas.items(), [*array_type.names, None], strict=True):
        where = "" if dim is None else f"dimension {dim!r}: "
        try:
            columns[name] = cast(schema, one_chunk(table[name]))
        except Misfit as misfit:
            raise ArrayTypeError(f"{where}{misfit}") from None
        if flaw := _first_flaw(schema, columns[name]):
            problem = flaw[1] if dim is None else "a key cannot be null."
            raise ArrayTypeError(f"{label(flaw[0])}: {where}{problem}")
    return sort_rows(array_type, table_of(columns), label)


def sort_rows(array_type: ArrayType, table: pa.Table, label: RowLabel = row_number) -> pa.Table:
    """Put a table in key order, refusing repeated keys."""
    check_scalar(array_type, len(table))
    names = table.column_names[:-1]
    if len(table) < 2 or pc.all(_ascends(table, names)).as_py():
        return table
    order = pc.sort_indices(table.select(names), [(name, "ascending") for name in names])
    table = table.take(order)
    repeats = pc.indices_nonzero(pc.invert(_ascends(table, names)))
    if len(repeats):
        at = repeats[0].as_py()
        key = tuple(table[name][at].as_py() for name in names)
        rows = order[at].as_py(), order[at + 1].as_py()
        raise repeated_key(array_type, key, rows, len(repeats), label)
    return table


def _ascends(table: pa.Table, names: list[str]) -> pa.Array:
    """For each row but the last, whether the next row's key is greater."""
    ascends = None
    for name in reversed(names):
        keys = one_chunk(table[name])
        earlier, later = keys[:-1], keys[1:]
        less = pc.less(earlier, later)
        if ascends is not None:
            less = pc.or_(less, pc.and_(pc.equal(earlier, later), ascends))
        ascends = less
    return ascends


def cast(schema: Schema, column: pa.Array) -> pa.Array:
    """The column in the Arrow type of a schema. Its values have yet to be checked."""
    schema, target = non_null(schema), arrow_type(schema)
    if column.type.equals(target):
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), target)
    if pa.types.is_dictionary(column.type):
        return cast(schema, column.dictionary).take(column.indices)
    nulls = column.is_null() if column.null_count else None
    match schema:
        case Struct() if pa.types.is_struct(column.type):
            return struct_column(_cast_fields(schema, column), len(column), nulls)
        case ListOf(item) if is_list(column.type):
            column = pa.concat_arrays([column.cast(pa.large_list(column.type.value_type))])
            items = cast(item, column.values)
            return pa.LargeListArray.from_arrays(column.offsets, items, mask=nulls)
        case Primitive() | Ref():
            return _cast_primitive(BYTES if isinstance(schema, Ref) else schema, column)
    raise Misfit(f"expected {schema}, got {column.type}.")


def _cast_fields(schema: Struct, column: pa.Array) -> dict[str, pa.Array]:
    names = [field.name for field in column.type]
    if tuple(sorted(names)) != schema.names:
        raise wrong_names(schema.names, names)
    given, fields = dict(zip(names, column.flatten(), strict=True)), {}
    for name, field in schema.fields:
        try:
            fields[name] = cast(field, given[name])
        except Misfit as misfit:
            raise misfit.inside(name) from None
    return fields


def _cast_primitive(schema: Primitive, column: pa.Array) -> pa.Array:
    given = primitive_of(column.type)
    if given != schema and (given, schema) != (INT, FLOAT):
        raise Misfit(f"expected {schema}, got {given or column.type}.")
    if given == FLOAT and pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # Arrow's direct cast is not correctly rounded.
    if pa.types.is_time(column.type) or pa.types.is_timestamp(column.type):
        # Without its trailing zeros, a moment reads the same whatever unit it was kept in.
        column = pc.replace_substring_regex(column.cast(pa.string()), r"(\.\d*[1-9])0*|\.0+", r"\1")
    try:
        return column.cast(arrow_type(schema))
    except pa.ArrowInvalid:
        # Arrow refuses every int past 2**53 as a float, and has no advice. Our own rule decides.
        check = to_plain(Nullable(schema))
        numbers = [None if number is None else int(number) for number in column.to_pylist()]
        return pa.array(map(check, numbers), arrow_type(schema))


def _first_flaw(schema: Schema, column: pa.Array) -> tuple[int, Misfit] | None:
    """The position of a value that the schema forbids, and the reason."""
    if not len(column):
        return None
    if isinstance(schema, Nullable):
        flaw = _first_flaw(schema.inner, column.drop_null() if column.null_count else column)
        return flaw and (pc.indices_nonzero(column.is_valid())[flaw[0]].as_py(), flaw[1])
    if column.null_count:
        return _first(column.is_null()), _reason(schema, None)
    match schema:
        case Struct(fields):
            for index, (name, field) in enumerate(fields):
                if flaw := _first_flaw(field, column.field(index)):
                    return flaw[0], flaw[1].inside(name)
        case ListOf(item):
            if flaw := _first_flaw(item, column.flatten()):
                return pc.list_parent_indices(column)[flaw[0]].as_py(), flaw[1]
        case Ref():
            pattern = "(?s)^" + "".join(f"\\x{byte:02x}" for byte in ID_PREFIX)
            pattern += f".{{{ID_LENGTH - len(ID_PREFIX)}}}$"
            if not pc.all(is_id := pc.match_substring_regex(column, pattern)).as_py():
                return _first(pc.invert(is_id)), Misfit("these bytes are not an entity ID.")
        case _ if schema == FLOAT and not pc.all(finite := pc.is_finite(column)).as_py():
            position = _first(pc.invert(finite))
            return position, _reason(schema, column[position].as_py())
    return None


def _first(flags: pa.Array) -> int:
    return int(pc.indices_nonzero(flags)[0].as_py())


def _reason(schema: Schema, bad_value: Any) -> Misfit:
    """The complaint that the same value would get outside Arrow."""
    try:
        to_plain(schema)(bad_value)
    except Misfit as misfit:
        return misfit
    raise AssertionError(f"{bad_value!r} fits {schema}")
