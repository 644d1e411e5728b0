"""The engine beside its peers and its own targets. Every figure is a ratio within this run."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
REPEATS = 3
THREE_CALLS = """
import uuid
import fxtr

@fxtr.step
def double(n: int) -> int:
    return 2 * n

@fxtr.workflow
async def flow(context, n):
    return context.run_step("double", double, {"n": n}, map_over=["i"])

numbers = fxtr.Array.from_items([((n,), n) for n in range(3)], ("[i: int]", int))
print(fxtr.run(flow, {"n": numbers}, root=uuid.uuid4().hex).result)
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def in_turn(runs, repeats=REPEATS):
    """The median of each figure of each run. Taking turns spreads the machine's noise evenly."""
    rounds = [
        {name: json.loads(python(HERE / script, *rest)) for name, (script, *rest) in runs.items()}
        for _ in range(repeats)
    ]
    return {
        name: {key: statistics.median(each[name][key] for each in rounds) for key in figures}
        for name, figures in rounds[0].items()
    }


def ours(*arguments):
    return ("workloads.py", *arguments)


def report(what, figure, at_least=None, at_most=None):
    met = figure >= at_least if at_least is not None else figure <= at_most
    target = f"at least {at_least}" if at_least is not None else f"at most {at_most}"
    print(f"{what:<58}{figure:>9.2f}   {target:<14}{'' if met else 'MISSED'}", flush=True)


def rates():
    sizes = {"pipefunc": 100_000, "joblib": 10_000, "dask": 100_000, "floor": 100_000}
    runs = {name: ours(name, 100_000) for name in ("sweep", "threads", "entities", "children")}
    found = in_turn(runs | {name: ("peers.py", name, size) for name, size in sizes.items()})
    print(f"{'calls a second':<16}{'cold':>10}{'cached':>10}")
    for name, each in found.items():
        print(f"{name:<16}{each['cold_per_s']:>10,.0f}{each['warm_per_s']:>10,.0f}")
    cold = {name: each["cold_per_s"] for name, each in found.items()}
    sweep = found["sweep"]
    report("sweep, cold, over pipefunc", cold["sweep"] / cold["pipefunc"], at_least=4)
    warm = sweep["warm_per_s"]
    report("sweep, cached, over pipefunc", warm / found["pipefunc"]["warm_per_s"], at_least=2)
    report("1% of the keys new, over fully cached", sweep["widened_per_s"] / warm, at_least=0.5)
    for name, share in (("threads", 0.5), ("entities", 0.25), ("children", 0.1)):
        report(f"{name} over sweep", cold[name] / cold["sweep"], at_least=share)


def scale():
    with tempfile.TemporaryDirectory() as full:
        anchor = Path(full, "launch.py")
        runs = {"small": ours("sweep", 100_000), "large": ours("sweep", 1_000_000, anchor)}
        small, large = in_turn(runs, repeats=5).values()
        stored = sum(path.stat().st_size for path in Path(full, ".fxtr").glob("store*"))
        report(
            "time of 1,000,000 calls over 100,000",
            10 * small["cold_per_s"] / large["cold_per_s"],
            at_most=12,
        )
        report("megabytes of memory for 1,000,000 calls", large["peak_mb"], at_most=1000)
        report("seconds to their first call", large["first_call_s"], at_most=2)
        report("bytes of store a call, with three jobs' records", stored / 5_050_000, at_most=300)
        runs = {"empty": ours("small", 1000), "full": ours("small", 1000, anchor)}
        empty, filled = (each["milliseconds"] for each in in_turn(runs).values())
        report("a small job on 5,000,000 saved calls, over none", filled / empty, at_most=1.2)

    runs = {"talks": ours("entities", 400_000), "texts": ours("sweep", 400_000)}
    talks, texts = (each["peak_mb"] for each in in_turn(runs, repeats=1).values())
    report(
        "extra memory for 800 MB of entities, over their size", (talks - texts) / 800, at_most=0.25
    )


def shapes():
    runs = {
        "stragglers": ours("stragglers", 200),
        "broadcast": ours("broadcast", 50),
        "few": ours("rounds", 250),
        "many": ours("rounds", 1000),
    }
    stragglers, broadcast, few, many = in_turn(runs).values()
    report("stragglers over the bound", stragglers["over_bound"], at_most=1.5)
    report(
        "a 50 MB broadcast over a scalar", broadcast["array_s"] / broadcast["scalar_s"], at_most=2
    )
    report(
        "a round of 1,000 over a round of 250", many["seconds"] / few["seconds"] / 4, at_most=1.2
    )


def start_up():
    def ratio(command, baseline):
        def seconds(arguments):
            start = time.perf_counter()
            python(*arguments)
            return time.perf_counter() - start

        return statistics.median(seconds(command) / seconds(baseline) for _ in range(11))

    report(
        "fxtr --help over importing Typer",
        ratio(["-m", "fxtr", "--help"], ["-c", "import typer"]),
        at_most=2,
    )
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(scratch, "launch.py")
        script.write_text(THREE_CALLS)
        imports = ["-c", "import duckdb, pyarrow"]
        report(
            "a three-call script over importing DuckDB and Arrow",
            ratio([script], imports),
            at_most=2.5,
        )


if __name__ == "__main__":
    sections = {each.__name__: each for each in (rates, scale, shapes, start_up)}
    for name in sys.argv[1:] or sections:
        sections[name]()
