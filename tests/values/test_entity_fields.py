"""What entities can hold, however their annotations are written."""

from __future__ import annotations

import enum
import sys
import textwrap
import types
from collections.abc import Mapping
from dataclasses import InitVar, dataclass, field, make_dataclass
from typing import Any, ClassVar, Generic, Literal, TypedDict, TypeVar

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.core.json import JSONObject, JSONValue
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.codec import decode_data, decode_entity, encode_entity
from fxtr.entity_defns.dataclass_bases import ConversionError, TaggedDataclass
from fxtr.entity_defns.dataclass_entity import DataclassEntity, ref
from fxtr.entity_defns.dynamic_data import DynamicData
from tests.values.strategies import Note, quick

T = TypeVar("T")
Colour = enum.Enum("Colour", {"RED": "red"})


@dataclass(frozen=True, kw_only=True)
class Block(TaggedDataclass):
    cached: bool = False


@dataclass(frozen=True, slots=True)
class Text(Block, fxtr_type="test.values.Text.v1"):
    text: str
    type: Literal["text"] = "text"


@dataclass(frozen=True)
class Quote(Text, fxtr_type="test.values.Quote.v1"):
    pass


@dataclass(frozen=True)
class Untagged(Text):
    pass


@dataclass(frozen=True)
class Pair(Generic[T]):
    items: tuple[T, T]
    size: int = field(init=False, default=2)
    unit: ClassVar[str] = "pair"


class Settings(TypedDict):
    top_p: float


@dataclass(frozen=True)
class Chain(DataclassEntity, fxtr_type="test.values.Chain.v1"):
    rest: Chain | None


def holding(annotation, value):
    cls = make_dataclass(
        "Holder",
        [("x", annotation)],
        bases=(DataclassEntity,),
        namespace={"fxtr_type": "test.values.Holder"},
    )
    return cls(value)


def round_trip(entity):
    return decode_entity(encode_entity(entity), type(entity))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (tuple[int, str], (1, "a")),
        (tuple[()], ()),
        (frozenset[tuple[int, bytes]], frozenset([(1, b"")])),
        (list[int | None], [1, None]),
        (Mapping[str, float], {"a": 1.0}),
        (dict[str, Any], {"a": [1]}),
        (int | float | bool | str, True),
        (int | float, 1.0),
        (str | tuple[Text | Quote, ...], (Quote("a"), Text("a", cached=True))),
        (Block, Quote("a")),
        (Literal[1, True] | Literal["a"] | None, True),
        (Colour | None, Colour.RED),
        (Pair[bytes], Pair((b"a", b"b"))),
        (Settings | None, {"top_p": 0.5}),
        (Note, Note("inline")),
        (BoundID[Note] | bytes, ref(Note(""))),
        (BoundID[Note] | bytes, ref(Note("")).raw),
        (BoundID[Array[int]], ref(Array.scalar(1, int))),
        (EntityID, ref(Note("")).entity_id),
        (JSONObject | None, {"$type": "x", "n": [1, 1.0, True]}),
        (JSONValue | None, None),
        (Text | DynamicData, DynamicData.from_tagged(Quote("a"))),
    ],
)
def test_fields_come_back_with_their_types(annotation, value):
    loaded = round_trip(holding(annotation, value)).x
    assert (loaded, type(loaded)) == (value, type(value))


@pytest.mark.parametrize(
    ("annotation", "value", "reason"),
    [
        (int, True, "got bool"),
        (float, float("nan"), "use None"),
        (str, "\ud83d", "surrogate"),
        (tuple[str, ...], "abc", "got str"),
        (tuple[int, int], (1,), "got tuple"),
        (Literal[1], True, "got bool"),
        (Text, Quote("a"), "got Quote"),
        (Text | Quote, Untagged("a"), "got Untagged"),
        (Block, Untagged("a"), "has no tag"),
        (tuple[Text, ...], (Text("a"), Text(2)), r"x\[1\]\.text"),
        (JSONValue, {1: 2}, "str keys"),
        (JSONValue, [b""], "JSON value"),
        (BoundID[Note], Note(""), "fxtr.ref"),
        (BoundID[Note], ref(Chain(None)), "Chain"),
        (Array[int], Array.scalar(1, int), "by reference"),
        (Settings | Pair[int], {"top_p": 1.0}, "could not tell"),
        (Text | DynamicData, DynamicData.from_tagged(Text("a")), "would load as"),
        (complex, 1j, "cannot hold"),
        ("Undefined", 1, "Undefined"),
    ],
)
def test_mistyped_fields_are_refused(annotation, value, reason):
    with pytest.raises(ConversionError, match=reason):
        encode_entity(holding(annotation, value))


def test_an_int_in_a_float_field_widens():
    assert ref(holding(float | None, 1)) == ref(holding(float, 1.0)) != ref(holding(int, 1))


scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text()
json_values = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@quick
@given(json_values)
def test_json_round_trips(value):
    entity = holding(JSONValue, value)
    assert round_trip(entity) == entity
    assert ref(round_trip(entity)) == ref(entity)


def test_nesting_is_limited():
    chain, loop = None, []
    for _ in range(100):
        chain = Chain(chain)
    loop.append(loop)
    assert round_trip(chain) == chain
    for entity in (Chain(chain), holding(JSONValue, loop)):
        with pytest.raises(ConversionError, match="100 levels"):
            encode_entity(entity)


def test_a_subclass_that_is_not_a_dataclass_is_refused():
    class Forgotten(Note, fxtr_type="test.values.Forgotten"):
        more: int = 0

    with pytest.raises(ConversionError, match="@dataclass"):
        ref(Forgotten("a"))


def define_locally(kind):
    @dataclass(frozen=True)
    class Part:
        size: kind

    @dataclass(frozen=True)
    class Whole(DataclassEntity, fxtr_type="test.values.Whole"):
        part: Part
        later: Later | Whole

    @dataclass(frozen=True)
    class Later(TaggedDataclass, fxtr_type="test.values.Later"):
        pass

    return Whole(Part(1), Whole(Part(2), Later()))


def test_classes_defined_in_a_function_that_has_returned():
    entity = define_locally(int)
    assert round_trip(entity) == entity
    assert decode_entity(encode_entity(entity)) == entity


def test_the_latest_definition_of_a_tag_takes_over():
    old, new = define_locally(int), define_locally(int)
    assert decode_entity(encode_entity(old)) == new
    assert ref(type(new)(old.part, old.later)) == ref(new)


def test_decoding_refuses_other_tags_and_other_fields():
    data = encode_entity(Note("a"))
    for cls in (Chain, Array, int):
        with pytest.raises(ConversionError):
            decode_entity(data, cls)
    with pytest.raises(ConversionError, match="not an encoded entity"):
        decode_entity(data[:-1])
    for fields in ({}, {"text": "a", "more": 1}, {"text": 1}):
        with pytest.raises(ConversionError):
            DynamicData.from_data({"$type": Note.fxtr_type, **fields}).try_as_type(Note)


def test_dynamic_data_is_an_immutable_value_that_nests():
    inner = DynamicData.from_tagged(holding(BoundID[Note], ref(Note(""))))
    outer = holding(DynamicData, inner)
    inner.data["x"] = None
    assert inner.data == {"$type": "test.values.Holder", "x": ref(Note(""))}
    assert {DynamicData.from_data(inner.data)} == {inner}
    assert decode_data(encode_entity(outer))["x"] == inner.data
    assert DynamicData.from_tagged(outer).as_type(type(outer)) == outer
    with pytest.raises(ConversionError, match="type"):
        DynamicData.from_data({"x": 1})


ALIASES = """
    type Blocks[T] = tuple[T, ...]
    type Either = Text | Quote
    type Tree = int | tuple[Tree, ...] | None

    @dataclass(frozen=True)
    class Page(DataclassEntity, fxtr_type="test.values.Page"):
        blocks: str | Blocks[Either]
        first: Either | None
        tree: Tree

    page = Page((Quote("a"),), Text("b"), (1, (None, ())))
"""


@pytest.mark.newer_python
def test_type_statements(monkeypatch):
    module = types.ModuleType("aliases")
    monkeypatch.setitem(sys.modules, "aliases", module)
    vars(module).update(
        Text=Text, Quote=Quote, dataclass=dataclass, DataclassEntity=DataclassEntity
    )
    exec(textwrap.dedent(ALIASES), vars(module))
    assert round_trip(module.page) == module.page


@dataclass(frozen=True)
class Doubled(DataclassEntity, fxtr_type="test.values.Doubled.v1"):
    size: int

    def __post_init__(self):
        object.__setattr__(self, "size", self.size * 2)


@dataclass(frozen=True)
class Scaled(DataclassEntity, fxtr_type="test.values.Scaled.v1"):
    size: int
    factor: InitVar[int]

    def __post_init__(self, factor):
        object.__setattr__(self, "size", self.size * factor)


@pytest.mark.parametrize("entity", [Doubled(3), Scaled(3, 2)])
def test_loading_gives_the_stored_values_whatever_the_constructor_does(entity):
    assert decode_entity(encode_entity(entity)).size == 6


def test_a_union_of_references():
    @dataclass(frozen=True)
    class Holder(DataclassEntity, fxtr_type="test.values.EitherLink.v1"):
        link: BoundID[Doubled] | BoundID[Scaled] | None

    holder = Holder(ref(Scaled(1, 1)))
    assert decode_entity(encode_entity(holder)) == holder
    with pytest.raises(ConversionError, match="EitherLink"):
        encode_entity(Holder(ref(holder)))
