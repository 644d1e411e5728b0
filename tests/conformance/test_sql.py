"""fxtr.sql, run over concrete arrays."""

import asyncio
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import pytest

import fxtr
from fxtr.core.entities import BoundID
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.dataclass_entity import DataclassEntity
from fxtr.entity_defns.query import QueryError, dim, value
from fxtr.entity_defns.schema import optional, struct_of

# Used wherever the contract requires an error but does not pin its class.
REJECTED = (TypeError, ValueError)


class Trip(TypedDict):
    riders: int
    stops: list[str]


@dataclass(frozen=True)
class Timetable(DataclassEntity, fxtr_type="test.transit.Timetable.v1"):
    season: str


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


def keys(array):
    return [key for key, _ in array.items()]


@pytest.fixture
def trips():
    return Array.from_records(
        [
            {"line": "blue", "trip": 1, "riders": 12, "stops": ["pier", "mill"]},
            {"line": "blue", "trip": 2, "riders": 30, "stops": ["mill"]},
            {"line": "red", "trip": 1, "riders": 25, "stops": []},
            {"line": "red", "trip": 4, "riders": 5, "stops": ["zoo", "park", "zoo"]},
        ],
        ("[line: str, trip: int]", Trip),
    )


@pytest.fixture
def fares():
    return Array.from_items([(("blue",), 1.5), (("red",), 2.0)], ("[line: str]", float))


@pytest.fixture
def select(trips):
    """Run SQL with `trips` as its only table."""
    return lambda text, **options: collect(fxtr.sql(text, tables={"trips": trips}, **options))


# Tables, parameters and result types


def test_one_table_gives_its_type_to_the_result(select, trips):
    busy = select("SELECT dims, value FROM trips WHERE value.riders > 20 AND dims.trip < 2")
    assert isinstance(busy, Array)
    assert str(busy.type) == str(trips.type)
    assert rows(busy) == [(("red", 1), {"riders": 25, "stops": []})]


def test_order_by_chooses_rows_but_the_result_is_in_key_order(select):
    emptiest = select("SELECT dims, value FROM trips ORDER BY value.riders LIMIT 2")
    assert keys(emptiest) == [("blue", 1), ("red", 4)]


def test_scalar_result_needs_only_a_value_column(select):
    total = select("SELECT sum(value.riders) AS value FROM trips", output_type=int)
    assert str(total.type) == "[]: int"
    assert total.item() == 72


def test_two_tables_join_into_a_declared_type(trips, fares):
    query = fxtr.sql(
        """
        SELECT {line: t.dims.line} AS dims,
               {takings: sum(t.value.riders * f.value),
                peak: max(t.value.riders)} AS value
        FROM t JOIN f ON t.dims.line = f.dims.line
        GROUP BY t.dims.line
        """,
        tables={"t": trips, "f": fares},
        output_type=("[line: str]", struct_of(takings=float, peak=optional(int))),
    )
    result = collect(query)
    assert str(result.type) == "[line: str]: struct{peak: int?, takings: float}"
    assert rows(result) == [
        (("blue",), {"peak": 30, "takings": 63.0}),
        (("red",), {"peak": 25, "takings": 60.0}),
    ]


def test_with_queries_and_window_functions(select):
    running = select(
        """
        WITH loads AS (SELECT dims, value.riders AS n FROM trips)
        SELECT dims, sum(n) OVER (PARTITION BY dims.line ORDER BY dims.trip) AS value
        FROM loads
        """,
        output_type=("[line: str, trip: int]", int),
    )
    assert list(running.values()) == [12, 42, 25, 30]


def test_named_parameters_are_bound_rather_than_pasted(select):
    text = "SELECT dims, value FROM trips WHERE dims.line = $line AND value.riders > $n"
    assert keys(select(text, parameters={"line": "blue", "n": 12})) == [("blue", 2)]
    assert keys(select(text, parameters={"line": "x' OR 'a' = 'a", "n": 0})) == []


def test_integer_column_widens_to_a_declared_float(select):
    trips_run = select("SELECT count(*) AS value FROM trips", output_type=float).item()
    assert trips_run == 4.0
    assert type(trips_run) is float


def test_other_column_type_mismatches_are_errors(select):
    for expression, declared in (("4", str), ("'4'", int), ("4.0::DOUBLE", int)):
        with pytest.raises(QueryError):
            select(f"SELECT {expression} AS value", output_type=declared)


def test_changing_the_shape_without_output_type_is_an_error(select):
    with pytest.raises(QueryError):
        select("SELECT dims, value.riders AS value FROM trips")


