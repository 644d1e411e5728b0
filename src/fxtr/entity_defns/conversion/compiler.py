"""From annotations to converters. A class is compiled on first use, so it may name itself."""

import dataclasses
import enum
import inspect
from collections import abc
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from fxtr.core.entities import TAGGED_CLASSES, BoundID
from fxtr.core.entity_data import EntityID
from fxtr.core.json import JSONValue
from fxtr.entity_defns import annotations
from fxtr.entity_defns.annotations import show
from fxtr.entity_defns.conversion import converters, wire
from fxtr.entity_defns.conversion.converters import Converter
from fxtr.entity_defns.dataclass_bases import TaggedDataclass, defining_scope
from fxtr.entity_defns.errors import Misfit
from fxtr.entity_defns.primitives import mismatch
from fxtr.entity_defns.schema.plain import wrong_names

_COLLECTIONS = {
    list: list,
    abc.Sequence: tuple,
    set: set,
    frozenset: frozenset,
    abc.Set: frozenset,
}


class Record:
    """Converts one dataclass or TypedDict, field by field."""

    def __init__(self, annotation: Any, compiler: "Compiler") -> None:
        self.cls: Any = get_origin(annotation) or annotation
        self.tag: str = getattr(self.cls, "fxtr_type", "")
        self.is_dict = annotations.is_typed_dict(self.cls)
        self._compiler = compiler
        parameters = getattr(self.cls, "__parameters__", ())
        self._arguments = dict(zip(parameters, get_args(annotation), strict=False))

    @cached_property
    def fields(self) -> dict[str, Converter]:
        if not self.is_dict and "__dataclass_fields__" not in vars(self.cls):
            raise Misfit(f"{show(self.cls)} needs the decorator @dataclass(frozen=True).")
        compiler = self._compiler
        compiler.scope |= defining_scope(self.cls)
        try:
            hints = annotations.field_types(self.cls, compiler.scope)
        except NameError as error:
            raise Misfit(
                f"cannot read the annotations of {show(self.cls)}: {error}. "
                "Define or import that type at the top level of the module."
            ) from None
        if not self.is_dict:
            hints = {field.name: hints[field.name] for field in dataclasses.fields(self.cls)}
        fields = {}
        for name, hint in hints.items():
            try:
                fields[name] = compiler.compile(annotations.substitute(hint, self._arguments))
            except Misfit as misfit:
                raise misfit.inside(name) from None
        return fields

    @cached_property
    def _wire_names(self) -> dict[str, None]:
        return dict.fromkeys([*self.fields, "$type"] if self.tag else self.fields)

    @cached_property
    def _arguments_of_init(self) -> list[str] | None:
        """The fields that the constructor takes. None if it takes something else."""
        names = [field.name for field in dataclasses.fields(self.cls) if field.init]
        return names if set(inspect.signature(self.cls).parameters) == set(names) else None

    def encode(self, value: Any, depth: int) -> dict[str, Any]:
        if self.is_dict:
            if not isinstance(value, Mapping):
                raise mismatch(show(self.cls), value)
            if value.keys() != self.fields.keys():
                raise wrong_names(self.fields, value)
        elif type(value) is not self.cls:
            if not _is_redefinition(type(value), self.cls):
                raise mismatch(show(self.cls), value)
            return self._compiler.record(type(value)).encode(value, depth)
        depth, fields = wire.deeper(depth), self.fields
        data = {"$type": self.tag} if self.tag else {}
        try:
            for name, field in fields.items():
                data[name] = field.encode(
                    value[name] if self.is_dict else getattr(value, name), depth
                )
        except Misfit as misfit:
            raise misfit.inside(name) from None
        return data

    def decode(self, data: Any, depth: int) -> Any:
        if type(data) is not dict:
            raise mismatch(show(self.cls), data)
        if self.tag and data.get("$type") != self.tag:
            raise Misfit(f"expected the tag {self.tag!r}, got {data.get('$type')!r}.")
        if data.keys() != self._wire_names.keys():
            problem = wrong_names(self._wire_names, data).problem
            raise Misfit(f"{problem} When a class's fields change, give it a new tag.")
        depth, values = wire.deeper(depth), {}
        try:
            for name, field in self.fields.items():
                values[name] = field.decode(data[name], depth)
        except Misfit as misfit:
            raise misfit.inside(name) from None
        return values if self.is_dict else self._construct(values)

    def _construct(self, values: dict[str, Any]) -> Any:
        """An instance with exactly the stored values, whatever its constructor does to them."""
        names = self._arguments_of_init
        if names is None:
            instance = object.__new__(self.cls)
        elif len(names) == len(values) and not hasattr(self.cls, "__post_init__"):
            return self.cls(**values)
        else:
            instance = self.cls(**{name: values[name] for name in names})
        for name, value in values.items():
            # An equal value stays, as when `__post_init__` makes a mapping read-only.
            if not hasattr(instance, name) or getattr(instance, name) != value:
                object.__setattr__(instance, name, value)
        return instance


