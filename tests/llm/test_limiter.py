import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fxtr import llm
from fxtr.llm.limiter import Ended, Fatal, Limiter, Throttled, Unused, limiter_for
from fxtr.llm.options import Options
from tests.llm.server import Drop, Error, Say


def capped(**caps):
    limiter = Limiter()
    limiter.set_caps(Options(**caps))
    return limiter


def test_a_repeat_goes_first_and_a_cancelled_wait_is_skipped():
    limiter = capped(requests_per_minute=1)
    permit = limiter.acquire(0).result()
    later, repeat = limiter.acquire(0), limiter.acquire(0, first=True)
    assert limiter.acquire(0, first=True).cancel()
    limiter.report(permit, Unused())
    repeat.result(timeout=30)
    assert later.cancel()


def test_the_token_cap_counts_what_was_really_used():
    limiter = capped(tokens_per_minute=60_000)
    limiter.report(limiter.acquire(1).result(), Ended(tokens=60_000))
    assert limiter.acquire(1).cancel()


def test_a_refusal_withdraws_permits_not_yet_used():
    limiter = Limiter()
    sent, held = limiter.acquire(0).result(), limiter.acquire(0).result()
    assert not limiter.is_withdrawn(held)
    limiter.report(sent, Throttled(30))
    assert limiter.is_withdrawn(held)


def test_a_fatal_error_reaches_everyone_waiting():
    limiter = capped(requests_per_minute=1)
    permit, waiting = limiter.acquire(0).result(), limiter.acquire(0)
    limiter.report(permit, Fatal("spent"))
    with pytest.raises(llm.FatalModelError, match="spent"):
        waiting.result(timeout=30)


def test_a_reply_that_says_nothing_is_left_holds_back_the_next_request(server, model):
    spent = {
        "openai": {
            "x-ratelimit-limit-tokens": "600",
            "x-ratelimit-remaining-tokens": "0",
            "x-ratelimit-reset-tokens": "1m0s",
        },
        "anthropic": {
            "anthropic-ratelimit-output-tokens-limit": "60",
            "anthropic-ratelimit-output-tokens-remaining": "0",
        },
    }
    server.script(Say(headers=spent[model.provider]))
    asyncio.run(llm.generate(model, "Hi"))
    limiter = limiter_for(model, Options())
    assert limiter.limited
    assert limiter.acquire(0).cancel()


def test_a_request_gives_back_its_connection_however_it_ends(server, model):
    server.script(Error(500), Drop(), Error(429), Say(), Error(400), Error(401), Say(seconds=60))

    async def ask_four_times():
        for _ in range(3):
            await asyncio.gather(llm.generate(model, "Hi"), return_exceptions=True)
        last = asyncio.create_task(llm.generate(model, "Hi"))
        while len(server.requests) < 7:
            await asyncio.sleep(0.005)
        last.cancel()

    asyncio.run(ask_four_times())
    assert not limiter_for(model, Options())._pace._history.open


def test_event_loops_in_different_threads_share_a_cap(server, model):
    llm.configure(model, requests_per_minute=600)
    start = time.monotonic()
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda _: asyncio.run(llm.generate(model, "Hi")).text, range(6))
        assert list(replies) == ["ok"] * 6
    assert server.requests[-1].time - start > 0.45


@pytest.mark.parametrize(
    "run",
    [
        "asyncio.run(ask()); asyncio.run(ask())",
        "loop = asyncio.new_event_loop(); loop.run_until_complete(ask()); loop.close()",
        "loop = asyncio.new_event_loop(); loop.run_until_complete(ask())",
    ],
)
def test_no_client_is_left_unclosed_at_exit(server, run):
    script = (
        "import asyncio; from fxtr import llm\n"
        f"ask = lambda: llm.generate(llm.Model('openai/small', {server.url!r}), 'Hi')\n{run}"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert server.requests
