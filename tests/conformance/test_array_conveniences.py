"""Natural ways to write an array or its type, and values that are refused early."""

import pytest
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.query import value


def test_expect_type_ignores_the_order_of_dimensions():
    """Dimensions match by name; their order only affects how keys are written."""
    sold = Array.from_items([(("quay", 1), 40)], ("[shop: str, day: int]", int))
    sold.filter(value() > 0).expect_type(("[day: int, shop: str]", int))


def test_scalar_takes_a_type_pair_like_the_other_constructors():
    dozen = Array.scalar(12, ("[]", int))
    assert str(dozen.type) == "[]: int"
    assert dozen.item() == 12


def test_int_widens_to_a_declared_float_when_nothing_is_lost():
    grams = Array.scalar(12, float).item()
    assert (grams, type(grams)) == (12.0, float)
    with pytest.raises(ValueError):
        Array.scalar(2**53 + 1, float)


@pytest.mark.parametrize(
    ("content", "schema"),
    [(float("nan"), float), (float("inf"), float), (2**63, int), ("half \ud83d", str)],
    ids=["nan", "infinity", "beyond-64-bits", "lone-surrogate"],
)
def test_value_that_cannot_be_stored_is_refused_when_the_array_is_built(content, schema):
    with pytest.raises(ValueError):
        Array.from_items([((1,), content)], ("[shelf: int]", schema))