def _is_redefinition(given: type, declared: type) -> bool:
    """Whether two classes are one definition run twice, as a notebook cell may be."""
    if tag := getattr(declared, "fxtr_type", ""):
        return tag == getattr(given, "fxtr_type", "")
    return (given.__module__, given.__qualname__) == (declared.__module__, declared.__qualname__)


def _record_of(cls: Any) -> Record:
    if tag := getattr(cls, "fxtr_type", ""):
        TAGGED_CLASSES.setdefault(tag, cls)  # A class pickled by value gets its tag late.
    return Record(cls, Compiler())


record_of: Callable[[Any], Record] = lru_cache(maxsize=4096)(_record_of)


def any_subclass(base: type) -> Converter:
    """An untagged base stands for whichever of its tagged subclasses a value has."""

    def encode(value: Any, depth: int) -> Any:
        if not isinstance(value, base):
            raise mismatch(show(base), value)
        if not getattr(value, "fxtr_type", ""):
            name = show(type(value))
            raise Misfit(f'{name} has no tag. Declare `class {name}(…, fxtr_type="tag")`.')
        return record_of(type(value)).encode(value, depth)

    def decode(data: Any, depth: int) -> Any:
        tag = data.get("$type") if type(data) is dict else None
        cls = TAGGED_CLASSES.get(tag) if isinstance(tag, str) else None
        if cls is None or not issubclass(cls, base):
            raise Misfit(f"no subclass of {show(base)} has the tag {tag!r}. Import its module.")
        return record_of(cls).decode(data, depth)

    return Converter(show(base), encode, decode, (base,), frozenset([dict]))


