"""The viewer's pages on a large job against a small one, and its cost to a running job.

    python -m benchmarks.viewer [SMALL_CALLS LARGE_CALLS]

Each page is timed over HTTP in three states:

- cold: a viewer that has read nothing, as when a link is opened at once or a job has just ended;
- first: the first visit, after the viewer has read ahead (whose time is printed too);
- repeat: the median of later visits.
"""

import json
import multiprocessing
import statistics
import sys
import tempfile
import threading
import time
import urllib.request
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path

import fxtr
from fxtr import Array, dim, value
from fxtr.project.settings import Project
from fxtr.viewer.app import Viewer
from fxtr.viewer.security import Access
from fxtr.viewer.server import listen, web_server

MODELS = ["m0", "m1", "m2", "m3"]
PAGES = {
    "jobs": "/",
    "result": "{job}",
    "array": "{job}/array?node=score",
    "last page": "{job}/array?node=score&page=999999",
    "sort numbers": "{job}/array?node=score&sort=value&desc=1",
    "sort text": "{job}/array?node=answer&sort=value",
    "slice": "{job}/array?node=score&is.model=m2",
    "filter and sort": "{job}/array?node=score&is.value=%3C0.25&sort=value",
    "search": "{job}/array?node=answer&q=T00012",
    "pivot": "{job}/array?node=score&show=pivot",
    "pivot, interval": "{job}/array?node=score&show=pivot&interval=95",
    "chart": "{job}/array?node=score&show=chart",
    "rows, worst first": "{job}/rows?sort=score",
    "row": "{job}/row?key=%22m1%22,%22t0000700%22&sort=score",
    "call": "{job}/call?node=score&key=%22m1%22,%22t0000700%22",
    "failures": "{job}/failures",
    "compare": "{job}/compare",
}
# As in static/viewer.js.
POLL_SECONDS, PATIENCE = 1.0, 20


@fxtr.step
async def answer(model: str, task: str) -> str:
    return f"{zlib.crc32((model + task).encode()):08x} is what {model} says to {task}"


@fxtr.step
async def score(text: str, scale: float) -> float:
    return int(text[:8], 16) / 2**32 * (scale if text[0] == "0" else 1)


@fxtr.workflow
async def sweep(context, models, tasks, scale):
    dims = ["model", "task"]
    answers = context.run_step("answer", answer, {"model": models, "task": tasks}, map_over=dims)
    scores = context.run_step("score", score, {"text": answers, "scale": scale}, map_over=dims)
    return scores.aggregate({"mean": value().mean()}, group_by={"model": dim("model")}).collect()


def launch(folder: Path, calls: int, scale: float = 1.0, root: str = "sweep") -> float:
    """Run a job, and return how long it took."""
    tasks = [f"t{number:07}" for number in range(calls // 2 // len(MODELS))]
    inputs = {
        "models": Array.from_items([((name,), name) for name in MODELS], ("[model: str]", str)),
        "tasks": Array.from_items([((name,), name) for name in tasks], ("[task: str]", str)),
        "scale": scale,
    }
    start = time.perf_counter()
    with redirect_stderr(StringIO()):
        fxtr.run(sweep, inputs, anchor=folder, root=root, overwrite_cache_conflicts=True)
    return time.perf_counter() - start


@contextmanager
def serving(folder: Path) -> Iterator[tuple[Viewer, str]]:
    project = Project.find(folder)
    viewer, listener = Viewer(project, project.open_store()), listen("127.0.0.1", 0)
    server = web_server(viewer, Access.for_host("127.0.0.1"))
    thread = threading.Thread(target=server.run, args=([listener],))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    thread.start()
    try:
        yield viewer, address
    finally:
        server.should_exit = True
        thread.join()


def visit(address: str, page: str) -> float:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    start = time.perf_counter()
    with direct.open(address + page.format(job="/jobs/latest")) as response:
        assert b"</html>" in response.read()
    return time.perf_counter() - start


def time_pages(folder: Path) -> dict[str, dict[str, float]]:
    times: dict[str, dict[str, float]] = {name: {} for name in PAGES}
    for name, page in PAGES.items():
        with serving(folder) as (_, address):
            times[name]["cold"] = visit(address, page)
    with serving(folder) as (viewer, address):
        start = time.perf_counter()
        viewer.warmer.start()
        viewer.warmer.wait()
        times["(reading ahead)"] = {"first": time.perf_counter() - start}
        for name, page in PAGES.items():
            times[name]["first"] = visit(address, page)
            times[name]["repeat"] = statistics.median(visit(address, page) for _ in range(5))
    return times


def watched_job(folder: Path, calls: int, page: str | None, pool) -> tuple[float, float]:
    """A job's seconds in another process, and the viewer's share of one processor meanwhile."""
    with serving(folder) as (_, address):
        start, used = time.perf_counter(), time.process_time()
        job = pool.submit(launch, folder, calls, 1.0, f"run{time.time_ns()}")
        wait([job], POLL_SECONDS)
        costs = [0.0]
        while not job.done():
            costs.append(visit(address, page) if page else 0)
            wait([job], max(POLL_SECONDS, PATIENCE * min(costs[-2:])))
        return job.result(), (time.process_time() - used) / (time.perf_counter() - start)


def slowdown(folder: Path, calls: int, pool, rounds: int = 3) -> dict[str, dict[str, float]]:
    pages = {"no viewer": None, "result": PAGES["result"], "rows": PAGES["rows, worst first"]}
    runs = {name: [] for name in pages}
    for _ in range(rounds):
        for name, page in pages.items():
            runs[name].append(watched_job(folder, calls, page, pool))
    alone = statistics.median(seconds for seconds, _ in runs["no viewer"])
    return {
        name: {
            "time_ratio": round(statistics.median(seconds for seconds, _ in each) / alone, 3),
            "viewer_cpu_share": round(max(share for _, share in each), 3),
        }
        for name, each in runs.items()
    }


def main(small: int = 10_000, large: int = 1_000_000) -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        folders = {calls: Path(home, str(calls)) for calls in (small, large)}
        for calls, folder in folders.items():
            folder.mkdir()
            for scale in (0.5, 1.0):  # two jobs, to compare
                pool.submit(launch, folder, calls, scale).result()
        time_pages(folders[small])  # imports and templates are no part of a page's time
        few, many = time_pages(folders[small]), time_pages(folders[large])
        print(f"{'ms at':20}" + f"{small:>12,}{large:>12,}  ratio" * 3)
        print(f"{'':20}{'cold':>24}{'first':>31}{'repeat':>31}")
        for name in many:
            cells = (
                f"{few[name][state] * 1e3:12.0f}{many[name][state] * 1e3:12.0f}"
                f"{many[name][state] / few[name][state]:7.1f}"
                if state in many[name]
                else " " * 31
                for state in ("cold", "first", "repeat")
            )
            print(f"{name:20}" + "".join(cells), flush=True)
        print(json.dumps(slowdown(folders[small], large // 2, pool)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
