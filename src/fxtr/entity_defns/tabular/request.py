"""What the user has said about a table, and how its names match the table's own."""

import re
from collections.abc import Collection, KeysView, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from fxtr.entity_defns.array.flat import flat_schemas
from fxtr.entity_defns.array.inference import as_names
from fxtr.entity_defns.errors import ArrayTypeError
from fxtr.entity_defns.schema import ArrayType, Dim, Schema, as_array_type, as_schema


@dataclass(frozen=True)
class Request:
    type: ArrayType | None = None
    schema: Schema | None = None
    """The values' schema, when it is declared but the kinds of the keys are not."""
    dims: tuple[str, ...] | None = None
    content_key: str | None = None
    """The dimension whose keys are derived from each row's content."""

    @staticmethod
    def of(type: Any, dims: Sequence[str] | None, content_key: str | None) -> "Request":
        names = None if dims is None else tuple(as_names(dims))
        if not isinstance(type, ArrayType | tuple | list | str):
            if content_key and content_key not in (names or ()):
                names = (*(names or ()), content_key)
            return Request(None, None if type is None else as_schema(type), names, content_key)
        array_type = as_array_type(type)
        if names is not None and names != array_type.names:
            raise ArrayTypeError(f"dims={list(names)} contradicts {array_type}. Give one of them.")
        if content_key and Dim(content_key, str) not in array_type.dims:
            raise ArrayTypeError(
                f"content_key needs the dimension `{content_key}: str` in the type."
            )
        return Request(array_type, array_type.schema, array_type.names, content_key)

    @cached_property
    def wanted(self) -> KeysView[str]:
        """The columns that the table is known to need."""
        dims = tuple(Dim(name, str) for name in self.dims or ())
        names = flat_schemas(ArrayType(dims, self.schema)) if self.schema else self.dims or ()
        return dict.fromkeys(name for name in names if name != self.content_key).keys()

    def needs(self, column: str) -> bool:
        """Whether a column may be used, so that a reader can pass over the others."""
        return self.schema is None or normal_name(column) in self._normal_wanted

    @cached_property
    def _normal_wanted(self) -> set[str]:
        return set(map(normal_name, self.wanted))

    def is_key(self, column: str) -> bool:
        if column in self.wanted:
            return column in (self.dims or ())
        return any(matching_names(name, [column]) for name in self.dims or ())


def matching_names(name: str, available: Collection[str]) -> list[str]:
    """`name` itself if it is there, else those that differ only in case, spaces, `_` or `-`."""
    if name in available:
        return [name]
    wanted = normal_name(name)
    return [other for other in available if normal_name(other) == wanted]


@lru_cache(maxsize=100_000)
def normal_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.strip().casefold())
