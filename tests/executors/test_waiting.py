"""Calls that wait: who gets their slots, how many may wait, and what a halt does to them."""

import asyncio
import random
import threading
import uuid

import pytest

import fxtr
from fxtr.runner import queues
from fxtr.runner.executors.in_process import MAX_PARKED_THREADS
from tests.engine.helpers import by_key, numbers, resume, wait_until
from tests.executors.helpers import failures, run, run_to_stop, step_around


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.05)


def test_a_thread_that_waits_frees_its_slot(notes):
    async def meet(context, n):
        notes.add("arrived")
        async with context.waiting("the others"):
            await until(lambda: notes.counts()["arrived"] == 4)
        with notes.running():
            await asyncio.sleep(0.02)
        return n

    assert len(run(step_around("def", meet), 4, max_concurrency=1).result) == 4
    assert notes.most_running() == 1


@pytest.mark.parametrize("limits", [{}, {"max_concurrency": 2}])
def test_calls_that_block_on_a_waiting_calls_lock_cannot_keep_it_from_a_slot(kind, limits):
    lock = threading.Lock()

    async def call(context, n):
        async with asyncio.timeout(10):
            while not lock.acquire(blocking=False):
                await asyncio.sleep(0.005)
        try:
            async with context.waiting("a moment"):
                await asyncio.sleep(0.01)
        finally:
            lock.release()
        return n

    assert len(run(step_around(kind, call, **limits), 40).result) == 40


def test_a_new_step_does_not_queue_for_loading_behind_a_def_call_that_waits(notes, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")

    def waiting_for(line):
        async def wait(context, n):
            async with context.waiting("the next"):
                await asyncio.sleep(0.05)
                notes.add("waiting")
                await (until(lambda: line in notes.lines()) if line else asyncio.sleep(1))
            return n

        return wait

    @fxtr.step(executor="thread", version=1)
    async def gate(context, n: int, count: int) -> int:
        async with context.waiting("the others"):
            await until(lambda: len(notes.lines()) >= count)
        return n

    async def last(context, n):
        notes.add("last")
        return n

    @fxtr.workflow
    async def flow(context, n, two, three):
        first = step_around("async def", waiting_for("last"), "first")
        context.run_step("first", first, {"n": n}, map_over=["i"])
        n = context.run_step("gate", gate, {"n": two, "count": two})
        context.run_step("second", step_around("def", waiting_for(None), "second"), {"n": n})
        n = context.run_step("next gate", gate, {"n": n, "count": three})
        return context.run_step("last", step_around("async def", last, "last"), {"n": n})

    inputs = {"n": numbers(range(2)), "two": 2, "three": 3}
    assert fxtr.run(flow, inputs, root="r", executor="process", max_concurrency=1).result.item()


def test_a_def_steps_clock_stops_while_it_waits(executor):
    async def wait(context, n):
        async with context.waiting("a while"):
            await asyncio.sleep(1.2)
        return n

    assert run(step_around("def", wait, timeout=1), 1, executor=executor).result[(0,)] == 0


def test_a_thread_that_a_halt_left_waiting_goes_no_further():
    is_waiting, is_over, ended = threading.Event(), threading.Event(), []

    async def wait(context, n):
        if n == 1:
            await until(is_waiting.is_set)
            context.record_usage("m", cost=1)
            return n
        try:
            async with context.waiting("the end of the job"):
                is_waiting.set()
                await until(is_over.is_set)
            ended.append("paid")
        finally:
            ended.append("over")

    assert not failures(run_to_stop(step_around("def", wait), 2, max_cost=1))
    is_over.set()
    wait_until(lambda: ended)
    assert ended == ["over"]


@pytest.mark.parametrize("others", ["another node", "later keys"])
def test_few_calls_wait_at_once_and_others_still_flow(kind, others, monkeypatch):
    monkeypatch.setattr(queues, "MAX_PARKED", 1000 if kind == "async def" else queues.MAX_PARKED)
    limit = 1000 if kind == "async def" else MAX_PARKED_THREADS
    count, waiting, seen, passed = 2 * limit, set(), [], []

    async def call(context, n):
        if n >= count:
            passed.append(n)
            return n
        waiting.add(n)
        seen.append(len(waiting))
        async with context.waiting("the others"):
            await until(lambda: len(passed) >= count * 0.8)
        waiting.remove(n)
        return n

    step = step_around(kind, call)

    @fxtr.step(max_concurrency=4, version=1)
    async def once_full(n: int) -> int:
        await until(lambda: len(seen) >= limit)
        return n + count

    @fxtr.workflow
    async def flow(context, n):
        if others == "another node":
            context.run_step("waits", step, {"n": n}, map_over=["i"])
            n = context.run_step("late", once_full, {"n": n}, map_over=["i"])
        return context.run_step("node", step, {"n": n}, map_over=["i"])

    keys = range(count if others == "another node" else 2 * count)
    fxtr.run(flow, {"n": numbers(keys)}, root="r")
    assert len(seen) == len(passed) == count and max(seen) <= limit + 32


@pytest.mark.parametrize("gathering", ["gather", "return_exceptions", "TaskGroup"])
def test_a_call_that_the_budget_stops_is_put_off_however_it_gathers(executor, gathering):
    async def request(context):
        context.check_budget("m", priced=True)
        context.record_usage("m", cost=1)
        return 1

    @fxtr.step(version=1)
    async def count_replies(context, n: int) -> int:
        if gathering == "TaskGroup":
            async with asyncio.TaskGroup() as group:
                return len([group.create_task(request(context)) for _ in range(3)])
        requests = [request(context) for _ in range(3)]
        replies = await asyncio.gather(*requests, return_exceptions=gathering != "gather")
        return replies.count(1)

    job = run_to_stop(count_replies, 1, executor=executor, max_cost=2)
    assert not failures(job) and resume(job, max_cost=10).result[(0,)] == 3


@pytest.mark.parametrize("seed", range(8))
def test_limits_hold_and_each_call_is_made_once_in_any_mix_of_steps(seed):
    chance, lock = random.Random(seed), threading.Lock()
    slots, made, running, excess = chance.choice([1, 3, 16]), [], [], []

    def stage(name):
        limit, size = chance.choice([None, 1, 2]), chance.choice([None, None, 4])

        async def work():
            with lock:
                running.append(name)
                excess.append(max(len(running) - slots, running.count(name) - (limit or slots)))
            await asyncio.sleep(0.001)
            with lock:
                running.remove(name)

        async def call(context, n):
            rows = n if size else [n]
            await work()
            for _ in range(rows[0] % 3):
                async with context.waiting("a moment"):
                    await asyncio.sleep(0.002)
                await work()
            made.extend((name, row) for row in rows)
            return n

        kind = chance.choice(["def", "async def"])
        return step_around(kind, call, name=name, max_concurrency=limit, batch_size=size)

    first, second, third = map(stage, "abc")

    @fxtr.workflow
    async def child(context, n: fxtr.ScalarHandle[int]) -> fxtr.ScalarHandle[int]:
        return context.run_step("b", second, {"n": n})

    @fxtr.workflow
    async def flow(context, n):
        context.run_step("c", third, {"n": n}, map_over=["i"])
        n = context.run_step("a", first, {"n": n}, map_over=["i"])
        return context.run_child_workflow("each", child, {"n": n}, map_over=["i"])

    job = fxtr.run(flow, {"n": numbers(range(60))}, root=uuid.uuid4().hex, max_concurrency=slots)
    assert by_key(job.result) == {n: n for n in range(60)} and max(excess) <= 0
    assert sorted(made) == [(name, n) for name in "abc" for n in range(60)]
