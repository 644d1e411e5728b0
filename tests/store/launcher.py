"""A launcher in a process of its own, which notes each call as it starts.

    python launcher.py PROJECT CALLS_FILE COUNT HOST

Calls from the tenth on wait for as long as PROJECT has a file named "hold".
"""

import asyncio
import json
import os
import socket
import sys
from pathlib import Path

import fxtr

PROJECT, CALLS_FILE, COUNT, HOST = sys.argv[1:]
socket.gethostname = lambda: HOST


@fxtr.step(version="1")
async def draw(number: int) -> str:
    with Path(CALLS_FILE).open("a") as calls:
        calls.write(f"{number}\n")
    await asyncio.sleep(0.02)
    while number >= 10 and Path(PROJECT, "hold").exists():
        await asyncio.sleep(0.02)
    return f"{HOST} {os.urandom(4).hex()}"


@fxtr.workflow
async def draws(context, numbers):
    return context.run_step("draw", draw, {"number": numbers}, map_over=["n"])


numbers = fxtr.Array.from_items([((n,), n) for n in range(int(COUNT))], ("[n: int]", int))
job = fxtr.run(draws, {"numbers": numbers}, anchor=PROJECT, max_concurrency=4)
print(json.dumps(list(job.result.values())))
