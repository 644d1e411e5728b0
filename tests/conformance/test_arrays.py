"""Building, typing and reading arrays."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import pytest

from fxtr.core.entities import BoundID
from fxtr.entity_defns.array import Array, ArrayTypeError
from fxtr.entity_defns.dataclass_entity import DataclassEntity
from fxtr.entity_defns.schema import optional, struct_of

# Used wherever the contract requires an error but does not pin its class.
REJECTED = (TypeError, ValueError)


class Loaf(TypedDict):
    grams: int
    flour: str
    note: str | None


class Batch(TypedDict):
    sample: Loaf
    oven_temps: list[float]


@dataclass(frozen=True)
class Recipe(DataclassEntity, fxtr_type="test.bakery.Recipe.v1"):
    title: str


@dataclass(frozen=True)
class Tin:
    litres: float


def plain(data):
    """Turn any mapping into a dict and any sequence value into a list."""
    if isinstance(data, Mapping):
        return {name: plain(part) for name, part in data.items()}
    if isinstance(data, list | tuple):
        return [plain(part) for part in data]
    return data


def rows(array):
    return [(key, plain(cell)) for key, cell in array.items()]


def empty(schema):
    return Array.from_items([], ("[shelf: int]", schema))


# Constructors


def test_from_items_takes_tuple_keys_in_dimension_order():
    sold = Array.from_items([(("quay", 1), 40), (("quay", 2), 35)], ("[shop: str, day: int]", int))
    assert str(sold.type) == "[shop: str, day: int]: int"
    assert sold[("quay", 1)] == 40
    assert sold[("quay", 2)] == 35


def test_from_items_takes_dict_keys_in_any_order():
    sold = Array.from_items(
        [({"day": 2, "shop": "quay"}, 35), ({"shop": "hill", "day": 1}, 12)],
        ("[shop: str, day: int]", int),
    )
    assert rows(sold) == [(("hill", 1), 12), (("quay", 2), 35)]


def test_from_records_splits_each_record_into_key_and_fields():
    records = [
        {"sku": "rye", "grams": 900, "flour": "rye", "note": None},
        {"note": "new", "flour": "wheat", "grams": 250, "sku": "bun"},
    ]
    loaves = Array.from_records(iter(records), type=("[sku: str]", Loaf))
    assert str(loaves.type) == "[sku: str]: struct{flour: str, grams: int, note: str?}"
    assert rows(loaves) == [
        (("bun",), {"grams": 250, "flour": "wheat", "note": "new"}),
        (("rye",), {"grams": 900, "flour": "rye", "note": None}),
    ]


def test_scalar_holds_each_primitive_and_has_no_dimensions():
    for content in (12, 0.75, False, "crust", b"\x00\xff"):
        scalar = Array.scalar(content, type(content))
        assert str(scalar.type) == f"[]: {type(content).__name__}"
        assert scalar.item() == content
        assert type(scalar.item()) is type(content)
        assert rows(scalar) == [((), content)]


def test_array_with_an_explicit_type_may_be_empty():
    nothing = Array.from_items([], ("[shop: str]", float))
    assert str(nothing.type) == "[shop: str]: float"
    assert rows(nothing) == []
    assert list(nothing.values()) == []


def test_constructors_reject_the_display_form_of_a_type():
    with pytest.raises(REJECTED):
        Array.from_items([(("quay",), 1)], "[shop: str]: int")
    with pytest.raises(REJECTED):
        Array.from_records([{"shop": "quay", "n": 1}], "[shop: str]: struct{n: int}")


def test_dimensions_need_distinct_names_and_int_or_str_keys():
    for dims in ("[price: float]", "[fresh: bool]", "[day: int, day: int]"):
        with pytest.raises(REJECTED):
            Array.from_items([], (dims, int))


# Inference


def test_infer_scalar_tells_the_primitives_apart():
    shown = [str(Array.infer_scalar(x).type) for x in (3, 3.0, True, "3", b"3")]
    assert shown == ["[]: int", "[]: float", "[]: bool", "[]: str", "[]: bytes"]


def test_infer_from_items_names_dimensions_from_dict_keys_or_dims():
    by_dict = Array.infer_from_items([({"shop": "quay", "day": 3}, 1.5)])
    by_tuple = Array.infer_from_items([(("quay", 3), 1.5)], dims=["shop", "day"])
    for inferred in (by_dict, by_tuple):
        assert str(inferred.type) == "[shop: str, day: int]: float"
        assert rows(inferred) == [(("quay", 3), 1.5)]


def test_infer_from_records_makes_a_struct_of_the_other_columns():
    inferred = Array.infer_from_records(
        [
            {"sku": "bun", "tags": ["soft"], "price": 0.5},
            {"sku": "rye", "tags": ["dark", "sour"], "price": None},
        ],
        dims=["sku"],
    )
    assert str(inferred.type) == "[sku: str]: struct{price: float?, tags: list[str]}"
    assert plain(inferred[("rye",)]) == {"price": None, "tags": ["dark", "sour"]}


def test_inference_refuses_empty_or_ambiguous_data():
    with pytest.raises(REJECTED):
        Array.infer_from_items([], dims=["sku"])
    with pytest.raises(REJECTED):
        Array.infer_from_records([], dims=["sku"])
    with pytest.raises(REJECTED):
        Array.infer_scalar(None)
    with pytest.raises(REJECTED):
        Array.infer_from_items([({"day": 1}, 7), ({"day": 2}, "seven")])


# Schemas and how they are displayed


def test_lists_and_nullables_display_where_the_null_may_be():
    assert str(empty(int | None).type) == "[shelf: int]: int?"
    assert str(empty(list[str]).type) == "[shelf: int]: list[str]"
    assert str(empty(list[str | None]).type) == "[shelf: int]: list[str?]"
    assert str(empty(list[str] | None).type) == "[shelf: int]: list[str]?"


def test_nested_typed_dict_displays_sorted_fields_and_round_trips():
    batch = {
        "sample": {"grams": 500, "flour": "spelt", "note": None},
        "oven_temps": [230.0, 210.5],
    }
    scalar = Array.scalar(batch, Batch)
    assert str(scalar.type) == (
        "[]: struct{oven_temps: list[float], sample: struct{flour: str, grams: int, note: str?}}"
    )
    assert plain(scalar.item()) == batch


def test_struct_of_and_optional_spell_the_same_type_as_a_typed_dict():
    spelled_out = struct_of(note=optional(str), grams=int, flour=str)
    assert str(empty(spelled_out).type) == str(empty(Loaf).type)
    assert Array.scalar(None, optional(spelled_out)).item() is None


def test_entity_reference_schema_displays_the_type_tag():
    assert str(empty(BoundID[Recipe]).type) == "[shelf: int]: id[test.bakery.Recipe.v1]"


def test_array_holds_references_and_never_the_entity_itself():
    with pytest.raises(REJECTED):
        Array.from_items([((1,), Recipe("bagel"))], ("[shelf: int]", BoundID[Recipe]))


def test_dataclasses_unions_and_open_dicts_are_not_value_schemas():
    for annotation in (Tin, Recipe, int | str, dict[str, int]):
        with pytest.raises(REJECTED):
            empty(annotation)


# Schema enforcement


@pytest.mark.parametrize(
    ("content", "schema"),
    [
        pytest.param("12", int, id="numeric-text-as-int"),
        pytest.param(True, float, id="bool-as-float"),
        pytest.param(True, int, id="bool-as-int"),
        pytest.param(None, str, id="null-without-nullable"),
        pytest.param([1, "2"], list[int], id="one-bad-list-element"),
    ],
)
def test_values_of_another_type_are_rejected(content, schema):
    with pytest.raises(REJECTED):
        Array.scalar(content, schema)
    with pytest.raises(REJECTED):
        Array.from_items([((1,), content)], ("[shelf: int]", schema))


def test_record_must_have_exactly_the_dimensions_and_fields():
    good = {"sku": "bun", "grams": 60, "flour": "wheat", "note": None}
    without_key = {name: x for name, x in good.items() if name != "sku"}
    without_nullable_field = {name: x for name, x in good.items() if name != "note"}
    with_extra_field = {**good, "glaze": "egg"}
    for record in (without_key, without_nullable_field, with_extra_field):
        with pytest.raises(REJECTED):
            Array.from_records([record], ("[sku: str]", Loaf))


def test_keys_must_match_the_dimensions():
    for key in (("quay",), ("quay", 1, 2), ("quay", "1"), (None, 1), {"shop": "quay"}):
        with pytest.raises(REJECTED):
            Array.from_items([(key, 0)], ("[shop: str, day: int]", int))


def test_repeated_key_is_rejected_even_with_equal_values():
    with pytest.raises(REJECTED):
        Array.from_items([((1,), "a"), ((1,), "a")], ("[shelf: int]", str))
    with pytest.raises(REJECTED):
        Array.from_records([{"day": 1, "n": 5}] * 2, ("[day: int]", struct_of(n=int)))


# Reading


def test_rows_come_back_in_key_order_whatever_the_input_order():
    keys = [("quay", 10), ("hill", 3), ("quay", 9), ("Zoo", 1), ("quay", -1)]
    sold = Array.from_items(
        [(key, position) for position, key in enumerate(keys)],
        ("[shop: str, day: int]", int),
    )
    assert rows(sold) == [
        (("Zoo", 1), 3),
        (("hill", 3), 1),
        (("quay", -1), 4),
        (("quay", 9), 2),
        (("quay", 10), 0),
    ]
    assert list(sold.values()) == [3, 1, 4, 2, 0]


def test_sparse_array_has_only_the_rows_it_was_given():
    sold = Array.from_items([(("hill", 1), 8), (("quay", 2), 5)], ("[shop: str, day: int]", int))
    assert rows(sold) == [(("hill", 1), 8), (("quay", 2), 5)]
    with pytest.raises(LookupError):
        sold[("hill", 2)]


def test_item_refuses_an_array_with_dimensions_even_with_one_row():
    one_row = Array.from_items([((1,), "a")], ("[shelf: int]", str))
    with pytest.raises(ArrayTypeError):
        one_row.item()


# Immutability


def test_rows_cannot_be_assigned():
    labels = Array.from_items([((1,), "a")], ("[shelf: int]", str))
    with pytest.raises(REJECTED):
        labels[(1,)] = "b"
    assert rows(labels) == [((1,), "a")]


def test_changing_the_source_data_leaves_the_array_alone():
    temps = [200.0]
    items = [((1,), temps)]
    ovens = Array.from_items(items, ("[oven: int]", list[float]))
    temps.append(250.0)
    items.append(((2,), []))
    assert rows(ovens) == [((1,), [200.0])]


def test_changing_a_value_that_was_read_leaves_the_array_alone():
    loaf = Array.scalar({"grams": 60, "flour": "wheat", "note": None}, Loaf)
    with contextlib.suppress(TypeError):  # A read-only value is fine too.
        loaf.item()["grams"] = 1
    assert loaf.item()["grams"] == 60
