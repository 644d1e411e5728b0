"""Arrays against the bare libraries, side by side in one run.

    python benchmarks/arrays.py [ROWS ...]

Each figure is the best of five wall-clock timings, taken alternately.
"""

import csv
import hashlib
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import TypedDict

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import fxtr
from fxtr.entity_defns.codec import decode_entity, encode_entity


class Row(TypedDict):
    model: str
    score: float
    tokens: int
    correct: bool


TYPE = ("[id: str]", Row)
SQL = "SELECT model, avg(score) AS mean FROM rows WHERE tokens > 100 GROUP BY model"


def make_records(count):
    chance = random.Random(0)
    return [
        {
            "id": f"case-{n:07}",
            "model": f"model-{n % 10}",
            "score": chance.random(),
            "tokens": chance.randrange(1000),
            "correct": chance.random() < 0.5,
        }
        for n in range(count)
    ]


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def compare(name, ours, bare):
    timings = [(seconds(ours), seconds(bare)) for _ in range(5)]
    mine, theirs = map(min, zip(*timings, strict=True))
    print(f"  {name:44} {mine * 1000:8.1f} ms {theirs * 1000:8.1f} ms {mine / theirs:6.2f}×")


def mean_by_model(array):
    value = fxtr.value()
    long = array.filter(value.field("tokens") > 100)
    means = {"mean": value.field("score").mean()}
    return long.aggregate(means, group_by={"model": value.field("model")}).run()


def csv_rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def measure(count, folder):
    print(f"{f'{count:,} rows':46} {'fxtr':>11} {'bare':>11}  ratio")
    records = make_records(count)
    shuffled = random.Random(0).sample(records, count)
    for order, rows in (("in key order", records), ("shuffled", shuffled)):
        compare(
            f"from_records, {order} / from_pylist",
            lambda rows=rows: fxtr.Array.from_records(rows, TYPE),
            lambda rows=rows: pa.Table.from_pylist(rows),
        )

    table, path = pa.Table.from_pylist(records), folder / "rows.parquet"
    pq.write_table(table, path)
    compare("read Parquet / read_table", lambda: fxtr.read(path, TYPE), lambda: pq.read_table(path))
    pq.write_table(pa.Table.from_pylist(shuffled), path)
    compare(
        "read shuffled Parquet / read_table, sort_by",
        lambda: fxtr.read(path, TYPE),
        lambda: pq.read_table(path).sort_by("id"),
    )

    text = folder / "rows.csv"
    pyarrow.csv.write_csv(table, text)
    compare("read CSV / csv.reader", lambda: fxtr.read(text, TYPE), lambda: csv_rows(text))

    array, connection = fxtr.Array.from_records(records, TYPE), duckdb.connect()
    connection.register("rows", table)
    compare(
        "filter and aggregate / DuckDB",
        lambda: mean_by_model(array),
        lambda: connection.execute(SQL).fetchall(),
    )

    data = encode_entity(array)
    compare(
        f"ID of {len(data) / 1e6:.0f} MB / SHA-256",
        lambda: array.take(range(count)).entity_id,
        lambda: hashlib.sha256(data).digest(),
    )
    compare("decode / SHA-256", lambda: decode_entity(data), lambda: hashlib.sha256(data).digest())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for size in map(int, sys.argv[1:] or [100_000, 1_000_000]):
            measure(size, Path(scratch))
