"""The array as users meet it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NoReturn, TypeVar, overload

from fxtr.core.entities import TAGGED_CLASSES, BoundID
from fxtr.entity_defns.array import rows
from fxtr.entity_defns.array.encoding import ARRAY_TAG
from fxtr.entity_defns.array.inference import infer_items_type, infer_records_type
from fxtr.entity_defns.array.interchange import Interchange
from fxtr.entity_defns.array.rows import Key
from fxtr.entity_defns.dataclass_entity import ref
from fxtr.entity_defns.errors import ArrayTypeError, Misfit, reporting
from fxtr.entity_defns.query.methods import QueryMethods
from fxtr.entity_defns.schema import ArrayType, as_array_type, infer_schema, to_plain
from fxtr.entity_defns.schema.parsing import TypeOf, Value
from fxtr.entity_defns.schema.plain import reader

if TYPE_CHECKING:
    import altair as alt

    from fxtr.entity_defns.charts import Kind

T_co = TypeVar("T_co", covariant=True)


class Array(Interchange, QueryMethods["Array[Any]"], Generic[T_co]):
    """Immutable values of one schema, keyed by named dimensions.

    A `type` is a pair such as `("[model: str, sample: int]", float)`.
    """

    fxtr_type: ClassVar[str] = ARRAY_TAG

    def __init__(self, *arguments: Any, **options: Any) -> None:
        raise TypeError("Build an array with Array.from_items, from_records, scalar or fxtr.read.")

    @overload
    @classmethod
    def from_items(
        cls, items: Iterable[tuple[Any, Any]], type: TypeOf[Value]
    ) -> "Array[Value]": ...
    @overload
    @classmethod
    def from_items(cls, items: Iterable[tuple[Any, Any]], type: object) -> "Array[Any]": ...
    @classmethod
    def from_items(cls, items: Iterable[tuple[Any, Any]], type: object) -> "Array[Any]":
        """Build from `(key, value)` pairs. A key is a tuple, or a dict by dimension name."""
        return cls._build(as_array_type(type), _listed(items), rows.as_pair, rows.items_table)

    @overload
    @classmethod
    def from_records(
        cls, records: Iterable[Mapping[str, Any]], type: TypeOf[Value]
    ) -> "Array[Value]": ...
    @overload
    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]], type: object) -> "Array[Any]": ...
    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]], type: object) -> "Array[Any]":
        """Build structs from flat records, which hold the keys and the fields together."""
        array_type = as_array_type(type)
        split = rows.record_splitter(array_type)
        return cls._build(array_type, _listed(records), split, rows.records_table)

    @overload
    @classmethod
    def scalar(cls, value: object, type: TypeOf[Value]) -> "Array[Value]": ...
    @overload
    @classmethod
    def scalar(cls, value: object, type: object) -> "Array[Any]": ...
    @classmethod
    def scalar(cls, value: object, type: object) -> "Array[Any]":
        """One value, with no dimensions."""
        array_type = as_array_type(type)
        if array_type.dims:
            raise ArrayTypeError(f"A scalar has no dimensions, but {array_type} does.")
        with reporting():
            return cls.from_plain(array_type, [()], [to_plain(array_type.schema)(value)])

    @classmethod
    def infer_from_items(
        cls, items: Iterable[tuple[Any, Any]], dims: Sequence[str] | None = None
    ) -> "Array[Any]":
        """`from_items`, with the type that all rows share. Dict keys can stand in for `dims`."""
        items = _listed(items)
        return cls.from_items(items, infer_items_type(items, dims))

    @classmethod
    def infer_from_records(
        cls, records: Iterable[Mapping[str, Any]], dims: Sequence[str]
    ) -> "Array[Any]":
        """`from_records`, with the type that all rows share."""
        records = _listed(records)
        return cls.from_records(records, infer_records_type(records, dims))

    @classmethod
    def infer_scalar(cls, value: Any) -> "Array[Any]":
        with reporting():
            return cls.scalar(value, infer_schema([value]))

    @classmethod
    def from_entities(
        cls, entities: Mapping[str, Value] | Mapping[int, Value], dim: str = "model"
    ) -> "Array[BoundID[Value]]":
        """References to entities of one class, keyed along `dim`. A job stores those it uses."""
        return cls.infer_from_items([((key,), ref(each)) for key, each in entities.items()], [dim])

    @classmethod
    def _build(
        cls,
        array_type: ArrayType,
        given: list[Any],
        split: Callable[[Any], Sequence[Any]],
        in_bulk: Callable[[ArrayType, list[Any]], Any],
    ) -> "Array[Any]":
        if len(given) > rows.SMALL and (table := in_bulk(array_type, given)) is not None:
            from fxtr.entity_defns.array.tables import sort_rows

            return cls.from_table(array_type, sort_rows(array_type, table), trusted=True)
        return cls.from_plain(array_type, *rows.plain_rows(array_type, given, split))

    def values(self) -> Iterator[T_co]:
        """The values in key order."""
        read = reader(self._type.schema)
        return iter(self.plain_values()) if read is None else map(read, self.plain_values())

    def items(self) -> Iterator[tuple[Key, T_co]]:
        """The `(key, value)` pairs in key order."""
        return zip(self.keys(), self.values(), strict=True)

    def item(self) -> T_co:
        """The one value of a scalar."""
        if self._type.dims:
            raise ArrayTypeError(
                f"item() reads a scalar, but this array is {self._type}. "
                "Use array[key] or array.values()."
            )
        return next(self.values())

    def __getitem__(self, key: Any) -> T_co:
        if isinstance(key, slice):
            raise TypeError("An array is read by key. For its first rows, use .limit(n).run().")
        try:
            wanted = rows.as_key(self._type, key)
        except Misfit as misfit:
            raise KeyError(f"{key!r} is no key of {self._type}: {misfit}") from None
        if (position := self._position(wanted)) is None:
            raise KeyError(key)
        read, plain = reader(self._type.schema), self._plain_value(position)
        value: T_co = plain if read is None else read(plain)
        return value

    def __contains__(self, key: Any) -> bool:
        try:
            return self._position(rows.as_key(self._type, key)) is not None
        except Misfit:
            return False

    def __iter__(self) -> NoReturn:
        # Yielding keys, as a dict does, would let sum() or a data frame drop the values unnoticed.
        raise TypeError(
            "Say what to take from the array: .keys(), .values(), .items(), .to_records() "
            "or .to_pandas()."
        )

    __reversed__ = __iter__

    def plot(
        self,
        *,
        kind: "Kind | None" = None,
        field: str | None = None,
        x: str | None = None,
        color: str | None = None,
        facet: str | None = None,
        title: str | None = None,
    ) -> "alt.TopLevelMixin":
        """An Altair chart that suits the array's type. Its `.save("name.svg")` works offline.

        `field` picks what to draw from a struct. `x`, `color` and `facet` name the dimensions for
        the main axis, the colours (a heat map's columns) and the panels. Dimensions without a role
        are averaged over, as the subtitle then says. Raises `ArrayTypeError` if nothing can be
        drawn.
        """
        from fxtr.entity_defns.charts import draw, lay_out, marks_of, measure_of

        measure = measure_of(self, field)
        layout = lay_out(measure, kind, x, color, facet)
        return draw(layout, marks_of(measure, layout), title)

    def __repr__(self) -> str:
        from fxtr.entity_defns.array.printing import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from fxtr.entity_defns.array.printing import as_html

        return as_html(self)


TAGGED_CLASSES[ARRAY_TAG] = Array


def _listed(given: Iterable[Any]) -> list[Any]:
    if isinstance(given, Mapping):
        raise ArrayTypeError("Expected a sequence of rows, got a mapping. Pass its .items().")
    return given if isinstance(given, list) else list(given)
