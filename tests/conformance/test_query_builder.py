"""The query builder, run over concrete arrays."""

import asyncio
from collections.abc import Mapping
from typing import TypedDict

import pytest

from fxtr.entity_defns.array import Array, ArrayTypeError
from fxtr.entity_defns.query import (
    QueryError,
    asc,
    count,
    desc,
    dim,
    literal,
    value,
    when,
)
from fxtr.entity_defns.schema import optional, struct_of

# Used wherever the contract requires an error but does not pin its class.
REJECTED = (TypeError, ValueError)


class Reading(TypedDict):
    rain: float
    gusts: int
    fault: str | None


class Site(TypedDict):
    region: str
    coastal: bool


READING = "struct{fault: str?, gusts: int, rain: float}"
SITE = "struct{coastal: bool, region: str}"


def collect(query):
    async def run():
        return await query.collect()

    return asyncio.run(run())


def plain(data):
    """Turn any mapping into a dict and any sequence value into a list."""
    if isinstance(data, Mapping):
        return {name: plain(part) for name, part in data.items()}
    if isinstance(data, list | tuple):
        return [plain(part) for part in data]
    return data


def rows(array):
    return [(key, plain(cell)) for key, cell in array.items()]


def keys(query):
    return [key for key, _ in collect(query).items()]


def values(query):
    return [plain(cell) for cell in collect(query).values()]


def column(schema, *cells):
    """An array over one dimension, `i`, that counts from zero."""
    items = [((i,), cell) for i, cell in enumerate(cells)]
    return Array.from_items(items, ("[i: int]", schema))


def field(name):
    return value().field(name)


@pytest.fixture
def readings():
    return Array.from_records(
        [
            {"site": "fen", "day": 1, "rain": 2.0, "gusts": 3, "fault": None},
            {"site": "fen", "day": 2, "rain": 8.0, "gusts": 7, "fault": "ice"},
            {"site": "fen", "day": 3, "rain": 0.5, "gusts": 3, "fault": None},
            {"site": "tor", "day": 1, "rain": 8.0, "gusts": 9, "fault": None},
            {"site": "tor", "day": 3, "rain": 4.0, "gusts": 3, "fault": "power"},
        ],
        ("[site: str, day: int]", Reading),
    )


@pytest.fixture
def sites():
    return Array.from_records(
        [
            {"site": "bay", "region": "south", "coastal": True},
            {"site": "fen", "region": "east", "coastal": False},
        ],
        ("[site: str]", Site),
    )


# filter


def test_filter_keeps_the_type_and_the_matching_rows(readings):
    wet = collect(readings.filter(field("rain") > 4.0))
    assert isinstance(wet, Array)
    assert str(wet.type) == f"[site: str, day: int]: {READING}"
    assert rows(wet) == [
        (("fen", 2), {"rain": 8.0, "gusts": 7, "fault": "ice"}),
        (("tor", 1), {"rain": 8.0, "gusts": 9, "fault": None}),
    ]


def test_every_comparison_operator():
    x = value()
    compared = column(int, 1, 2, 3).select(
        {
            "eq": x == 2,
            "ne": x != 2,
            "lt": x < 2,
            "le": x <= 2,
            "gt": x > 2,
            "ge": x >= 2,
        }
    )
    holding = [{name for name in row if row[name]} for row in values(compared)]
    assert holding == [{"ne", "lt", "le"}, {"eq", "le", "ge"}, {"ne", "gt", "ge"}]


def test_predicates_combine_with_and_or_and_not_operators(readings):
    tor, calm = dim("site") == "tor", field("gusts") == 3
    assert keys(readings.filter(tor & calm)) == [("tor", 3)]
    assert keys(readings.filter(~(tor | calm))) == [("fen", 2)]


def test_python_boolean_keywords_raise_type_error():
    low, high = value() > 1, value() < 5
    with pytest.raises(TypeError):
        _ = low and high
    with pytest.raises(TypeError):
        _ = low or high
    with pytest.raises(TypeError):
        _ = not low
    with pytest.raises(TypeError):
        _ = 1 < value() < 5


