"""Watching calls that may run in any process."""

import asyncio
import time
from collections import Counter
from contextlib import contextmanager
from itertools import accumulate

import fxtr
from tests.engine.helpers import mapping, numbers, stopped


class Notes:
    """Lines in a file, which steps add wherever they run."""

    def __init__(self, path):
        self._path = path

    def add(self, text):
        with self._path.open("a") as file:
            file.write(f"{text}\n")

    def lines(self):
        return self._path.read_text().splitlines() if self._path.exists() else []

    def counts(self):
        return Counter(self.lines())

    @contextmanager
    def running(self):
        self.add("+1")
        try:
            yield
        finally:
            self.add("-1")

    def most_running(self):
        return max(accumulate(int(line) for line in self.lines() if line in ("+1", "-1")))


def step_of(kind, body, **options):
    """A step from an int to an int. `body` is a generator that yields seconds to sleep."""
    if kind == "def":

        def call(n: int) -> int:
            steps = body(n)
            try:
                while True:
                    time.sleep(next(steps))
            except StopIteration as end:
                return end.value
    else:

        async def call(context, n: int) -> int:
            steps = body(n)
            try:
                while True:
                    await asyncio.sleep(next(steps))
            except StopIteration as end:
                return end.value

    return fxtr.step(call, name="call", version=1, **options)


def step_around(kind, function, name="call", **options):
    """A step from an int to an int that runs a coroutine function of its context and `n`."""

    def in_thread(context, n):
        return asyncio.run(function(context, n))

    types = {"inputs": {"n": int}, "output": int}
    body = in_thread if kind == "def" else function
    return fxtr.step(body, name=name, version=1, **types, **options)


def run(step, count, **options):
    return fxtr.run(mapping(step), {"n": numbers(range(count))}, root="r", **options)


def run_to_stop(step, count, **options):
    return stopped(mapping(step), {"n": numbers(range(count))}, root="r", **options)


def failures(job):
    """Each failed key with its error's type."""
    return {key[0]: group.failure.type_name for group in job.failures() for key in group.keys}
