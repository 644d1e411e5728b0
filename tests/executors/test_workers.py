"""Workers that crash or hang, and launchers that are stopped."""

import asyncio
import os
import re
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

import fxtr
from fxtr.runner.executors import cargo
from tests.engine.helpers import by_key, mapping, numbers, wait_until
from tests.executors.helpers import failures, run, run_to_stop, step_of


def test_a_crash_fails_only_the_call_to_blame(remote, kind):
    def body(n):
        yield 0.01 if kind == "async def" else 0
        if n == 120:
            os._exit(7)
        return n

    job = run_to_stop(step_of(kind, body), 200, executor=remote)
    assert failures(job) == {120: "WorkerCrashError"} and len(job.array("node")) == 199


def test_a_process_that_crashes_repeats_no_call_and_keeps_its_logs(notes):
    @fxtr.step(executor="process", retries=1)
    def crash(context, n: int) -> int:
        notes.add(n)
        if n == 700:
            context.log("about to crash")
            os.kill(os.getpid(), signal.SIGKILL)
        return n

    job = run_to_stop(crash, 1000)
    assert notes.counts() == {str(n): 1 + (n == 700) for n in range(1000)}
    call = job.call("node", (700,))
    assert call.notes.logs == ["about to crash"] and "SIGKILL" in call.failure.message


class SlowToLoad:
    def __reduce__(self):
        return time.sleep, (1,)


def test_a_replacement_that_loads_slowly_costs_no_call():
    slow = SlowToLoad()

    @fxtr.step(executor="process", version=1)
    def crash(n: int) -> int:
        time.sleep(0.003)
        return os._exit(1) if n == 100 else slow or n

    assert failures(run_to_stop(crash, 1500)) == {100: "WorkerCrashError"}


def test_a_crash_in_a_batch_is_traced_to_its_row(remote):
    @fxtr.step(batch_size=4)
    def crash(n: list[int]) -> list[int]:
        return os._exit(1) if 6 in n else n

    assert failures(run_to_stop(crash, 8, executor=remote)) == {6: "WorkerCrashError"}


def test_a_call_that_holds_the_interpreter_lock_still_times_out(remote, kind):
    def body(n):
        yield 0
        if n == 90:
            re.match("(a*)*b", "a" * 64)
        return n

    job = run_to_stop(step_of(kind, body, timeout=0.5), 100, executor=remote)
    assert failures(job) == {90: "TimeoutError"} and len(job.array("node")) == 99


def test_a_timeout_spares_the_async_calls_on_its_worker(notes):
    @fxtr.step
    async def patient(context, n: int) -> int:
        notes.add(n)
        await asyncio.sleep(2)
        return n

    @fxtr.step(timeout=0.3)
    def endless(n: int) -> int:
        time.sleep(100)

    @fxtr.workflow
    async def flow(context, n):
        context.run_step("endless", endless, {"n": n.sel({"i": 0})}, on_error="null")
        return context.run_step("patient", patient, {"n": n}, map_over=["i"])

    fxtr.run(flow, {"n": numbers(range(20))}, root="r", executor="process")
    assert notes.counts() == {str(n): 1 for n in range(20)}


def test_async_steps_that_compute_are_spread_over_the_workers(remote, notes):
    @fxtr.step(timeout=60)
    async def meet(context, n: int) -> int:
        notes.add(n)
        while len(notes.lines()) < 2:
            time.sleep(0.01)
        return os.getpid()

    assert len(set(run(meet, 2, executor=remote).result.values())) == 2


def test_a_broadcast_input_travels_once_to_each_worker(remote, monkeypatch):
    shared, add = [], cargo.Cargo.add
    monkeypatch.setattr(cargo.Cargo, "add", lambda *given: (shared.append(given), add(*given)))

    @fxtr.step
    def identity_of(text: str, n: int) -> str:
        return f"{os.getpid()} {id(text)}"

    @fxtr.workflow
    async def flow(context, text, n):
        return context.run_step("node", identity_of, {"text": text, "n": n}, map_over=["i"])

    inputs = {"text": "x" * 1_000_000, "n": numbers(range(200))}
    copies = set(fxtr.run(flow, inputs, root="r", executor=remote).result.values())
    assert len(shared) == 1 and len(copies) == len({copy.split()[0] for copy in copies})


