"""Fields of referenced entities as columns: their schemas from the class, their data in bulk."""

import dataclasses
import enum
from collections import abc
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, get_args, get_origin

from fxtr.core.entities import TAGGED_CLASSES
from fxtr.core.entity_data import EntityID, EntitySource
from fxtr.core.unsaved import UNSAVED
from fxtr.entity_defns import annotations
from fxtr.entity_defns.dataclass_bases import defining_scope
from fxtr.entity_defns.errors import ArrayTypeError, ConversionError
from fxtr.entity_defns.query.errors import QueryError, brief, unknown
from fxtr.entity_defns.schema import (
    ListOf,
    Nullable,
    Primitive,
    Ref,
    Schema,
    Struct,
    as_schema,
    infer_schema,
    non_null,
)

_BATCH = 2_000  # Entities may be large, and only a few of their fields wanted.
_COLLECTIONS = (list, set, frozenset, abc.Sequence, abc.Set)


def expansion(reference: Ref, names: Sequence[str], as_type: type | None) -> tuple[type, Struct]:
    """The class behind a reference, and the struct of its named fields, or of all that fit."""
    cls = as_type or TAGGED_CLASSES.get(reference.tag or "")
    if cls is None:
        raise QueryError(
            f"expand() needs the class of the entities behind {reference}. "
            "Import the module that defines it or, for bare IDs, pass as_type."
        )
    tag = getattr(cls, "fxtr_type", "")
    if not (tag and dataclasses.is_dataclass(cls)) or reference.tag not in (None, tag):
        raise QueryError(f"expand() cannot read {reference} as {brief(cls)}.")
    schemas = _field_schemas(cls, ())
    names = names or [name for name, schema in schemas.items() if schema]
    fields = {}
    for name in names:
        if name not in schemas:
            raise unknown("field", name, schemas)
        if (schema := schemas[name]) is None:
            raise QueryError(
                f"{cls.__name__}.{name} varies in shape, so an array cannot hold it. "
                "Read it in a step."
            )
        fields[name] = schema
    return cls, Struct.of(fields)


def _field_schemas(cls: type, enclosing: tuple[type, ...]) -> dict[str, Schema | None]:
    hints = annotations.field_types(cls, defining_scope(cls))
    return {f.name: _schema(hints[f.name], (*enclosing, cls)) for f in dataclasses.fields(cls)}


def _schema(annotation: Any, enclosing: tuple[type, ...]) -> Schema | None:
    """The schema that holds the values of an entity's field, if any does."""
    annotation = annotations.unwrap(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if (present := annotations.optional_of(annotation)) is not None:
        inner = _schema(present, enclosing)
        return inner and Nullable(inner)
    if arguments and (origin in _COLLECTIONS or (origin is tuple and arguments[1:] == (...,))):
        item = _schema(arguments[0], enclosing)
        return item and ListOf(item)
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        parts = {} if annotation in enclosing else _field_schemas(annotation, enclosing)
        fitting = tuple((name, part) for name, part in parts.items() if part)
        return Struct(fitting) if parts and len(fitting) == len(parts) else None
    try:
        if origin is Literal:
            return infer_schema(arguments)
        if isinstance(annotation, type) and issubclass(annotation, enum.Enum):
            return infer_schema([member.value for member in annotation])
        return as_schema(annotation)
    except ArrayTypeError:
        return None


def read_fields(
    references: Sequence[bytes | None], cls: type, schema: Schema, source: EntitySource | None
) -> list[Any]:
    """For each reference, the plain struct of its entity. Each entity is read once."""
    from fxtr.entity_defns.codec import decode_entity

    structs: dict[bytes | None, Any] = {None: None}
    distinct = iter(dict.fromkeys(filter(None, references)))
    while batch := list(islice(distinct, _BATCH)):
        stored = [raw for raw in batch if raw not in UNSAVED]
        found = source.get_many(stored) if source is not None and stored else {}
        for raw in batch:
            if not (data := UNSAVED.get(raw) or found.get(raw)):
                raise QueryError(
                    f"expand() cannot find the entity {EntityID(raw)}. Take the array from its "
                    "job, as with job.array(name), so that it knows where its entities are."
                )
            try:
                structs[raw] = _plain(decode_entity(data, cls), schema)
            except ConversionError as error:
                raise QueryError(f"expand() cannot read {EntityID(raw)}: {error}") from None
    return [structs[raw] for raw in references]


def _plain(part: Any, schema: Schema) -> Any:
    if part is None:
        return None
    match non_null(schema):
        case Struct(fields):
            read = part.get if isinstance(part, dict) else part.__getattribute__
            return {name: _plain(read(name), inner) for name, inner in fields}
        case ListOf(item):
            items = [_plain(each, item) for each in part]
            if isinstance(part, abc.Set):  # A set's own order differs between processes.
                items.sort(key=None if isinstance(item, Primitive) else repr)
            return items
        case Ref():
            return part.raw
    return part.value if isinstance(part, enum.Enum) else part


def merged_source(sources: Iterable[EntitySource | None]) -> EntitySource | None:
    """One source with the entities of all."""
    distinct = list({id(source): source for source in sources if source is not None}.values())
    return _Sources(distinct) if len(distinct) > 1 else next(iter(distinct), None)


@dataclasses.dataclass(frozen=True)
class _Sources:
    sources: Sequence[EntitySource]

    def get_many(self, ids: Collection[bytes]) -> Mapping[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        for source in self.sources:
            if missing := [raw for raw in ids if raw not in found]:
                found.update(source.get_many(missing))
        return found
