"""What holds for a call whichever executor makes it."""

import asyncio
import builtins
import contextvars
import os
import time
from dataclasses import dataclass
from typing import Annotated

import pytest

import fxtr
from fxtr import Array, BoundID, DataclassEntity
from fxtr.experiment.steps import FatalStepError, current_context
from tests.engine.helpers import by_key, mapping, numbers, resume, stopped
from tests.executors.helpers import failures, run, run_to_stop, step_of


@dataclass(frozen=True)
class Note(DataclassEntity, fxtr_type="executors.Note.v1"):
    text: str
    about: "BoundID[Note] | None" = None


def test_results_and_addresses_are_shared_with_the_launchers_own(executor, kind, notes):
    def body(n):
        notes.add(current_context().cache_address)
        yield 0
        return n * n

    square = step_of(kind, body)
    assert by_key(run(square, 300, executor=executor).result) == {n: n * n for n in range(300)}
    again = run(square, 301)
    assert again.node("node").progress.cached == 300
    assert notes.counts() == {str(again.call("node", (n,)).address): 1 for n in range(301)}


def test_a_steps_own_executor_wins(remote):
    @fxtr.step(executor="thread")
    def here(n: int) -> int:
        return os.getpid()

    @fxtr.step
    def there(n: int) -> bool:
        return n != os.getpid()

    @fxtr.workflow
    async def flow(context, n):
        pids = context.run_step("here", here, {"n": n}, map_over=["i"])
        return context.run_step("there", there, {"n": pids}, map_over=["i"])

    job = fxtr.run(flow, {"n": numbers(range(5))}, root="r", executor=remote)
    assert set(job.array("here").values()) == {os.getpid()}
    assert set(job.result.values()) == {True}


def test_entities_logs_and_usage_come_back(executor):
    preface = fxtr.ref(Note("named in the launcher"))

    @fxtr.step
    async def write(context, n: int) -> Note:
        context.log(f"writing {n}")
        context.record_usage("m", input_tokens=n, cost=0.5)
        context.attach(Note(f"draft {n}", fxtr.ref(Note(f"named in call {n}"))))
        stored = await context.store(Note((await context.load(preface)).text))
        assert (await context.load(stored)).text == "named in the launcher"
        return Note(f"note {n}", stored)

    @fxtr.step
    async def read(context, note: Note) -> str:
        return f"{note.text}, {(await context.load(note.about)).text}"

    @fxtr.workflow
    async def flow(context, n):
        written = context.run_step("write", write, {"n": n}, map_over=["i"])
        return context.run_step("read", read, {"note": written}, map_over=["i"])

    job = fxtr.run(flow, {"n": numbers(range(4))}, root="r", executor=executor)
    assert job.result[(3,)] == "note 3, named in the launcher"
    assert (job.usage["m"].requests, job.usage["m"].input_tokens, job.usage["m"].cost) == (4, 6, 2)
    kept = job.call("write", (2,)).notes
    assert kept.logs == ["writing 2"]
    draft = job.load(fxtr.EntityID(*kept.attachments), Note)
    assert (draft.text, job.load(draft.about).text) == ("draft 2", "named in call 2")


def test_large_values_go_both_ways(executor):
    @fxtr.step
    def shift(
        table: Annotated[Array[int], "[row: int]"], text: str, n: int
    ) -> Annotated[Array[int], "[row: int]"]:
        return Array.from_items([(k, v + n + len(text)) for k, v in table.items()], table.type)

    @fxtr.workflow
    async def flow(context, table, text, n):
        inputs = {"table": table, "text": text, "n": n}
        return context.run_step("shift", shift, inputs, map_over=["i"])

    inputs = {"table": numbers(range(3000), "row"), "text": "x" * 2_000_000, "n": numbers(range(6))}
    result = fxtr.run(flow, inputs, root="r", executor=executor).result
    assert by_key(result) == {(n, r): r + n + 2_000_000 for n in range(6) for r in range(3000)}


