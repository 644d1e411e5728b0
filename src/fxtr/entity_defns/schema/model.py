"""The types of arrays and of their values."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from fxtr.entity_defns.errors import ArrayTypeError


class _Type:
    def __repr__(self) -> str:
        return str(self)

    def __getstate__(self) -> dict[str, Any]:
        # Cached hashes differ between processes.
        return {name: part for name, part in vars(self).items() if name != "_hash"}


@dataclass(frozen=True, repr=False)
class Primitive(_Type):
    python_type: type

    def __str__(self) -> str:
        return self.python_type.__name__


@dataclass(frozen=True, repr=False)
class Ref(_Type):
    """A reference to an entity with this tag, or to any entity if the tag is None."""

    tag: str | None

    def __str__(self) -> str:
        return "id" if self.tag is None else f"id[{self.tag}]"


@dataclass(frozen=True, repr=False)
class ListOf(_Type):
    item: "Schema"

    def __str__(self) -> str:
        return f"list[{self.item}]"


@dataclass(frozen=True, repr=False)
class Struct(_Type):
    """Named fields, kept sorted by name."""

    fields: tuple[tuple[str, "Schema"], ...]

    def __post_init__(self) -> None:
        _check_names([name for name, _ in self.fields], "field")
        object.__setattr__(self, "fields", tuple(sorted(self.fields, key=lambda field: field[0])))

    @staticmethod
    def of(fields: Mapping[str, "Schema"]) -> "Struct":
        return Struct(tuple(fields.items()))

    @cached_property
    def by_name(self) -> Mapping[str, "Schema"]:
        return dict(self.fields)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.by_name)

    @cached_property
    def _hash(self) -> int:
        return hash(self.fields)

    def __hash__(self) -> int:
        return self._hash

    def __str__(self) -> str:
        return "struct{" + ", ".join(f"{name}: {schema}" for name, schema in self.fields) + "}"


@dataclass(frozen=True, repr=False)
class Nullable(_Type):
    inner: "Schema"

    def __post_init__(self) -> None:
        if isinstance(self.inner, Nullable):
            object.__setattr__(self, "inner", self.inner.inner)

    def __str__(self) -> str:
        return f"{self.inner}?"


Schema: TypeAlias = Primitive | Ref | ListOf | Struct | Nullable

INT = Primitive(int)
FLOAT = Primitive(float)
BOOL = Primitive(bool)
STR = Primitive(str)
BYTES = Primitive(bytes)
PRIMITIVES = {str(schema): schema for schema in (INT, FLOAT, BOOL, STR, BYTES)}


@dataclass(frozen=True, repr=False)
class Dim(_Type):
    name: str
    kind: type[int] | type[str]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ArrayTypeError(f"A dimension needs a name, not {self.name!r}.")
        if self.kind not in (int, str):
            kind = getattr(self.kind, "__name__", self.kind)
            raise ArrayTypeError(f"Dimension {self.name!r} must have int or str keys, not {kind}.")

    def __str__(self) -> str:
        name = self.name
        if name != name.strip() or name.startswith('"') or "," in name or ":" in name:
            name = json.dumps(name, ensure_ascii=False)
        return f"{name}: {self.kind.__name__}"


@dataclass(frozen=True, repr=False)
class ArrayType(_Type):
    dims: tuple[Dim, ...]
    schema: Schema

    def __post_init__(self) -> None:
        _check_names(list(self.names), "dimension")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dim.name for dim in self.dims)

    def matches(self, other: "ArrayType") -> bool:
        """Whether the types are equal but for the order of their dimensions."""
        return self.schema == other.schema and set(self.dims) == set(other.dims)

    @cached_property
    def _hash(self) -> int:
        return hash((self.dims, self.schema))

    def __hash__(self) -> int:
        return self._hash

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.dims))}]: {self.schema}"


def _check_names(names: list[str], noun: str) -> None:
    seen = set()
    for name in names:
        if not isinstance(name, str):
            raise ArrayTypeError(f"A {noun}'s name must be text, not {name!r}.")
        if name.encode(errors="replace").decode() != name:
            raise ArrayTypeError(f"The {noun} name {name!r} holds half a surrogate pair.")
        if name in seen:
            raise ArrayTypeError(f"The {noun} name {name!r} is used twice. Rename one.")
        seen.add(name)


def non_null(schema: Schema) -> Primitive | Ref | ListOf | Struct:
    """The schema of the values that are not None."""
    return non_null(schema.inner) if isinstance(schema, Nullable) else schema


def fits(given: Schema, wanted: Schema) -> bool:
    """Whether every value of `given` is a value of `wanted`, with the same plain form."""
    match given, wanted:
        case _, Nullable(inner):
            return fits(non_null(given), inner)
        case Ref(), Ref(None):
            return True
        case ListOf(item), ListOf(wanted_item):
            return fits(item, wanted_item)
        case Struct() as record, Struct() as wanted_record if record.names == wanted_record.names:
            return all(fits(field, wanted_record.by_name[name]) for name, field in record.fields)
    return given == wanted
