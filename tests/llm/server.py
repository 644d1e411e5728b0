"""A loopback server that speaks both providers' APIs, and misbehaves on request."""

import asyncio
import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Say:
    """A good reply, in whichever API was asked. `stop` takes OpenAI's words."""

    text: str = "ok"
    calls: tuple = ()  # of (name, arguments)
    stop: str | None = None
    reasoning: str | None = None
    seconds: float = 0
    headers: dict = field(default_factory=dict)


@dataclass
class Error:
    status: int
    message: str = "It went wrong."
    fields: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: bytes
    status: int = 200


@dataclass
class Drop:
    """Close the connection without a word."""


@dataclass
class Received:
    path: str
    headers: dict
    body: dict
    time: float


ANTHROPIC_STOPS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}


def openai_body(say, stop):
    message = {"role": "assistant", "content": say.text, "reasoning_content": say.reasoning}
    if say.calls:
        message["tool_calls"] = [
            {"id": f"c{i}", "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
            for i, (n, a) in enumerate(say.calls)
        ]
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def anthropic_body(say, stop):
    thinking = {"type": "thinking", "thinking": say.reasoning, "signature": "signed"}
    content = [thinking] if say.reasoning else []
    content += [{"type": "text", "text": say.text}] if say.text else []
    content += [
        {"type": "tool_use", "id": f"c{i}", "name": name, "input": arguments}
        for i, (name, arguments) in enumerate(say.calls)
    ]
    return {
        "role": "assistant",
        "content": content,
        "stop_reason": ANTHROPIC_STOPS[stop],
        "usage": {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 10},
    }


def openai_stream(say, stop):
    body = openai_body(say, stop)
    choice = {"index": 0, "delta": body["choices"][0]["message"], "finish_reason": stop}
    chunk = {"id": "reply", "choices": [choice], "usage": body["usage"]}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"


class Server:
    """Follows its script, and then `policy`, a function of the request's body."""

    def __init__(self):
        self.requests = []
        self.policy = lambda body: Say()
        self._script = deque()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def script(self, *actions):
        self._script.extend(actions)

    def __enter__(self):
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *error):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._handle)
        app.router.add_post("/v1/messages", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _handle(self, request):
        body = await request.json()
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.requests.append(Received(request.path, headers, body, time.monotonic()))
        match action := self._script.popleft() if self._script else self.policy(body):
            case Say():
                await asyncio.sleep(action.seconds)
                stop = action.stop or ("tool_calls" if action.calls else "stop")
                if body.get("stream"):
                    events = openai_stream(action, stop)
                    return web.Response(text=events, content_type="text/event-stream")
                write = anthropic_body if request.path == "/v1/messages" else openai_body
                return web.json_response(write(action, stop), headers=action.headers)
            case Error(status, message, fields, headers):
                error = {"type": "error", "error": {"message": message, **fields}}
                return web.json_response(error, status=status, headers=headers)
            case Raw(data, status):
                return web.Response(body=data, status=status, content_type="application/json")
            case Drop():
                request.transport.abort()
                return web.Response()