def test_retries_end_at_the_first_success_and_count_all_usage(executor, kind, notes):
    def body(n):
        notes.add(n)
        current_context().record_usage("m", cost=1)
        yield 0
        if notes.counts()[str(n)] <= n:
            raise ValueError(f"not yet {n}")
        return n

    job = run_to_stop(step_of(kind, body, retries=1), 3, executor=executor)
    assert notes.counts() == {"0": 1, "1": 2, "2": 2}
    assert failures(job) == {2: "ValueError"} and job.usage["m"].cost == 5
    assert 'raise ValueError(f"not yet {n}")' in job.failures()[0].failure.traceback


def test_whatever_a_step_raises_fails_only_its_call(executor, kind):
    raised = {1: "CancelledError", 3: "SystemExit", 5: "KeyboardInterrupt", 7: "GeneratorExit"}

    def body(n):
        yield 0
        if n in raised:
            raise getattr(builtins, raised[n], asyncio.CancelledError)
        return n

    job = run_to_stop(step_of(kind, body), 40, executor=executor)
    assert failures(job) == raised and len(job.array("node")) == 36


def test_a_timeout_fails_only_the_slow_call(executor, kind):
    def body(n):
        yield 30 if n == 150 else 0
        return n

    job = run_to_stop(step_of(kind, body, timeout=1), 300, executor=executor)
    assert failures(job) == {150: "TimeoutError"} and len(job.array("node")) == 299


def test_a_call_that_timed_out_is_retried(executor, kind, notes):
    def body(n):
        notes.add(n)
        yield 30 if notes.counts()["0"] == 1 else 0
        return n

    assert len(run(step_of(kind, body, timeout=0.5, retries=1), 1, executor=executor).result) == 1
    assert notes.counts() == {"0": 2}


@pytest.mark.parametrize("limited", ["step", "job"])
def test_max_concurrency_counts_the_calls_that_are_executing(executor, kind, limited, notes):
    limit = 1 if kind == "def" and executor != "thread" else 3

    def body(n):
        with notes.running():
            yield 0.06 if n < 12 else 0
        return n

    limits = {limited: {"max_concurrency": limit}}
    step = step_of(kind, body, **limits.get("step", {}))
    assert len(run(step, 600, executor=executor, **limits.get("job", {})).result) == 600
    assert notes.most_running() == limit


def test_one_job_limit_covers_every_executor(remote, notes):
    def body(n):
        with notes.running():
            yield 0.01
        return n

    here, there = step_of("async def", body), step_of("async def", body, executor=remote)

    @fxtr.workflow
    async def flow(context, n):
        first = context.run_step("there", there, {"n": n}, map_over=["i"])
        return context.run_step("here", here, {"n": first}, map_over=["i"])

    fxtr.run(flow, {"n": numbers(range(40))}, root="r", max_concurrency=2)
    assert notes.most_running() == 2


def test_async_calls_overlap_by_default(executor, notes):
    def body(n):
        notes.add(n)
        while len(notes.lines()) < 30:
            yield 0.02
        return n

    assert len(run(step_of("async def", body, timeout=60), 30, executor=executor).result) == 30


@pytest.mark.parametrize("batched", [False, True])
def test_waiting_frees_the_slot_and_stops_the_clock(executor, batched, notes):
    async def meet(context, n):
        notes.add("arrived")
        async with context.waiting("the others"):
            while notes.counts()["arrived"] < 4:
                await asyncio.sleep(0.02)
            await asyncio.sleep(1.2)
        with notes.running():
            await asyncio.sleep(0.02)
        return n

    options = {"inputs": {"n": int}, "output": int, "batch_size": 2 if batched else None}
    step = fxtr.step(meet, timeout=1, **options)
    job = run(step, 8 if batched else 4, executor=executor, max_concurrency=1)
    assert notes.most_running() == 1 and job.call("node", (0,)).seconds < 1