def test_two_tables_without_output_type_is_an_error(trips, fares):
    text = "SELECT t.dims, f.value FROM t JOIN f ON t.dims.line = f.dims.line"
    with pytest.raises(REJECTED):
        collect(fxtr.sql(text, tables={"t": trips, "f": fares}))


def test_sum_of_no_rows_is_null_and_needs_a_nullable_type(select):
    text = "SELECT sum(value.riders) AS value FROM trips WHERE dims.line = 'green'"
    assert select(text, output_type=optional(int)).item() is None
    with pytest.raises(QueryError):
        select(text, output_type=int)


def test_repeated_or_null_keys_raise_query_error(select):
    for key in ("dims.trip", "nullif(value.riders, 5)"):
        with pytest.raises(QueryError):
            select(
                f"SELECT {{k: {key}}} AS dims, dims.line AS value FROM trips",
                output_type=("[k: int]", str),
            )


def test_builder_queries_work_before_and_after_sql(trips):
    doubled = fxtr.sql(
        "SELECT dims, value * 2 AS value FROM loads",
        tables={"loads": trips.filter(dim("trip") == 1).field("riders")},
    )
    doubled.expect_type(("[line: str, trip: int]", int))
    result = collect(doubled.filter(value() > 30).sel({"trip": 1}))
    assert rows(result) == [(("red",), 50)]


def test_entity_ids_are_bytes_inside_sql(select):
    raw = bytes.fromhex("01711220") + hashlib.sha256(b"summer").digest()
    reference = select(
        "SELECT $raw AS value", parameters={"raw": raw}, output_type=BoundID[Timetable]
    )
    assert isinstance(reference.item(), BoundID)
    same = fxtr.sql(
        "SELECT value = $raw AS value FROM reference",
        tables={"reference": reference},
        parameters={"raw": raw},
        output_type=bool,
    )
    assert collect(same).item() is True


# Lists and dimensions


def test_unnest_turns_a_list_into_a_dimension(select):
    calls = select(
        """
        SELECT {line: dims.line, trip: dims.trip,
                stop: generate_subscripts(value.stops, 1) - 1} AS dims,
               unnest(value.stops) AS value
        FROM trips
        """,
        output_type=("[line: str, trip: int, stop: int]", str),
    )
    assert rows(calls) == [
        (("blue", 1, 0), "pier"),
        (("blue", 1, 1), "mill"),
        (("blue", 2, 0), "mill"),
        (("red", 4, 0), "zoo"),
        (("red", 4, 1), "park"),
        (("red", 4, 2), "zoo"),
    ]


def test_list_aggregate_folds_a_dimension_into_a_list(select):
    folded = select(
        """
        SELECT {line: dims.line} AS dims, list(value.riders ORDER BY dims.trip) AS value
        FROM trips GROUP BY dims.line
        """,
        output_type=("[line: str]", list[int]),
    )
    assert str(folded.type) == "[line: str]: list[int]"
    assert rows(folded) == [(("blue",), [12, 30]), (("red",), [25, 5])]


def test_the_three_permitted_table_functions(select):
    for source in ("range(1, 4)", "generate_series(1, 3)", "unnest([1, 2, 3])"):
        total = select(f"SELECT sum(n) AS value FROM {source} AS s(n)", output_type=int)
        assert total.item() == 6


# What SQL refuses. Every refusal comes from fxtr.sql itself, before collect().


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("SELECT * FROM trips; SELECT * FROM trips", id="two-statements"),
        pytest.param("DELETE FROM trips", id="write"),
        pytest.param("SELECT dims, value FROM depots", id="table-not-given"),
        pytest.param("SELECT dims, value FROM main.trips", id="schema-qualified-table"),
        pytest.param("SELECT t.* FROM trips t, repeat(1, 1)", id="other-table-function"),
    ],
)
def test_anything_but_one_select_over_the_given_tables_is_refused(trips, text):
    with pytest.raises(REJECTED):
        fxtr.sql(text, tables={"trips": trips})


def test_reading_a_file_is_refused(trips, tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text("value\n7\n")
    for source in (f"read_csv('{path}')", f"'{path}'"):
        with pytest.raises(REJECTED):
            fxtr.sql(f"SELECT value FROM {source}", tables={"trips": trips}, output_type=int)


def test_writing_a_file_is_refused(trips, tmp_path):
    path = tmp_path / "export.csv"
    with pytest.raises(REJECTED):
        fxtr.sql(f"COPY (SELECT * FROM trips) TO '{path}'", tables={"trips": trips})
    assert not path.exists()


def test_loading_an_extension_is_refused(trips, tmp_path):
    path = tmp_path / "blank.duckdb_extension"
    path.touch()
    with pytest.raises(REJECTED):
        fxtr.sql(f"LOAD '{path}'", tables={"trips": trips})