def test_workers_forget_large_inputs_without_losing_any(remote, monkeypatch):
    monkeypatch.setattr(cargo, "_KEPT_BYTES", 10_000)

    @fxtr.step
    async def length(context, n: str) -> int:
        await asyncio.sleep(0.001)
        return len(n)

    texts = fxtr.Array.from_items([((n,), "x" * (2000 + n)) for n in range(200)], ("[i: int]", str))
    result = fxtr.run(mapping(length), {"n": texts}, root="r", executor=remote).result
    assert by_key(result) == {n: 2000 + n for n in range(200)}


def test_no_process_outlives_its_job():
    @fxtr.step(executor="process")
    def pid(n: int) -> int:
        return os.getpid()

    assert not any(map(psutil.pid_exists, set(run(pid, 20).result.values())))


def test_a_worker_that_crashes_takes_its_steps_processes_with_it(notes):
    @fxtr.step(executor="process")
    def crash(n: int) -> int:
        notes.add(subprocess.Popen(["sleep", "30"]).pid)
        os._exit(1)

    run_to_stop(crash, 1)
    wait_until(lambda: not is_running(int(*notes.lines())), 10)


def test_a_call_is_not_blamed_for_time_that_the_launcher_was_blocked():
    @fxtr.step(executor="process", timeout=0.5, max_concurrency=1)
    def quick(n: int) -> int:
        time.sleep(0.06)
        return n

    @fxtr.step(max_concurrency=1)
    async def blocking(n: int) -> int:
        time.sleep(0.7)
        return n

    @fxtr.workflow
    async def flow(context, n):
        n = context.run_step("quick", quick, {"n": n}, map_over=["i"])
        return context.run_step("blocking", blocking, {"n": n}, map_over=["i"])

    assert len(fxtr.run(flow, {"n": numbers(range(3))}, root="r", max_concurrency=2).result) == 3


SLOW = """
    import ctypes

    @fxtr.step(executor="process")
    def slow(n: int) -> int:
        note(f"{n} {os.getpid()}")
        ctypes.PyDLL(None).usleep(int(os.environ["MICROSECONDS"]))  # holds the interpreter lock
        return n

    @fxtr.workflow
    async def flow(context, n):
        return context.run_step("slow", slow, {"n": n}, map_over=["i"])

    print(sum(fxtr.run(flow, {"n": numbers(60)}, root="r").result.values()))
"""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_workers_die_with_a_killed_launcher(script, monkeypatch):
    monkeypatch.setenv("MICROSECONDS", "200000000")
    launch = script(SLOW)
    with launch.start() as launcher:
        wait_until(launch.calls)
        launcher.kill()
        wait_until(lambda: not any(is_running(int(line.split()[1])) for line in launch.calls()), 10)


def test_an_interrupt_while_workers_start_is_quiet(script, monkeypatch):
    monkeypatch.setenv("MICROSECONDS", "300000")
    launcher = script(SLOW).start(process_group=0)
    children = psutil.Process(launcher.pid).children

    def has_a_worker():
        with suppress(psutil.Error):
            return any("fxtr-worker" in child.cmdline() for child in children())

    wait_until(has_a_worker)
    time.sleep(0.05)
    os.killpg(launcher.pid, signal.SIGINT)
    assert "Traceback" not in launcher.communicate()[1] and launcher.returncode == 130


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_lets_running_calls_finish(script, monkeypatch, number):
    monkeypatch.setenv("MICROSECONDS", "300000")
    launch = script(SLOW)
    launcher = launch.start(process_group=0)
    wait_until(lambda: len(launch.calls()) >= 3)
    os.killpg(launcher.pid, number)
    _, errors = launcher.communicate()
    assert launcher.returncode == 128 + number and "Traceback" not in errors
    assert fxtr.job().node("slow").progress.done == len(launch.calls()) < 60
    monkeypatch.setenv("MICROSECONDS", "0")
    assert launch.run()[0] == "1770\n" and launch.calls().total() == 60
