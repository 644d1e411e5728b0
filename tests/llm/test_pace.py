"""The pace against each kind of limit, in simulated time."""

from copy import deepcopy

import pytest

from fxtr.llm.allowances import Allowance, Cap, read_allowances
from fxtr.llm.pace import FORGET_AFTER_SECONDS, Pace
from fxtr.llm.prices import Bill
from tests.llm.limits import Bucket, Busy, Connections, Tokens, Window
from tests.llm.simulation import RETRY_AFTER, Unpaced, simulate

LIMITS = {
    "1 a second, none saved": Bucket(1, 1),
    "60 a minute": Bucket(1, 60),
    "480 a minute": Bucket(8, 480),
    "20 a second": Bucket(20, 20),
    "100 a second": Bucket(100, 100),
    "tokens": Tokens(30, 100),
    "20 in each second": Window(20, 1),
    "600 in each minute": Window(600, 60),
    "4 at once": Connections(4),
    "10 at once": Connections(10),
}
every_header = pytest.mark.parametrize("retry_after", RETRY_AFTER)
few_and_many_slots = pytest.mark.parametrize("slots", [32, 256])


def outcome(limit, requests, slots, retry_after, refusal_latency=0.02, latency=0.2):
    """The share used of the rate that the limit and the slots permit, and the share refused."""
    limit = deepcopy(limit)
    result = simulate(Pace(), limit, requests, slots, retry_after, refusal_latency, latency)
    least = max(limit.least_seconds(requests), (requests / slots - 1) * latency)
    return least / result.seconds, result.refused


@every_header
@few_and_many_slots
@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_found_from_refusals(name, slots, retry_after):
    used, refused = outcome(LIMITS[name], 2000, slots, retry_after)
    assert used > 0.9
    assert refused < 0.05


@every_header
def test_a_high_limit_is_found_in_a_job_of_seconds(retry_after):
    seconds, refused = simulate(Pace(), Bucket(300, 300), 2000, 256, retry_after)
    assert 2000 / (300 + 300 * seconds) > 0.9
    assert refused < 0.05


@every_header
@pytest.mark.parametrize("name", ["60 a minute", "20 a second", "20 in each second", "10 at once"])
def test_refusals_may_be_as_slow_as_replies(name, retry_after):
    used, refused = outcome(LIMITS[name], 2000, 32, retry_after, refusal_latency=0.2)
    assert used > 0.9
    assert refused < 0.05


@few_and_many_slots
@pytest.mark.parametrize(("rate", "size"), [(1, 60), (8, 200), (100, 100)])
def test_a_stated_limit_is_kept_even_in_a_short_job(rate, size, slots):
    used, refused = outcome(Bucket(rate, size, stated=True), 400, slots, "none", 0.2)
    assert used > 0.95
    assert refused < 0.02  # Some go before the first reply.


def test_a_slow_model_on_a_low_rate_is_not_held_to_one_connection():
    used, _ = outcome(Bucket(1, 1), 1000, 32, "whole seconds", latency=5)
    assert used > 0.8


@every_header
@few_and_many_slots
@pytest.mark.parametrize("busy", [Busy(0.05), Busy(0.2), Busy(0.1, 200), Busy(0.01, 200)])
def test_refusals_that_slowing_cannot_cure_cost_little_more_than_their_retries(
    busy, slots, retry_after
):
    paced, unpaced = (
        simulate(pace, deepcopy(busy), 2000, slots, retry_after) for pace in (Pace(), Unpaced())
    )
    assert paced.seconds < 2 * unpaced.seconds


@few_and_many_slots
def test_no_limit_costs_only_the_opening_ramp(slots):
    paced, unpaced = (simulate(pace, Busy(0), 2000, slots, "none") for pace in (Pace(), Unpaced()))
    assert paced.seconds < unpaced.seconds + 0.4


def test_a_limit_is_forgotten_after_a_rest():
    pace = Pace()
    for number in [pace.send(0) for _ in range(10)]:
        pace.refused(number, 0, retry_after=None)
    assert pace.is_limited(100)
    pace.send(FORGET_AFTER_SECONDS + 1)
    assert not pace.is_limited(FORGET_AFTER_SECONDS + 1)


def test_a_cap_spreads_spending_and_saves_nothing_up():
    cap = Cap()
    cap.per_minute = 600
    cap.spend(1, now=0)
    cap.spend(100, now=1000)
    assert cap.delay(1000) == pytest.approx(10, abs=0.05)


def test_headers_give_the_rate_whatever_their_period():
    headers = {
        "x-ratelimit-limit-requests": "1000",
        "x-ratelimit-remaining-requests": "993",
        "x-ratelimit-reset-requests": "10m4.8s",
        "x-ratelimit-limit-tokens": "-1",
        "x-ratelimit-remaining-tokens": "-1",
        "x-ratelimit-reset-tokens": "20ms",
        "anthropic-ratelimit-input-tokens-limit": "30000",
        "anthropic-ratelimit-input-tokens-remaining": "0",
    }
    assert read_allowances(headers, Bill(100, 10, cache_read=40)) == [
        Allowance("requests", 1000, 993, pytest.approx(1000 / 86_400), 1),
        Allowance("input-tokens", 30_000, 0, 500, 60),
    ]
