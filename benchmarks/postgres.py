"""PostgreSQL's rate as a share of SQLite's, with the two taking turns in one run.

    export FXTR_TEST_POSTGRES_URL=$(.ci/postgres start)
    python benchmarks/postgres.py [CALLS]

prints one JSON line a workload, and fails if `sweep` is under a quarter.
"""

import json
import os
import statistics
import subprocess
import sys
import uuid
from pathlib import Path

import psycopg

WORKLOADS = Path(__file__).with_name("workloads.py")
ROUNDS = 3
TARGET = 0.25


def rates(workload, calls, url="", schema=""):
    environment = {**os.environ, "FXTR_DATABASE_URL": url, "FXTR_DATABASE_SCHEMA": schema}
    command = [sys.executable, WORKLOADS, workload, str(calls)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def postgres_rates(workload, calls):
    url, schema = os.environ["FXTR_TEST_POSTGRES_URL"], f"bench_{uuid.uuid4().hex}"
    try:
        return rates(workload, calls, url, schema)
    finally:
        with psycopg.connect(url) as connection:
            connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


def compare(workload, calls):
    pairs = [(rates(workload, calls), postgres_rates(workload, calls)) for _ in range(ROUNDS)]
    figures = {"workload": workload, "calls": calls}
    for phase in ("cold", "warm"):
        sqlite, postgres = (
            statistics.median(each[f"{phase}_per_s"] for each in side)
            for side in zip(*pairs, strict=True)
        )
        figures[f"{phase}_sqlite_per_s"] = round(sqlite)
        figures[f"{phase}_postgres_per_s"] = round(postgres)
        figures[f"{phase}_ratio"] = round(postgres / sqlite, 2)
    print(json.dumps(figures), flush=True)
    return min(figures["cold_ratio"], figures["warm_ratio"])


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000
    ratio = compare("sweep", size)
    compare("entities", size // 80 * 8)
    if ratio < TARGET:
        sys.exit(f"sweep ran at {ratio} of SQLite's rate; the target is {TARGET}.")
