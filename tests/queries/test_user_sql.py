"""What SQL may touch, and how its results are read."""

from functools import reduce

import pyarrow as pa
import pytest

from fxtr import Array, sql
from fxtr.entity_defns.query import QueryError, select_from_tables
from fxtr.entity_defns.schema import optional, struct_of
from tests.queries.helpers import column, values

NUMBERS = column(int, 1, 2, 3)


def scalar(expression, schema, **parameters):
    query = sql(
        f"SELECT {expression} AS value", tables={}, output_type=schema, parameters=parameters
    )
    return query.run().item()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "FROM t; FROM t",
        "FROM t\0; DROP TABLE t",
        "CREATE TABLE u AS FROM t",
        "SET threads = 2",
        "PRAGMA version",
        "EXPLAIN FROM t",
        "DESCRIBE t",
        "FROM (SHOW TABLES)",
        "WITH gone AS (DELETE FROM t RETURNING *) FROM gone",
        "FROM NUMBERS",
        "FROM temp.t",
        "FROM duckdb_tables",
        "FROM query('FROM t')",
        "FROM t WHERE EXISTS (FROM duckdb_settings())",
        "FROM range((SELECT count(*) FROM sqlite_master))",
        "WITH sqlite_master AS (FROM sqlite_master) FROM sqlite_master",
        "WITH RECURSIVE pg_class AS (FROM pg_class UNION FROM pg_class) FROM pg_class",
        "FROM (WITH pg_class AS (FROM t) FROM pg_class), pg_class",
        "SELECT pg_get_viewdef(1)",
        "SELECT json_serialize_plan('FROM t')",
        "SELECT valeu FROM t",
        "FROM t WHERE value > $absent",
    ],
)
def test_refused_by_the_call_itself(text):
    with pytest.raises(QueryError):
        sql(text, tables={"t": NUMBERS})
    with pytest.raises(QueryError):
        select_from_tables(text, {"t": NUMBERS.table})


def test_a_file_is_refused_wherever_it_is_named(tmp_path):
    path = tmp_path / "numbers.csv"
    path.write_text("n\n1\n")
    for source in (f"'{path}'", f'"{path}"', f"read_text('{path}')", f"glob('{tmp_path}/*')"):
        with pytest.raises(QueryError, match=r"no table|not allowed"):
            sql(f"FROM t WHERE EXISTS (FROM {source})", tables={"t": NUMBERS})


@pytest.mark.parametrize(
    "text",
    [
        "-- all of it\nFROM T; -- done",
        "(FROM t) UNION (FROM t)",
        "WITH t AS (FROM t), u AS (FROM t) FROM u",
        "SELECT value AS VALUE, {I: dims.i} AS Dims FROM t",
        "WITH RECURSIVE n(i) AS (VALUES (0) UNION SELECT i + 1 FROM n WHERE i < 2) "
        "SELECT {i: i} AS dims, i + 1 AS value FROM n",
        "SELECT dims, value" + " + 0" * 200 + " AS value FROM t",
    ],
)
def test_ways_to_write_a_select(text):
    assert sql(text, tables={"t": NUMBERS}).run() == NUMBERS


def test_sql_that_nests_too_deeply_is_refused():
    for text in ("SELECT 1" + " + 1" * 5000, "SELECT " + "abs(" * 5000 + "1" + ")" * 5000):
        with pytest.raises(QueryError):
            sql(text, tables={"t": NUMBERS})


def test_a_table_may_have_any_name():
    assert sql('FROM "a.b ""c"""', tables={'a.b "c"': NUMBERS}).run() == NUMBERS


def test_chained_sql_keeps_names_and_parameters_private():
    def add(table, n):
        text = "SELECT dims, value + $n AS value FROM t"
        return sql(text, tables={"t": table}, parameters={"n": n})

    assert values(reduce(add, range(30), NUMBERS)) == [436, 437, 438]


def test_a_failure_leaves_the_next_query_working():
    with pytest.raises(QueryError, match="Conversion"):
        scalar("'x'::INTEGER", int)
    assert scalar("1", int) == 1


@pytest.mark.parametrize(
    ("expression", "schema", "expected"),
    [
        ("0.1", float, 0.1),
        ("NULL", optional(struct_of(a=str)), None),
        ("[]", list[str], []),
        ("[{B: 1, a: NULL}]", list[struct_of(a=bytes | None, b=float)], [{"a": None, "b": 1.0}]),
        ("array_value(1, 2)", list[int], [1, 2]),
        ("1::HUGEINT << 70", float, 2.0**70),
    ],
)
def test_results_that_fit(expression, schema, expected):
    assert scalar(expression, schema) == expected


@pytest.mark.parametrize(
    ("expression", "schema"),
    [
        ("true", int),
        ("1", bool),
        ("1.5", int),
        ("NULL::VARCHAR", int | None),
        ("1::HUGEINT << 70", int),
        ("9007199254740993", float),
        ("'nan'::DOUBLE", float),
        ("[1, NULL]", list[int]),
        ("{a: 1, b: 2}", struct_of(a=int)),
        ("DATE '2020-01-01'", str),
        ("1 AS extra, 2", int),
        ("1 AS value, 2", int),
        ("unnest([1, 2])", int),
    ],
)
def test_results_that_do_not_fit_fail_when_collected(expression, schema):
    query = sql(f"SELECT {expression} AS value", tables={}, output_type=schema)
    with pytest.raises(QueryError):
        query.run()


@pytest.mark.parametrize(
    ("given", "schema"),
    [
        ("a\0'b", str),
        (b"\0\xff", bytes),
        (None, int | None),
        ([], list[int]),
        ([1.5, None], list[float | None]),
        ({"a": 1}, struct_of(a=int)),
    ],
)
def test_parameters_arrive_unchanged(given, schema):
    assert scalar("$p", schema, p=given) == given


def test_scalars_pass_through():
    seven = Array.scalar(7, int)
    assert sql("SELECT dims, value FROM t", tables={"t": seven}).run() == seven


def test_flat_tables():
    tables = {"judge/score": pa.table({"model": ["a", "a", "b"], "x": [1, 2, 4]})}
    text = 'SELECT model, max(x) AS x FROM "judge/score" GROUP BY 1 ORDER BY 1 DESC;'
    assert select_from_tables(text, tables).to_pydict() == {"model": ["b", "a"], "x": [4, 2]}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("$a * $a", 10**10),
        ("$numbers[1] * $record.n", 10**10),
        ("round(1.234::DOUBLE, $digits) * ($a * $a)", 1.23 * 10**10),
    ],
)
def test_int_parameters_have_64_bits_wherever_sql_allows(expression, expected):
    given = {"a": 10**5, "digits": 2, "numbers": [10**5], "record": {"n": 10**5}}
    query = sql(f"SELECT {expression} AS value", tables={}, parameters=given, output_type=float)
    assert query.run().item() == expected