class Compiler:
    """Compiles the annotations under one tagged class."""

    def __init__(self) -> None:
        self.scope: dict[str, Any] = {}
        """Local types. Plain dataclasses record none, so they borrow their holder's."""
        self._records: dict[Any, Record] = {}
        self._aliases: dict[Any, Converter | None] = {}

    def record(self, annotation: Any) -> Record:
        if isinstance(annotation, type) and issubclass(annotation, TaggedDataclass):
            return record_of(annotation)
        if annotation not in self._records:
            self._records[annotation] = Record(annotation, self)
        return self._records[annotation]

    def compile(self, annotation: Any) -> Converter:
        annotation = annotations.unwrap(annotation)
        kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
        name = show(annotation)
        if annotation in (JSONValue, Any, object) or isinstance(annotation, TypeVar):
            return converters.JSON
        if annotations.is_alias(kind):
            return self._alias(annotation)
        if annotations.is_union(annotation):
            return self._union(annotation)
        if kind is Literal:
            return converters.choice(name, arguments)
        if kind in converters.SCALARS:
            return converters.SCALARS[kind]
        if kind in (BoundID, EntityID):
            return _link(name, arguments) if kind is BoundID else converters.reference(name, None)
        if kind is tuple and get_origin(annotation) and arguments[1:] != (...,):
            return converters.fixed_tuple(name, [self.compile(item) for item in arguments])
        if kind is tuple or kind in _COLLECTIONS:
            item = self.compile(arguments[0] if arguments else Any)
            return converters.collection(name, _COLLECTIONS.get(kind, tuple), item)
        if kind in (dict, abc.Mapping) and arguments[:1] in ((), (str,)):
            return converters.mapping(name, self.compile(arguments[1] if arguments else Any))
        return self._class(annotation, kind)

    def _class(self, annotation: Any, cls: Any) -> Converter:
        from fxtr.entity_defns.dynamic_data import DynamicData  # It is built on this package.

        name, is_class = show(annotation), isinstance(cls, type)
        if cls is DynamicData:
            return _dynamic(DynamicData)
        if is_class and issubclass(cls, enum.Enum):
            return converters.choice(name, list(cls))
        if is_class and issubclass(cls, TaggedDataclass) and not cls.fxtr_type:
            return any_subclass(cls)
        if (
            (is_class and issubclass(cls, TaggedDataclass))
            or dataclasses.is_dataclass(cls)
            or annotations.is_typed_dict(cls)
        ):
            record = self.record(annotation)
            takes = (abc.Mapping if record.is_dict else record.cls,)
            return Converter(name, record.encode, record.decode, takes, frozenset([dict]))
        if hasattr(cls, "fxtr_type"):
            raise Misfit("an entity holds an array by reference. Declare BoundID[Array].")
        raise Misfit(
            f"an entity cannot hold {name}. Use primitives, tuples, frozensets, dataclasses, "
            "BoundID, JSONValue or unions of tagged classes."
        )

    def _alias(self, alias: Any) -> Converter:
        if alias not in self._aliases:
            self._aliases[alias] = None
            try:
                self._aliases[alias] = self.compile(annotations.alias_value(alias))
            except Misfit:
                del self._aliases[alias]
                raise
        compiled: Any = self._aliases
        # An alias that names itself is looked up when a value arrives, by when it is complete.
        return compiled[alias] or Converter(
            show(alias),
            lambda value, depth: compiled[alias].encode(value, depth),
            lambda data, depth: compiled[alias].decode(data, depth),
            (object,),
            frozenset([list, dict]),
        )

    def _union(self, annotation: Any) -> Converter:
        members = list(dict.fromkeys(_members(annotation)))
        literals = [x for m in members if get_origin(m) is Literal for x in get_args(m)]
        literals = [literal for literal in literals if type(literal) not in members]
        tagged, others = {}, [converters.choice(f"one of {literals}", literals)] if literals else []
        links = [member for member in members if get_origin(member) is BoundID]
        if links:
            others.append(
                _link(" | ".join(map(show, links)), [get_args(each)[0] for each in links])
            )
        for member in members:
            if tag := getattr(member, "fxtr_type", ""):
                tagged[tag] = self.compile(member)
            elif get_origin(member) not in (Literal, BoundID):
                others.append(self.compile(member))
        return converters.union(" | ".join(map(show, members)), tagged, others)


def _members(annotation: Any) -> Iterator[Any]:
    """The alternatives of a union, through any aliases. Anything else is its own one member."""
    annotation = annotations.unwrap(annotation)
    aliased = None if annotation is JSONValue else annotations.alias_value(annotation)
    if aliased is not None and (
        annotations.is_union(aliased) or get_origin(aliased) in (None, Literal)
    ):
        yield from _members(aliased)
    elif annotations.is_union(annotation):
        for member in get_args(annotation):
            yield from _members(member)
    else:
        yield annotation


def _link(name: str, targets: Iterable[Any]) -> Converter:
    classes = [get_origin(member) or member for target in targets for member in _members(target)]
    return converters.reference(name, classes)


def _dynamic(cls: Any) -> Converter:
    def encode(value: Any, depth: int) -> Any:
        if not isinstance(value, cls):
            raise mismatch("DynamicData", value, "Wrap it with DynamicData.from_tagged.")
        return wire.data_to_wire(value.data, depth)

    return Converter(
        "DynamicData", encode, lambda data, _: cls.from_wire(data), (cls,), frozenset([dict])
    )