def test_bool_field_is_a_predicate_on_its_own(sites):
    assert keys(sites.filter(field("coastal"))) == [("bay",)]
    assert keys(sites.filter(~field("coastal"))) == [("fen",)]


def test_is_in_and_inclusive_between():
    numbers = column(int, 1, 2, 3, 4, 5)
    assert values(numbers.filter(value().is_in([5, 1, 9]))) == [1, 5]
    assert values(numbers.filter(value().between(2, 4))) == [2, 3, 4]


def test_null_tests(readings):
    assert keys(readings.filter(field("fault").is_not_null())) == [
        ("fen", 2),
        ("tor", 3),
    ]
    assert keys(readings.filter(field("fault").is_null())) == [
        ("fen", 1),
        ("fen", 3),
        ("tor", 1),
    ]


def test_comparing_with_null_drops_the_row_even_when_negated(readings):
    assert keys(readings.filter(field("fault") != "ice")) == [("tor", 3)]
    assert keys(readings.filter(~(field("fault") == "ice"))) == [("tor", 3)]


def test_is_in_with_a_null_candidate_is_null_rather_than_false():
    assert values(column(int, 4, 5).select(value().is_in([4, None]))) == [True, None]


def test_filter_can_remove_every_row(readings):
    nothing = collect(readings.filter(dim("day") > 99))
    assert str(nothing.type) == str(readings.type)
    assert rows(nothing) == []


# select, field, sel, rename


def test_select_of_one_expression_and_field_replace_the_value(sites):
    for query in (sites.select(field("region")), sites.field("region")):
        regions = collect(query)
        assert str(regions.type) == "[site: str]: str"
        assert rows(regions) == [(("bay",), "south"), (("fen",), "east")]


def test_select_of_a_mapping_builds_a_struct(sites):
    picked = collect(sites.select({"name": dim("site"), "by_sea": field("coastal")}))
    assert str(picked.type) == "[site: str]: struct{by_sea: bool, name: str}"
    assert plain(picked[("bay",)]) == {"name": "bay", "by_sea": True}


def test_value_means_the_new_value_after_a_select(readings):
    assert values(readings.select(field("gusts") * 10).filter(value() > 50)) == [70, 90]


def test_field_chains_into_nested_structs_and_takes_names_literally():
    schema = struct_of(wind=struct_of(top=int), **{"wind.top": int})
    nested = column(schema, {"wind": {"top": 1}, "wind.top": 2})
    assert values(nested.select(field("wind").field("top"))) == [1]
    assert values(nested.field("wind").field("top")) == [1]
    assert values(nested.field("wind.top")) == [2]


def test_dimension_and_field_may_share_a_name():
    both = column(struct_of(i=int), {"i": 100}, {"i": 200})
    assert values(both.select(field("i") + dim("i"))) == [100, 201]


def test_sel_keeps_one_slice_and_drops_its_dimension(readings):
    third = collect(readings.field("rain").sel({"day": 3}))
    assert str(third.type) == "[site: str]: float"
    assert rows(third) == [(("fen",), 0.5), (("tor",), 4.0)]


def test_sel_of_every_dimension_gives_a_scalar(readings):
    one = collect(readings.sel({"day": 1, "site": "tor"}))
    assert str(one.type) == f"[]: {READING}"
    assert one.item()["gusts"] == 9


def test_rename_changes_only_the_dimension_name(readings):
    renamed = collect(readings.rename({"site": "station"}))
    assert str(renamed.type) == f"[station: str, day: int]: {READING}"
    assert rows(renamed) == rows(readings)


def test_unknown_dimensions_and_fields_are_errors(readings):
    for build in (
        lambda: readings.filter(dim("month") == 1),
        lambda: readings.field("snow"),
        lambda: readings.field("day"),
        lambda: readings.sel({"month": 1}),
        lambda: readings.rename({"month": "week"}),
    ):
        with pytest.raises(REJECTED):
            collect(build())


