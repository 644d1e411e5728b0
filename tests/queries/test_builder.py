"""Rules of the builder beyond the conformance sample."""

import operator
import re
import subprocess
import sys
from collections import defaultdict
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fxtr import Array, asc, count, desc, dim, literal, sql, value, when
from fxtr.entity_defns.query import QueryError
from fxtr.entity_defns.schema import optional, struct_of
from tests.queries.helpers import Later, column, field, rows, values

seeded = settings(max_examples=60, derandomize=True, deadline=None)
KEYS = st.tuples(st.sampled_from(["a", "B", "é", ""]), st.integers(-1, 2))
GRIDS = st.dictionaries(KEYS, st.integers(0, 2) | st.none())


def grid(cells):
    return Array.from_items(cells.items(), ("[s: str, n: int]", int | None))


@pytest.mark.parametrize("odd", ["\0", "a\0b", "'; --", '"', "a.b[0]", "$1", "{0}", "😀", "value"])
def test_names_and_constants_may_hold_any_characters(odd):
    array = Array.from_items(
        [((odd,), {odd: odd, "": 1})], ({odd: str}, struct_of(**{odd: str, "": int}))
    )
    query = (
        array.filter((field(odd) == odd) & dim(odd).is_in([odd]) & field(odd).contains(odd))
        .join(array, on=odd, left_name=odd)
        .aggregate({odd: value().n_unique()}, group_by={odd: field(odd).field(odd)})
    )
    assert rows(query) == {(odd,): {odd: 1}}
    assert sql("SELECT * FROM t", tables={"t": array}).run() == array


