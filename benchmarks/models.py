"""Model calls against a loopback server with 200 ms of latency.

    python benchmarks/models.py [--inspect PYTHON] [--limits-only]

Prints how much of each kind of limit is used, and samples a second beside Inspect AI on the
same evaluation: 2,000 questions, 256 connections, exact-match scoring, transcripts kept on disk.
PYTHON is an interpreter that has `inspect-ai` and `openai`; without it, uv supplies one.
Each tool runs in a fresh process, and one question first so that its imports are done.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
QUESTIONS = 2000
CONNECTIONS = 256
UV_INSPECT = ["uv", "run", "-q", "--no-project", "--with=inspect-ai", "--with=openai", "python"]


def cases(count):
    return [{"question": f"What is {i} plus 7?", "target": str(i + 7)} for i in range(count)]


def with_fxtr(url):
    import fxtr
    from fxtr import llm

    @fxtr.step
    async def solve(model: llm.Model, question: str) -> str:
        return (await llm.generate(model, question)).text

    @fxtr.step
    async def score(answer: str, target: str) -> float:
        return float(answer.strip() == target)

    @fxtr.workflow
    async def evaluate(context, model, cases):
        inputs = {"model": model, "question": cases.field("question")}
        answers = context.run_step("solve", solve, inputs, map_over=["id"])
        inputs = {"answer": answers, "target": cases.field("target")}
        return context.run_step("score", score, inputs, map_over=["id"])

    def accuracy(count):
        rows = fxtr.Array.infer_from_items(enumerate(cases(count)), ["id"])
        inputs = {"model": llm.Model("openai/adder", url), "cases": rows}
        options = {"root": f"of{count}", "max_concurrency": CONNECTIONS, "anchor": Path.cwd()}
        return sum(fxtr.run(evaluate, inputs, **options).result.values()) / count

    return accuracy


def with_inspect(url):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import match

    os.environ.update(LOCAL_BASE_URL=url, LOCAL_API_KEY="none")

    def accuracy(count):
        samples = [Sample(input=case["question"], target=case["target"]) for case in cases(count)]
        task = inspect_ai.Task(dataset=samples, scorer=match("exact"))
        [log] = inspect_ai.eval(
            task, model="openai-api/local/adder", max_connections=CONNECTIONS, display="none"
        )
        return log.results.scores[0].metrics["accuracy"].value

    return accuracy


def counts(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{url}/counts") as response:
        return json.load(response)


def measure_here(tool, url):
    accuracy = {"fxtr": with_fxtr, "inspect": with_inspect}[tool](url)
    accuracy(1)
    counts(url)
    start, cpu_start = time.perf_counter(), time.process_time()
    if accuracy(QUESTIONS) != 1:
        sys.exit(f"{tool} did not get every answer.")
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    print(json.dumps({"seconds": seconds, "cpu": cpu, "server": counts(url)}))


def measure(python, tool, url):
    with tempfile.TemporaryDirectory() as directory:
        command = [*python, HERE / "models.py", "--measure", tool, url]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        process = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1]) | {"process": process}


@contextmanager
def serving(limit):
    command = [sys.executable, "-m", "benchmarks.model_server", limit]
    with subprocess.Popen(command, cwd=HERE.parent, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def throttled():
    sys.path.append(str(HERE.parent))
    from benchmarks.model_server import LIMITS

    print("Limits that fxtr is not given (targets: 90% of the rate used, under 5% refused):")
    for limit in LIMITS:
        with serving(limit) as url:
            seen = measure([sys.executable], "fxtr", url)["server"]
        refused = seen["refused"] / (seen["refused"] + seen["accepted"])
        rate = seen["accepted"] / seen["seconds"]
        line = f"  {limit:28} {rate:5.0f} a second, {refused:5.1%} refused"
        if seen["least_seconds"]:
            line += f", {seen['least_seconds'] / seen['seconds']:.1%} used"
        print(line, flush=True)


def unthrottled(inspect_python):
    subprocess.run([*inspect_python, "-c", "import inspect_ai"], check=True)
    with serving("none") as url:
        ours = measure([sys.executable], "fxtr", url)
        theirs = measure(inspect_python, "inspect", url)
    print(f"Unlimited, with {CONNECTIONS} connections:")
    for name, run in (("fxtr", ours), ("Inspect AI", theirs)):
        print(
            f"  {name:10} {QUESTIONS / run['seconds']:5.0f} samples a second,"
            f" {1000 * run['cpu'] / QUESTIONS:.2f} ms of CPU each,"
            f" {run['process']:.1f} s for the whole process"
        )
    print(f"  ratio of samples a second  {theirs['seconds'] / ours['seconds']:.1f} (target 8)")
    print(f"  ratio for whole processes  {theirs['process'] / ours['process']:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--inspect", metavar="PYTHON", type=lambda path: [Path(path).absolute()])
    parser.add_argument("--limits-only", action="store_true")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure_here(*arguments.measure)
    else:
        throttled()
        if not arguments.limits_only:
            unthrottled(arguments.inspect or UV_INSPECT)
