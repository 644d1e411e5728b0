import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fxtr import llm
from fxtr.llm.limiter import Answered, Fatal, Limiter, Throttled, Unused
from fxtr.llm.options import Options
from fxtr.llm.pace import FORGET_AFTER_SECONDS, Cap, Pace
from tests.llm.simulation import HEADERS, Bucket, Busy, Connections, Window, simulate


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize(
    ("rate", "size"), [(1, 60), (8, 500), (20, 20), (50, 50), (100, 100), (300, 300)]
)
def test_the_pace_finds_a_steady_limit(header, rate, size):
    used, refused = simulate(Bucket(rate, size), 2000, header)
    assert used > 0.9
    assert refused < (0.05 if rate > 1 else 0.07)


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize(
    ("kind", "limit"), [(Window, (50, 1)), (Window, (10, 60)), (Connections, (10,))]
)
def test_the_pace_copes_with_other_kinds_of_limit(header, kind, limit):
    used, refused = simulate(kind(*limit), 2000, header)
    assert used > 0.75
    assert refused < (0.05 if header != "none" else 0.1)


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("share", [0.05, 0.2])
def test_refusals_that_slowing_cannot_cure_do_not_slow_us_without_end(header, share):
    short, _ = simulate(Busy(share), 2_000, header)
    long, _ = simulate(Busy(share), 20_000, header)
    assert long > short / 2


def seconds_to_send(pace, count, now):
    start = now
    for _ in range(count):
        now += max(pace.delay(now), 0)
        pace.send(now)
    return now - start


def test_one_stray_refusal_is_soon_got_over():
    pace = Pace()
    *_, last = (pace.send(now) for now in (0, 1, 2))
    pace.refused(last, 2, retry_after=1)
    assert seconds_to_send(pace, 5000, now=3) < 20


def test_a_limit_is_forgotten_after_a_rest():
    pace = Pace()
    pace.refused(pace.send(0), 0, retry_after=None)
    assert pace.limited
    pace.send(FORGET_AFTER_SECONDS + 1)
    assert not pace.limited


def test_a_cap_spreads_spending_and_saves_nothing_up():
    cap = Cap()
    cap.per_minute = 600
    cap.spend(1, now=0)
    cap.spend(100, now=1000)
    assert cap.delay(1000) == pytest.approx(10, abs=0.05)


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
    limiter.report(limiter.acquire(1).result(), Answered(tokens=60_000))
    assert limiter.acquire(1).cancel()


def test_a_refusal_withdraws_permits_not_yet_used():
    limiter = Limiter()
    sent, held = limiter.acquire(0).result(), limiter.acquire(0).result()
    assert not held.withdrawn
    limiter.report(sent, Throttled(None))
    assert held.withdrawn


def test_a_fatal_error_reaches_everyone_waiting():
    limiter = capped(requests_per_minute=1)
    permit, waiting = limiter.acquire(0).result(), limiter.acquire(0)
    limiter.report(permit, Fatal("spent"))
    with pytest.raises(llm.FatalModelError, match="spent"):
        waiting.result(timeout=30)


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
