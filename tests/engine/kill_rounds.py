"""Kill a job at random moments, resumes included, and check what it ends with.

    python -m tests.engine.kill_rounds 200

prints how long before a kill the oldest call ended that had to be made again.
"""

import asyncio
import contextlib
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import fxtr
from fxtr.entity_defns.codec import decode_data
from fxtr.project.running import open_local_client
from tests.engine.helpers import Script

KEYS = 300
JOB = f"""
    import random
    from dataclasses import dataclass
    from typing import Annotated
    from fxtr.project.running import open_local_client, wait_for_job

    @dataclass(frozen=True)
    class Draw(fxtr.DataclassEntity, fxtr_type="kill.Draw"):
        n: int
        token: int

    @fxtr.step
    async def draw(context, n: int) -> Draw:
        await asyncio.sleep(random.random() / 100)
        context.record_usage("model", input_tokens=1, cost=0)
        note(f"{{context.cache_address}} {{time.time()}}")
        return Draw(n, random.getrandbits(40))

    @fxtr.step
    def read(context, draw: Draw) -> int:
        note(f"{{context.cache_address}} {{time.time()}}")
        return draw.n + draw.token

    @fxtr.step
    async def total(context, parts: Annotated[Array[int], "[i: int]"]) -> int:
        note(f"{{context.cache_address}} {{time.time()}}")
        return sum(parts.values())

    @fxtr.workflow
    async def each(context, draw: fxtr.ScalarHandle[fxtr.BoundID[Draw]]) -> fxtr.ScalarHandle[int]:
        return context.run_step("read", read, {{"draw": draw}})

    @fxtr.workflow
    async def flow(context, n):
        draws = context.run_step("draw", draw, {{"n": n}}, map_over=["i"])
        parts = context.run_child_workflow("each", each, {{"draw": draws}}, map_over=["i"])
        return context.run_step("total", total, {{"parts": parts}})

    async def main():
        print(flush=True)
        async with open_local_client(__file__, max_concurrency=4) as client:
            jobs = await client.list_jobs()
            if sys.argv[1] == "resume" and jobs and jobs[0].state == "stopped":
                handle = await client.resume(jobs[0].job_id)
            else:
                handle = await client.submit(flow, {{"n": numbers({KEYS})}})
            await wait_for_job(client, handle)

    asyncio.run(main())
"""


class Round(NamedTuple):
    kills: int
    repeated: int
    oldest_repeated: float  # seconds between a repeated call's end and the kill after it


def play_round(directory, seed):
    rng, launcher, kills = random.Random(seed), Script(directory, JOB), []
    saved_at_kills = []
    for _ in range(rng.randint(2, 4)):
        process = launcher.start(rng.choice(["resume", "resume", "launch"]))
        process.stdout.readline()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(rng.uniform(0, 0.3))
        if process.poll() is None:
            kills.append(time.time())
            process.kill()
        process.communicate()
        saved_at_kills.append((time.time(), _saved_addresses(directory)))
    launcher.run("resume")

    job = fxtr.job(anchor=directory)
    draws = [decode_data(job.store.objects.get(ref.raw)) for ref in job.array("draw").values()]
    assert [draw["n"] for draw in draws] == list(range(KEYS))
    assert job.result.item() == sum(draw["n"] + draw["token"] for draw in draws)

    endings = [(address, float(at)) for address, at in map(str.split, launcher.calls())]
    for moment, saved in saved_at_kills:
        assert not [address for address, at in endings if at > moment and address in saved]
    assert len(_saved_addresses(directory)) == 2 * KEYS + 1
    jobs = [fxtr.job(row.id, anchor=directory) for row in job.store.jobs.find()]
    assert sum(usage.requests for each in jobs for usage in each.usage.values()) == KEYS
    if job.store.database.description.endswith(".sqlite"):
        assert job.store.database.execute("PRAGMA integrity_check") == [("ok",)]

    last = dict(endings)
    lost = [at for address, at in endings if at != last[address]]
    ages = [min((kill for kill in kills if kill > at - 0.05), default=at) - at for at in lost]
    return Round(len(kills), len(lost), max(ages, default=0.0))


def _saved_addresses(directory):
    async def look():
        async with open_local_client(directory) as client:
            return await client.list_cache_entries(state="completed")

    addresses = Counter(entry.cache_address for entry in asyncio.run(look()))
    assert set(addresses.values()) <= {1}
    return addresses


if __name__ == "__main__":
    rounds = []
    for seed in range(int(sys.argv[1])):
        with tempfile.TemporaryDirectory() as scratch:
            rounds.append(play_round(Path(scratch), seed))
    print(
        f"{len(rounds)} rounds passed, with {sum(each.kills for each in rounds)} kills."
        f" {sum(each.repeated for each in rounds)} calls were made again; the oldest had ended"
        f" {max(each.oldest_repeated for each in rounds) * 1000:.0f} ms before its kill."
    )
