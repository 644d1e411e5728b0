"""An OpenAI-compatible server on loopback with a fixed latency and, if asked, a rate limit.

    python -m benchmarks.model_server [LIMIT]

prints its address. It adds the numbers in the prompt, and GET /counts says what it has seen since
the last such request, and starts its limit afresh. LIMIT is a key of LIMITS.
"""

import asyncio
import json
import math
import re
import sys
import time
from copy import deepcopy

from aiohttp import web

from tests.llm.limits import Bucket, Busy, Connections, Window

LATENCY = 0.2
# Each with the seconds that a refusal takes.
LIMITS = {
    "none": (Busy(0), 0),
    "100 a second": (Bucket(100, 100), 0),
    "100 a second, slow refusals": (Bucket(100, 100), LATENCY),
    "the same, stated in headers": (Bucket(100, 100, stated=True), LATENCY),
    "100 in each clock second": (Window(100, 1), 0),
    "20 at once": (Connections(20), 0),
    "5% refused at random": (Busy(0.05), 0),
}


class Server:
    def __init__(self, name):
        self.fresh_limit, self.refusal_seconds = LIMITS[name]
        self.reset()

    def reset(self):
        self.limit, self.accepted, self.refused = deepcopy(self.fresh_limit), [], 0

    async def complete(self, request):
        body = json.loads(await request.read())
        now = time.monotonic()
        wait, headers = self.limit.wait(now, LATENCY), self.limit.headers()
        if wait:
            self.refused += 1
            await asyncio.sleep(self.refusal_seconds)
            headers["retry-after"] = str(math.ceil(wait))
            error = {"message": "Rate limit reached.", "code": "rate_limit_exceeded"}
            return web.json_response({"error": error}, status=429, headers=headers)
        self.accepted.append(now)
        await asyncio.sleep(LATENCY)
        total = sum(map(int, re.findall(r"\d+", body["messages"][-1]["content"])))
        message = {"role": "assistant", "content": str(total)}
        return web.json_response(
            {
                "id": "reply",
                "object": "chat.completion",
                "created": 0,
                "model": body["model"],
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 20, "completion_tokens": 2, "total_tokens": 22},
            },
            headers=headers,
        )

    async def counts(self, request):
        times = self.accepted
        counts = {
            "accepted": len(times),
            "refused": self.refused,
            "seconds": times[-1] - times[0],
            "least_seconds": self.limit.least_seconds(len(times)),
        }
        self.reset()
        return web.json_response(counts)


async def main(limit="none"):
    server, app = Server(limit), web.Application()
    app.router.add_post("/v1/chat/completions", server.complete)
    app.router.add_get("/v1/counts", server.counts)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
