"""Writing and comparing array types."""

import json
import random
from typing import Annotated, NewType, NotRequired, Optional, TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typing_extensions import TypeAliasType

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.core.json import JSONValue
from fxtr.entity_defns.array import ArrayTypeError
from fxtr.entity_defns.schema import (
    INT,
    ArrayType,
    Dim,
    ListOf,
    as_array_type,
    as_schema,
    fits,
    optional,
    parse_dims,
    struct_of,
    type_from_data,
    type_to_data,
)
from tests.values.strategies import Note, quick, typed_items


class Tree(TypedDict):
    children: list["Tree"]


class Partial(TypedDict):
    note: "NotRequired[str]"


def shown(dims):
    return f"[{', '.join(map(str, dims))}]"


@quick
@given(st.lists(st.text(min_size=1), unique=True, max_size=3))
def test_any_name_can_be_written_in_a_dimension_string(names):
    dims = tuple(Dim(name, int) for name in names)
    assert parse_dims(shown(dims)) == dims


def test_garbled_dimension_strings_parse_consistently_or_are_refused():
    pieces = [*'[]:, "\\\n\0é\ud800ab', "int", "str", "a: int", '"b": str', ", ", ": int"]
    chance, accepted = random.Random(0), 0
    for _ in range(20_000):
        text = "[" + "".join(chance.choices(pieces, k=chance.randrange(7))) + "]"
        try:
            dims = parse_dims(text)
        except ArrayTypeError:
            continue
        accepted += bool(dims)
        assert parse_dims(shown(dims)) == dims
    assert accepted > 100


@pytest.mark.parametrize("filler", [" ", '"', "\\", "a", ":", ","])
def test_long_garbage_is_refused(filler):
    with pytest.raises(ArrayTypeError):
        parse_dims(f"[a{filler * 1_000_000}a]")


def test_spacing_and_a_trailing_comma_do_not_matter():
    assert parse_dims(" [ top p :int,b: str, ] ") == (Dim("top p", int), Dim("b", str))


@quick
@given(typed_items())
def test_types_survive_json(pair):
    assert type_from_data(json.loads(json.dumps(type_to_data(pair[1])))) == pair[1]


def test_wrappers_and_aliases_mean_what_they_wrap():
    class Inner(TypedDict):
        n: "Optional[Annotated[int, 'count']]"  # noqa: UP045

    class Outer(TypedDict):
        inner: "Inner"

    assert str(as_schema(Outer)) == "struct{inner: struct{n: int?}}"
    assert as_schema(TypeAliasType("Ids", list[NewType("Id", int)])) == ListOf(INT)


@pytest.mark.parametrize(
    ("annotation", "advice"),
    [
        (Tree, "contain themselves"),
        (Partial, "left out"),
        (list[dict[str, int]], "TypedDict"),
        (list[Note] | None, r"BoundID\[Note\]"),
        (int | str | None, "only union"),
        (JSONValue, "only union"),
        (list, r"list\[X\]"),
        (BoundID, "EntityID"),
    ],
)
def test_unsupported_annotations_get_advice(annotation, advice):
    with pytest.raises(ArrayTypeError, match=advice):
        as_schema(annotation)


def test_nesting_is_limited():
    schema = INT
    for _ in range(32):
        schema = struct_of(inner=schema)
    with pytest.raises(ArrayTypeError, match="32 levels"):
        struct_of(inner=schema)


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (int, int | None),
        (BoundID[Note], EntityID),
        (list[BoundID[Note] | None], list[EntityID | None] | None),
        (struct_of(a=int), optional(struct_of(a=int | None))),
    ],
)
def test_fitting_goes_one_way(narrow, wide):
    assert fits(as_schema(narrow), as_schema(wide))
    assert not fits(as_schema(wide), as_schema(narrow))


def test_matching_ignores_only_dimension_order():
    base = as_array_type(("[a: int, b: str]", int))
    assert base.matches(ArrayType(base.dims[::-1], INT))
    assert not base.matches(as_array_type(("[a: int, b: int]", int)))
    assert not base.matches(as_array_type(("[a: int, b: str]", int | None)))