def test_the_budget_holds_for_the_whole_job(executor, kind, notes):
    def body(n):
        context = current_context()
        context.check_budget("m", priced=True)
        notes.add(n)
        context.record_usage("m", cost=1)
        yield 0
        return n

    step = step_of(kind, body, max_concurrency=2)
    job = run_to_stop(step, 200, executor=executor, max_cost=50)
    assert "budget" in job.reason and 50 <= len(notes.lines()) <= 51 and not failures(job)
    assert job.usage["m"].cost == len(notes.lines())
    assert len(resume(job, max_cost=500).result) == 200 and set(notes.counts().values()) == {1}


def test_a_fatal_error_stops_the_job(executor, kind, notes):
    def body(n):
        notes.add(n)
        yield 0
        raise FatalStepError("The key was refused.")

    job = run_to_stop(step_of(kind, body, retries=3), 500, executor=executor, max_concurrency=2)
    assert "The key was refused." in job.reason and len(notes.lines()) <= 2


def test_a_fatal_error_stops_the_job_from_within_a_task_group(executor):
    async def refused():
        raise FatalStepError("The key was refused.")

    @fxtr.step
    async def ask(n: int) -> int:
        async with asyncio.TaskGroup() as group:
            group.create_task(refused())
        return n

    flow = mapping(ask, on_error="null")
    job = stopped(flow, {"n": numbers([0])}, root="r", executor=executor)
    assert "The key was refused." in job.reason


def test_a_call_does_not_see_the_context_variables_of_another(executor, kind):
    def body(n):
        yield from ()
        others = [each for each in contextvars.copy_context() if each.name == "left behind"]
        contextvars.ContextVar("left behind").set(n)
        return len(others)

    assert set(run(step_of(kind, body), 300, executor=executor).result.values()) == {0}


def test_a_node_whose_first_calls_all_fail_stops_early(executor, notes):
    @fxtr.step
    def broken(n: int) -> int:
        notes.add(n)
        return n // 0

    run_to_stop(broken, 20_000, executor=executor)
    assert 20 <= len(notes.lines()) < 500


def test_failed_calls_can_be_null(executor):
    @fxtr.step
    def invert(n: int) -> float:
        return 1 / n

    flow = mapping(invert, on_error="null")
    job = fxtr.run(flow, {"n": numbers(range(3))}, root="r", executor=executor)
    assert list(job.result.values()) == [None, 1, 0.5]


TICKETS = []


async def take_ticket(n):
    if n == 3:
        raise LookupError("none left")
    TICKETS.append(n)
    return os.getpid()


def test_a_function_can_run_in_the_launcher(executor):
    @fxtr.step
    async def ask(context, n: int) -> int:
        return await context.in_launcher(take_ticket, n)

    TICKETS.clear()
    job = run_to_stop(ask, 5, executor=executor)
    assert sorted(TICKETS) == [0, 1, 2, 4] and failures(job) == {3: "LookupError"}
    assert set(job.array("node").values()) == {os.getpid()}


class SoldOutError(Exception):
    def __init__(self, show, day):
        super().__init__(f"{show} is sold out on {day}")


def sell_out():
    raise SoldOutError("Faust", "Friday")


def test_an_error_in_the_launcher_that_cannot_be_unpickled_keeps_its_message(remote):
    @fxtr.step
    async def ask(context, n: int) -> int:
        return await context.in_launcher(sell_out)

    assert "Faust is sold out" in run_to_stop(ask, 1, executor=remote).failures()[0].failure.message


def test_a_slow_call_does_not_hold_up_the_quick_ones_sent_with_it(executor, notes):
    @fxtr.step(timeout=60)
    def wait_for_the_rest(n: int) -> int:
        while n == 500 and len(notes.lines()) < 999:
            time.sleep(0.02)
        notes.add(n)
        return n

    run(wait_for_the_rest, 1000, executor=executor)
    assert notes.lines()[-1] == "500" and len(notes.lines()) == 1000