def test_names_differing_only_by_case_are_rejected_at_build_time(readings):
    with pytest.raises(REJECTED):
        readings.select({"rain": field("rain"), "Rain": field("rain")})
    with pytest.raises(REJECTED):
        readings.rename({"day": "SITE"})


# Expressions


def test_arithmetic_values_and_types():
    x = value()
    result = collect(
        Array.scalar(7, int).select(
            {"add": x + 1, "div": x / 2, "mul": x * 0.5, "neg": -x, "sub": 10 - x}
        )
    )
    assert str(result.type) == ("[]: struct{add: int, div: float, mul: float, neg: int, sub: int}")
    assert plain(result.item()) == {
        "add": 8,
        "div": 3.5,
        "mul": 3.5,
        "neg": -7,
        "sub": 3,
    }


def test_floor_division_and_remainder_follow_sql():
    numbers = column(int, 11, -11)
    assert values(numbers.select(value() // 4)) == [2, -2]
    assert values(numbers.select(value() % 4)) == [3, -3]
    assert values(column(float, 9.0).select(value() // 4.0)) == [2.25]


def test_cast_to_int_rounds_half_to_even_and_reads_decimal_text():
    halves = column(float, 0.5, 1.5, 4.5, 4.6)
    assert values(halves.select(value().cast(int))) == [0, 2, 4, 5]
    assert values(column(str, "41", "3.8").select(value().cast(int))) == [41, 4]


def test_cast_to_the_other_primitives():
    x = value()
    result = collect(
        Array.scalar(6, int).select(
            {
                "a": x.cast(float),
                "b": x.cast(str),
                "c": x.cast(bool),
                "d": x.cast(str).cast(bytes),
            }
        )
    )
    assert str(result.type) == "[]: struct{a: float, b: str, c: bool, d: bytes}"
    assert plain(result.item()) == {"a": 6.0, "b": "6", "c": True, "d": b"6"}


def test_fill_null_makes_the_type_non_nullable(readings):
    faults = collect(readings.select(field("fault").fill_null("ok")))
    assert str(faults.type) == "[site: str, day: int]: str"
    assert list(faults.values()) == ["ok", "ice", "ok", "ok", "power"]


def test_when_picks_a_branch_for_each_row(readings):
    label = when(field("rain") >= 4.0).then("wet").otherwise(dim("site"))
    assert values(readings.select(label)) == ["fen", "wet", "fen", "wet", "wet"]


def test_literal_constants_and_typed_nulls():
    constants = {"unit": literal("mm"), "gap": literal(None, optional(float))}
    result = collect(column(int, 0).select(constants))
    assert str(result.type) == "[i: int]: struct{gap: float?, unit: str}"
    assert rows(result) == [((0,), {"gap": None, "unit": "mm"})]


def test_earlier_filter_or_when_guards_a_cast():
    texts = column(str, "n/a", "30", "5")
    numeric, large = value() != "n/a", value().cast(int) > 20
    assert values(texts.filter(numeric).filter(large)) == ["30"]
    assert values(texts.filter(when(numeric).then(large).otherwise(False))) == ["30"]


def test_failed_cast_raises_query_error_only_when_collected():
    query = column(str, "8", "n/a").select(value().cast(int))
    with pytest.raises(QueryError):
        collect(query)


def test_infinite_or_nan_result_raises_query_error():
    for numerator in (1.0, 0.0):
        query = column(float, numerator).select(value() / 0.0)
        with pytest.raises(QueryError):
            collect(query)


def test_strings_order_by_code_point():
    words = column(str, "apple", "Zebra", "\u00e9clair", "zinc")
    assert values(words.filter(value() < "apple")) == ["Zebra"]
    assert values(words.limit(1, order_by=desc(value()))) == ["\u00e9clair"]
    assert values(words.aggregate({"lo": value().min(), "hi": value().max()})) == [
        {"lo": "Zebra", "hi": "\u00e9clair"}
    ]


# aggregate

# Each aggregation's result type, then its result over 1, 3, 3, null, 9; over no rows;
# and over two nulls.
AGGREGATIONS = {
    "row_count": (lambda x: count(), "int", 5, 0, 2),
    "count": (lambda x: x.count(), "int", 4, 0, 0),
    "sum": (lambda x: x.sum(), "int", 16, 0, 0),
    "n_unique": (lambda x: x.n_unique(), "int", 4, 0, 1),
    "mean": (lambda x: x.mean(), "float?", 4.0, None, None),
    "min": (lambda x: x.min(), "int?", 1, None, None),
    "max": (lambda x: x.max(), "int?", 9, None, None),
    "median": (lambda x: x.median(), "float?", 3.0, None, None),
    "quantile": (lambda x: x.quantile(0.75), "float?", 4.5, None, None),
    "var": (lambda x: x.var(), "float?", 12.0, None, None),
    "std": (lambda x: x.std(), "float?", 12.0**0.5, None, None),
}


@pytest.mark.parametrize("name", AGGREGATIONS)
def test_aggregation_over_values_no_rows_and_only_nulls(name):
    aggregation, schema, of_values, of_no_rows, of_nulls = AGGREGATIONS[name]

    def over(*cells):
        query = column(int | None, *cells).aggregate({"out": aggregation(value())})
        result = collect(query)
        assert str(result.type) == f"[]: struct{{out: {schema}}}"
        return result.item()["out"]

    assert over(1, 3, 3, None, 9) == pytest.approx(of_values)
    assert over() == of_no_rows
    assert over(None, None) == of_nulls


def test_spread_of_a_single_value_is_null():
    spread = column(float, 6.0).aggregate({"std": value().std(), "var": value().var()})
    assert values(spread) == [{"std": None, "var": None}]


def test_group_by_summarises_each_group(readings):
    per_site = collect(
        readings.aggregate(
            {
                "total": field("rain").sum(),
                "days": count(),
                "avg": field("rain").mean(),
            },
            group_by={"site": dim("site")},
        )
    )
    assert str(per_site.type) == "[site: str]: struct{avg: float?, days: int, total: float}"
    assert rows(per_site) == [
        (("fen",), {"avg": 3.5, "days": 3, "total": 10.5}),
        (("tor",), {"avg": 6.0, "days": 2, "total": 12.0}),
    ]


def test_group_by_names_become_the_dimensions_in_the_order_given(readings):
    groups = {"wind": field("gusts"), "place": dim("site")}
    tally = collect(readings.aggregate({"n": count()}, group_by=groups).field("n"))
    assert str(tally.type) == "[wind: int, place: str]: int"
    assert rows(tally) == [
        ((3, "fen"), 2),
        ((3, "tor"), 1),
        ((7, "fen"), 1),
        ((9, "tor"), 1),
    ]


def test_group_keys_must_be_non_null_ints_or_strings(readings):
    for key in (field("rain"), field("fault")):
        with pytest.raises(REJECTED):
            collect(readings.aggregate({"n": count()}, group_by={"group": key}))


# limit


def test_limit_chooses_by_the_sort_but_returns_key_order():
    numbers = column(int, 20, 10, 40, 30, 50)
    assert values(numbers.limit(3, order_by=desc(value()))) == [40, 30, 50]
    assert values(numbers.limit(2, order_by=asc(value()))) == [20, 10]
    assert values(numbers.limit(2, order_by=value())) == [20, 10]


def test_limit_breaks_ties_by_key(readings):
    assert keys(readings.limit(2, order_by=field("gusts"))) == [("fen", 1), ("fen", 3)]


def test_limit_with_several_sort_keys(readings):
    order = [field("gusts"), desc(field("rain"))]
    assert keys(readings.limit(1, order_by=order)) == [("tor", 3)]


def test_limit_without_a_sort_takes_the_first_keys(readings):
    assert keys(readings.limit(2)) == [("fen", 1), ("fen", 2)]
    assert rows(collect(readings.limit(50))) == rows(readings)


def test_limit_with_all_ties_can_exceed_the_count(readings):
    wettest = readings.limit(1, order_by=desc(field("rain")), ties="all")
    assert keys(wettest) == [("fen", 2), ("tor", 1)]


def test_limit_with_all_ties_needs_a_sort(readings):
    with pytest.raises(REJECTED):
        collect(readings.limit(1, ties="all"))


# join


def test_join_is_inner_and_nests_values_under_left_and_right(readings, sites):
    joined = collect(readings.field("rain").join(sites, on=[(dim("site"), dim("site"))]))
    assert str(joined.type) == f"[site: str, day: int]: struct{{left: float, right: {SITE}}}"
    fen = {"region": "east", "coastal": False}
    assert rows(joined) == [
        (("fen", 1), {"left": 2.0, "right": fen}),
        (("fen", 2), {"left": 8.0, "right": fen}),
        (("fen", 3), {"left": 0.5, "right": fen}),
    ]


def test_join_appends_right_dimensions_that_are_not_join_keys(readings, sites):
    regions = sites.field("region").rename({"site": "place"})
    joined = collect(regions.join(readings.field("gusts"), on=[(dim("place"), dim("site"))]))
    assert str(joined.type) == "[place: str, day: int]: struct{left: str, right: int}"
    assert plain(joined[("fen", 2)]) == {"left": "east", "right": 7}


def test_join_prefixes_a_clashing_right_dimension(readings):
    gusts, on = readings.field("gusts"), [(dim("day"), dim("day"))]
    default = collect(gusts.join(gusts, on=on))
    named = collect(gusts.join(gusts, on=on, left_name="here", right_name="there"))
    assert str(default.type) == (
        "[site: str, day: int, right_site: str]: struct{left: int, right: int}"
    )
    assert str(named.type) == (
        "[site: str, day: int, there_site: str]: struct{here: int, there: int}"
    )
    assert plain(named[("fen", 1, "tor")]) == {"here": 3, "there": 9}


def test_join_matches_a_field_against_a_dimension(sites):
    chiefs = Array.from_items([(("east",), "Ida"), (("west",), "Raj")], ("[area: str]", str))
    joined = collect(sites.join(chiefs, on=[(field("region"), dim("area"))]).field("right"))
    assert str(joined.type) == "[site: str]: str"
    assert rows(joined) == [(("fen",), "Ida")]


def test_join_needs_every_pair_to_match(readings):
    on = [(dim("site"), dim("site")), (dim("day"), dim("day"))]
    faulty = readings.filter(field("fault").is_not_null())
    assert keys(readings.join(faulty, on=on)) == [("fen", 2), ("tor", 3)]


def test_join_never_matches_null_with_null(readings):
    joined = readings.join(readings, on=[(field("fault"), field("fault"))])
    assert keys(joined) == [("fen", 2, "fen", 2), ("tor", 3, "tor", 3)]


# Queries as objects


def test_query_can_be_extended_and_collected_again_without_changing(readings):
    before = rows(readings)
    tor = readings.query().filter(dim("site") == "tor")
    assert keys(tor.limit(1)) == [("tor", 1)]
    assert keys(tor) == [("tor", 1), ("tor", 3)]
    assert keys(tor) == [("tor", 1), ("tor", 3)]
    assert rows(readings) == before


def test_expect_type_accepts_the_right_type(readings):
    readings.field("rain").expect_type(("[site: str, day: int]", float))
    readings.sel({"site": "fen"}).expect_type(("[day: int]", Reading))
    readings.aggregate({"n": count()}).expect_type(("[]", struct_of(n=int)))


def test_expect_type_raises_on_wrong_dimensions_or_schema(readings):
    for wrong in (
        ("[site: str]", str | None),
        ("[site: str, day: str]", str | None),
        ("[site: str, day: int]", str),
    ):
        with pytest.raises(ArrayTypeError):
            readings.field("fault").expect_type(wrong)
