"""An OpenAI-compatible server on loopback with a fixed latency and, if asked, a rate limit.

    python model_server.py [REQUESTS_A_SECOND]

prints its address. It adds the numbers in the prompt, and GET /counts says what it has seen since
the last such request. The limit is a bucket that holds one second's requests.
"""

import asyncio
import json
import math
import re
import sys
import time

from aiohttp import web

LATENCY = 0.2


class Server:
    def __init__(self, rate):
        self.rate = self.allowance = rate
        self.checked = time.monotonic()
        self.accepted, self.refused = [], 0

    async def complete(self, request):
        body = json.loads(await request.read())
        now = time.monotonic()
        if self.rate:
            self.allowance = min(self.rate, self.allowance + (now - self.checked) * self.rate)
            self.checked = now
            if self.allowance < 1:
                self.refused += 1
                wait = {"retry-after": str(math.ceil((1 - self.allowance) / self.rate))}
                error = {"message": "Rate limit reached.", "code": "rate_limit_exceeded"}
                return web.json_response({"error": error}, status=429, headers=wait)
            self.allowance -= 1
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
            }
        )

    async def counts(self, request):
        times, refused = self.accepted, self.refused
        self.accepted, self.refused = [], 0
        seconds = times[-1] - times[0] if times else 0
        return web.json_response({"accepted": len(times), "refused": refused, "seconds": seconds})


async def main(rate=0):
    server, app = Server(float(rate)), web.Application()
    app.router.add_post("/v1/chat/completions", server.complete)
    app.router.add_get("/v1/counts", server.counts)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
