"""The same rows give the same bits, on any machine and under any load."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from fxtr import Array, dim, sql, value
from fxtr.entity_defns.query import QueryError
from tests.queries.helpers import Later, column, values

HANDLE = Later(column(float).type)


def test_float_aggregates_ignore_row_order_batch_size_and_threads():
    random = np.random.default_rng(0)
    rows = 300_000
    numbers = random.normal(size=rows) * 10.0 ** random.integers(-8, 8, rows)
    table = pa.table({"d0": np.arange(rows), "value": numbers})
    kind = HANDLE.type
    arrays = [
        Array.from_table(kind, table.take(random.permutation(rows))),
        *(
            Array.from_table(kind, pa.Table.from_batches(table.to_batches(size)), trusted=True)
            for size in (777, 100_000, rows)
        ),
    ]

    def summaries(array):
        built = {"sum": value().sum(), "mean": value().mean(), "std": value().std()}
        text = "SELECT sum(value) + stddev(value) AS value FROM t"
        queries = [
            array.aggregate(built),
            array.aggregate(built, group_by={"g": dim("i") % 50_000}),
            sql(text, tables={"t": array}, output_type=float),
        ]
        return tuple(query.run().entity_id for query in queries)

    with ThreadPoolExecutor(4) as pool:
        assert len({summaries(arrays[0]), *pool.map(summaries, arrays)}) == 1


def test_threads_see_only_their_own_tables():
    def total(n):
        table = {"t": column(int, n, n)}
        return values(sql("SELECT sum(value) AS value FROM t", tables=table, output_type=int))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(total, range(64))) == [[2 * n] for n in range(64)]


@pytest.mark.parametrize(
    "clause",
    [
        "WHERE random() < 0.5",
        "WHERE value.add(main.RANDOM()) > 0",
        "ORDER BY uuid()",
        "ORDER BY now()",
        "ORDER BY Current_Date",
        "ORDER BY localtimestamp",
        "ORDER BY today()",
        "ORDER BY age(TIMESTAMP '2020-01-01')",
        "ORDER BY ago(INTERVAL 1 DAY)",
        "ORDER BY pg_postmaster_start_time()",
        "ORDER BY list_transform([1], lambda x: random())",
        "QUALIFY reservoir_quantile(value, 0.5) OVER () > 0",
        "USING SAMPLE 1",
        "TABLESAMPLE 50%",
        "WHERE EXISTS (WITH r AS (SELECT random()) FROM r)",
    ],
)
def test_sql_that_varies_is_refused_over_handles_only(clause):
    sql(f"FROM t {clause}", tables={"t": column(float)})
    with pytest.raises(QueryError, match="into a step"):
        sql(f"FROM t {clause}", tables={"t": HANDLE.filter(value() > 0)})


@pytest.mark.parametrize(
    "clause",
    [
        "WHERE value + 1 - 2 IN (FROM range(3) UNION FROM generate_series(1, 2))",
        "ORDER BY year(DATE '2020-01-01' + INTERVAL 1 DAY), list_sum(range(3)), nullif(1, 2)",
        "ORDER BY age(TIMESTAMP '2021-01-01', TIMESTAMP '2020-01-01'), 'random()' || 'now'",
        "WHERE CASE WHEN value < 0 THEN error('negative') ELSE true END",
    ],
)
def test_ordinary_sql_is_allowed_over_handles(clause):
    assert sql(f"FROM t {clause}", tables={"t": HANDLE}).sources == (HANDLE,)


def test_the_time_zone_changes_nothing():
    script = """
import fxtr
text = "SELECT to_timestamp(0)::VARCHAR AS value"
print(fxtr.sql(text, tables={}, output_type=str).run().item())
"""
    environment = {**os.environ, "TZ": "Asia/Tokyo", "LC_ALL": "th_TH.UTF-8"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == "1970-01-01 00:00:00+00"


def test_collect_leaves_the_loop_free_and_stops_when_cancelled():
    endless = "SELECT sum(hash(range) % 2) AS value FROM range(1000000000000000)"

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(sql(endless, tables={}, output_type=int).collect(), 0.1)
        return await column(int, 1, 2).aggregate(value().sum()).collect()

    assert asyncio.run(main()).item() == 3


def test_ctrl_c_during_sql_is_a_keyboard_interrupt():
    script = """
import os, signal, threading, fxtr
signal.signal(signal.SIGINT, signal.default_int_handler)
text = "SELECT max(hash(range)) AS value FROM range(1e15::BIGINT)"
query = fxtr.sql(text, tables={}, output_type=int)
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    query.run()
except KeyboardInterrupt:
    print("stopped")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "stopped\n"
