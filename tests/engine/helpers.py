"""Small arrays, and scripts that run as a user's would."""

import os
import subprocess
import sys
import textwrap
import time
from collections import Counter

import pytest

import fxtr
from fxtr import Array


def numbers(values, dim="i"):
    return Array.from_items([((n,), n) for n in values], (f"[{dim}: int]", int))


def by_key(array):
    return {key[0] if len(key) == 1 else key: value for key, value in array.items()}


def mapping(step, **options):
    """A workflow that maps a step of one argument, `n`, over the dimension `i`."""

    @fxtr.workflow(name="mapping")
    async def flow(context, n):
        return context.run_step("node", step, {"n": n}, map_over=["i"], **options)

    return flow


def stopped(*arguments, **options):
    with pytest.raises(fxtr.JobNotFinishedError) as caught:
        fxtr.run(*arguments, **options)
    return caught.value.job


def with_client(action):
    from fxtr.project.running import block_on, open_local_client

    async def main():
        async with open_local_client() as client:
            return await action(client)

    return block_on(main())


def resume(job, **options):
    async def action(client):
        handle = await client.resume(job.job_id, **options)
        await handle.wait()
        return handle.job

    return with_client(action)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


PRELUDE = """\
import asyncio, os, sys, time
import fxtr
from fxtr import Array

def note(text):
    with open("calls.log", "a") as log:
        log.write(f"{text}\\n")

def numbers(count):
    return Array.from_items([((n,), n) for n in range(count)], ("[i: int]", int))
"""


class Script:
    """A launcher on disk. Its steps `note` their calls in a file."""

    def __init__(self, directory, text):
        self.directory = directory
        self.path = directory / "launch.py"
        self.path.write_text(PRELUDE + textwrap.dedent(text))

    def edit(self, old, new):
        text = self.path.read_text()
        assert old in text
        self.path.write_text(text.replace(old, new))

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [sys.executable, self.path, *arguments],
            cwd=self.directory,
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def run(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate()
        assert process.returncode == status, err
        return out, err

    def calls(self):
        log = self.directory / "calls.log"
        return Counter(log.read_text().splitlines() if log.exists() else [])
