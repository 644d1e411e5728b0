"""What each executor gains and costs.

    python benchmarks/executors.py processes
    .ci/without-network python benchmarks/executors.py ray

prints one JSON line. Times are those of whole jobs, so they include starting the workers and
saving every result. `launcher_us` is the launcher's CPU time for each call.
"""

import contextlib
import io
import json
import os
import sys
import tempfile
import time
import uuid
from pathlib import Path

import fxtr

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

QUICK_CALLS = 200_000
SINGLE_CALLS = 5_000
PLAIN_TASKS = 10_000
BUSY_CALLS, BUSY_SECONDS = 600, 0.02


@fxtr.step
def quick(n: int) -> int:
    return n + 1


@fxtr.step
def single(context, n: int) -> int:
    """Calls that report usage travel one at a time, as slow calls do."""
    context.record_usage("free", cost=0)
    return n + 1


@fxtr.step
def busy(n: int) -> int:
    until = time.thread_time() + BUSY_SECONDS
    while time.thread_time() < until:
        sum(range(1000))
    return n + 1


def measure(step, calls, **options):
    """Calls a second, and microseconds of this process's CPU time for each."""

    @fxtr.workflow(name="bench.flow")
    async def flow(context, n):
        return context.run_step("node", step, {"n": n}, map_over=["i"])

    inputs = {"n": fxtr.Array.from_items([((n,), n) for n in range(calls)], ("[i: int]", int))}
    with tempfile.TemporaryDirectory() as project, contextlib.redirect_stderr(io.StringIO()):
        started, cpu = time.perf_counter(), time.process_time()
        job = fxtr.run(flow, inputs, root=uuid.uuid4().hex, anchor=project, **options)
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
        assert list(job.result.values()) == list(range(1, calls + 1))
    return calls / seconds, 1e6 * cpu / calls


def overheads(executor):
    rate, chained = measure(quick, QUICK_CALLS, executor=executor)
    _, alone = measure(single, SINGLE_CALLS, executor=executor)
    return {"quick_per_s": rate, "quick_launcher_us": chained, "single_launcher_us": alone}


def processes():
    one, _ = measure(busy, BUSY_CALLS, max_concurrency=1)
    many, _ = measure(busy, BUSY_CALLS, executor="process")
    return {"cores": os.cpu_count(), "speed_up": many / one, **overheads("process")}


def plain_tasks():
    import ray

    task = ray.remote(lambda n: n + 1)
    ray.get([task.remote(n) for n in range(500)])  # starts its workers
    started, cpu = time.perf_counter(), time.process_time()
    results = ray.get([task.remote(n) for n in range(PLAIN_TASKS)])
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    assert results == list(range(1, PLAIN_TASKS + 1))
    return PLAIN_TASKS / seconds, 1e6 * cpu / PLAIN_TASKS


def on_ray():
    from tests.executors.cluster import Cluster

    cluster = Cluster()
    try:
        cluster.add_node()
        cluster.add_node()
        os.environ.update(cluster.environment)
        import ray

        ray.init(logging_level="ERROR")
        plain, plain_cpu = plain_tasks()
        figures = overheads("ray")
        ray.shutdown()
    finally:
        cluster.stop()
    gain = figures["quick_per_s"] / plain
    return {"plain_per_s": plain, "plain_launcher_us": plain_cpu, **figures, "over_plain": gain}


if __name__ == "__main__":
    benchmark = {"processes": processes, "ray": on_ray}[sys.argv[1]]
    measure(quick, 1000)  # so that imports are not timed
    print(json.dumps({name: round(figure, 2) for name, figure in benchmark().items()}))