def test_a_stage_never_sees_rows_that_an_earlier_one_dropped():
    number = value().cast(int)
    kept = column(str, "4", "n/a", "0", "6").filter(value() != "n/a").filter(number != 0)
    assert values(kept.filter(12 // number > 2)) == ["4"]
    assert values(kept.aggregate((12 // number).sum(), group_by={"g": number % 2})) == [5]


def test_a_failure_names_the_expression_and_the_row():
    with pytest.raises(QueryError, match=r"value\(\).cast\(int\) failed at \{'i': 2\}.*'x'"):
        column(str, "1", "2", "x", "y").select(value().cast(int)).run()


def test_nan_inside_a_predicate_is_an_error_rather_than_a_large_number():
    with pytest.raises(QueryError, match="failed at"):
        column(float, 0.0).filter(value() / value() > 1).run()


def test_sums_are_exact_or_overflow_loudly():
    big = 2**63 - 1
    assert values(column(int, big, big, -big).aggregate(value().sum())) == [big]
    assert values(column(int, big, big).aggregate(value().mean())) == [float(big)]
    for array in (column(int, big, 1), column(float, 1e308, 1e308)):
        with pytest.raises(QueryError, match="overflows"):
            array.aggregate(value().sum()).run()


def test_long_chains_of_stages_and_expressions():
    numbers = column(int, 1, 2)
    stages = reduce(lambda q, _: q.select(value() + 1).filter(value() > 0), range(1500), numbers)
    assert values(stages) == [1501, 1502]
    assert stages.describe(["x"]).count("filter") == 1500
    assert values(numbers.select(sum([value()] * 3000))) == [3000, 6000]
    assert values(numbers.filter(reduce(operator.or_, [value() == n for n in range(2, 3000)]))) == [
        2
    ]
    lookup = reduce(lambda rest, n: when(value() == n).then(-n).otherwise(rest), range(2000), 0)
    assert values(numbers.select(lookup)) == [-1, -2]
    assert values(numbers.filter(value().is_in(range(2, 100_000)))) == [2]


def test_a_shared_part_is_computed_and_described_once():
    query = column(int, 1).query()
    for _ in range(40):
        query = query.join(query, on="i").select(field("left") + field("right"))
    assert values(query) == [2**40]
    assert len(query.describe(["x"])) < 10_000


def test_limits_of_size_and_nesting_are_stated():
    with pytest.raises(QueryError, match="100,000 terms"):
        reduce(lambda e, _: e + e, range(60), value())
    with pytest.raises(QueryError, match="32 levels"):
        reduce(lambda q, _: q.select({"a": value()}), range(60), column(int, 1))
    deepest = reduce(lambda q, _: q.select({"a": value()}), range(32), column(int, 1))
    assert sql("FROM t", tables={"t": deepest}).run() == deepest.run()


@pytest.mark.parametrize(
    "build",
    [
        lambda a: a.filter(value()),
        lambda a: a.filter(value() == "1"),
        lambda a: a.filter(value() == True),  # noqa: E712
        lambda a: a.filter(value() == None),  # noqa: E711
        lambda a: a.filter(value().is_in(["1"])),
        lambda a: a.filter(value().is_in("12")),
        lambda a: a.filter(value().sum() > 1),
        lambda a: a.select(value() + float("nan")),
        lambda a: a.select(value() + 2**63),
        lambda a: a.select(value().cast(list)),
        lambda a: a.select(value().cast(bytes)),
        lambda a: a.select(when(value() > 1).then(1)),
        lambda a: a.select(when(value() > 1).then(1).otherwise("x")),
        lambda a: a.select({"a": {"b": 1, "B": 2}}),
        lambda a: a.select("value"),
        lambda a: a.sel({"i": "0"}),
        lambda a: a.sel({"i": True}),
        lambda a: a.limit(-1),
        lambda a: a.limit(1.5),
        lambda a: a.limit(1, order_by="value"),
        lambda a: a.aggregate({"x": value()}),
        lambda a: a.aggregate({"x": value().sum().sum()}),
        lambda a: a.aggregate({"x": value().quantile(2)}),
        lambda a: a.aggregate({"n": count()}, group_by={"g": "i"}),
        lambda a: a.join(a, on=[(value(), dim("i").cast(str))]),
        lambda a: a.join(a, on="i", left_name="x", right_name="X"),
        lambda a: a.join(a, on=[(value(), value())], how="left"),
        lambda a: a.join(Later(a.type), on="i"),
        lambda a: a.unnest("j"),
        lambda a: a.expand(),
    ],
)
def test_mistakes_are_refused_when_the_query_is_built(build):
    with pytest.raises((TypeError, ValueError)):
        build(column(int, 1))


def test_nulls_pass_through_nullable_structs():
    array = column(optional(struct_of(a=int, b=list[str])), {"a": 1, "b": ["x"]}, None)
    assert str(array.field("a").type) == "[i: int]: int?"
    assert values(array.field("a")) == [1, None]
    assert values(array.field("b").unnest("j")) == ["x"]
    filled = array.select(value().fill_null({"a": 0.5, "b": ["y"]}))
    assert str(filled.type.schema) == "struct{a: float, b: list[str]}"
    assert values(filled) == [{"a": 1.0, "b": ["x"]}, {"a": 0.5, "b": ["y"]}]


def test_when_chains_and_takes_none():
    size = when(value() < 1).then(None).when(value() < 3).then("small").otherwise("large")
    assert values(column(int | None, 0, 2, 5, None).select(size)) == [
        None,
        "small",
        "large",
        "large",
    ]


def test_numpy_constants_work_on_either_side():
    assert values(column(int, 2).select(np.float64(1.5) * value() + np.int32(1))) == [4.0]


def test_regular_expressions_and_rounding():
    texts = column(str | None, "Answer: 42.", "no idea", None)
    assert values(texts.select(value().extract(r"Answer: (\d+)", 1).cast(int))) == [42, None, None]
    assert values(texts.select(value().matches("(?i)^answer"))) == [True, False, None]
    assert values(column(float, 0.125, 2.0).select(value().round(2))) == [0.12, 2.0]
    with pytest.raises(QueryError):
        texts.select(value().matches("(")).run()


@pytest.mark.parametrize("pattern", [r"(\d+)|none", r"(x*)", r"^(é)?\w", r"(?s)(.*)$", r"\b(n)"])
def test_extract_agrees_with_python(pattern):
    texts = ["none", "12 and 34", "éa", "", "a\nno"]
    found = [re.search(pattern, text, re.ASCII) for text in texts]
    extracted = column(str, *texts).select(value().extract(pattern, 1))
    assert values(extracted) == [each and each[1] for each in found]
    with pytest.raises(QueryError, match="group 2"):
        column(str, *texts).select(value().extract(pattern, 2)).run()


def test_arithmetic_on_aggregations():
    summary = {"share": (value() > 1).sum() / count(), "range": value().max() - value().min()}
    assert values(column(int, 1, 2, 3, 9).aggregate(summary)) == [{"share": 0.75, "range": 8}]


def test_a_scalar_needs_exactly_one_row():
    with pytest.raises(QueryError, match="exactly one row"):
        column(int, 1).sel({"i": 5}).run()


@seeded
@given(GRIDS, st.integers(0, 6), st.booleans(), st.sampled_from(["first", "all"]))
def test_limit_agrees_with_sorted(cells, n, descending, ties):
    sign = -1 if descending else 1
    order = sorted(cells, key=lambda k: (cells[k] is None, sign * (cells[k] or 0), k))[:n]
    if order and ties == "all":
        order += [key for key in cells if cells[key] == cells[order[-1]]]
    query = grid(cells).limit(n, order_by=(desc if descending else asc)(value()), ties=ties)
    assert list(query.run().keys()) == sorted(set(order))


@seeded
@given(GRIDS, GRIDS)
def test_joins_agree_with_loops(left, right):
    inner = grid(left).join(grid(right), on=["s", (value(), value())]).field("right").run()
    assert list(inner.items()) == sorted(
        ((*key, other[1]), cell)
        for key, cell in left.items()
        for other in right
        if key[0] == other[0] and cell is not None and cell == right[other]
    )
    assert rows(grid(left).join(grid(right), on=["s", "n"], how="left")) == {
        key: {"left": cell, "right": right.get(key)} for key, cell in left.items()
    }
    matched = set(right.values()) - {None}
    assert rows(grid(left).join(grid(right), on=[(value(), value())], how="anti")) == {
        key: cell for key, cell in left.items() if cell not in matched
    }


def test_ints_join_floats_exactly():
    ints, floats = column(int, 2, 2**53 + 1), column(float | None, 2.0, 2.5, 2.0**53, None)
    assert values(ints.join(floats, on=[(value(), value())])) == [{"left": 2, "right": 2.0}]


@seeded
@given(GRIDS, st.sampled_from([0, 1]))
def test_nest_and_unnest_undo_each_other(cells, position):
    lists = defaultdict(list)
    for key in sorted(cells):
        lists[(key[1 - position],)].append(cells[key])
    nested = grid(cells).nest("sn"[position])
    assert list(nested.run().items()) == sorted(lists.items())
    assert rows(nested.unnest("at")) == {
        (*key, at): cell for key, items in lists.items() for at, cell in enumerate(items)
    }
    assert nested.unnest("at").nest("at").run() == nested.run()


def test_nesting_the_only_dimension_gives_one_list():
    assert values(column(int).nest("i")) == [[]]


def test_slices_of_arrow_tables_work_everywhere():
    cells = [[{"a": n}] * (n % 3) if n % 5 else None for n in range(20)]
    whole = column(optional(list[struct_of(a=int)]), *cells).query().run()
    part = whole.take(range(7, 11))
    assert values(part.unnest("j").field("a")) == [7, 8, 8]
    assert values(part.select(value().get(0).field("a"))) == [7, 8, None, None]
    assert sql("FROM t", tables={"t": part}).run() == part


def test_describe_spells_the_whole_query():
    cases = Later(column(struct_of(level=str, prompt=str)).type)
    query = cases.filter((field("level") == "hard") & ~dim("i").is_in({2, 1})).field("prompt")
    assert query.describe(["cases"]) == (
        "cases.filter((value().field('level') == 'hard') & (~dim('i').is_in([1, 2])))"
        ".field('prompt')"
    )
    constants = [1, 1.0, True, "1", literal(1, int | None)]
    assert len({cases.select({"c": c}).describe(["x"]) for c in constants}) == len(constants)


def test_row_wise_plans():
    schema = struct_of(a=struct_of(b=int))
    source = Later(Array.from_items([], ("[x: int, y: str, z: int]", schema)).type)
    plan = source.sel({"x": 1}).rename({"z": "x"}).field("a").sel({"x": 3}).field("b").row_wise()
    assert (plan.selected, plan.path) == ({0: 1, 2: 3}, ("a", "b"))
    assert source.select({"c": value()}).field("c").row_wise().path is None
    assert source.limit(1).field("a").row_wise() is None


def test_heavy_libraries_load_only_when_needed():
    script = """
import sys
from fxtr import Array, value
array = Array.infer_from_records([{"i": 1, "j": 2, "x": 3}], ["i", "j"])
query = array.field("x").rename({"i": "k"}).sel({"j": 2})
summary = query.filter(value() + 1 > 2).aggregate(value().sum())
assert not {"pyarrow", "duckdb"} & set(sys.modules)
query.run()
assert "duckdb" not in sys.modules
summary.run()
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
