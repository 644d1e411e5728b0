"""A job calling a limited server in simulated time, for testing the pace without waiting."""

import heapq
import itertools
import math
import random
from typing import NamedTuple

from fxtr.llm.allowances import read_allowances
from fxtr.llm.prices import Bill

RETRY_AFTER = {"exact": float, "whole seconds": math.ceil, "none": lambda wait: None}
SENDING_SECONDS = 0.0005


class Result(NamedTuple):
    seconds: float  # from the first request to the last
    refused: float  # as a share of all requests


class Unpaced:
    """Sends whenever a slot is free."""

    def delay(self, *ignored):
        return 0

    send = ended = refused = delay


def simulate(pace, limit, requests, slots, retry_after, refusal_latency=0.02, latency=0.2):
    """A refused request gives up its slot, and comes back after a backoff, as in a real job."""
    chance = random.Random(f"{requests} {slots} {retry_after}")
    now = start = sent = chance.random()
    waiting = [0] * requests  # how often each has been refused
    events, order = [], itertools.count()
    accepted = refused = in_flight = 0

    def after(seconds, *event):
        heapq.heappush(events, (now + seconds, next(order), event))

    while accepted < requests:
        ready = max(now + max(pace.delay(now), 0), sent + SENDING_SECONDS)
        if waiting and in_flight < slots and not (events and events[0][0] <= ready):
            now = sent = ready
            number, failures = pace.send(now), waiting.pop()
            seconds = latency * chance.uniform(0.7, 1.3)
            in_flight += 1
            if wait := limit.wait(now, seconds):
                refused += 1
                after(refusal_latency, "refused", number, RETRY_AFTER[retry_after](wait), failures)
            else:
                accepted += 1
                after(seconds, "answered", number, limit.headers())
            continue
        now, _, event = heapq.heappop(events)
        match event:
            case "answered", number, headers:
                in_flight -= 1
                pace.ended(number, now, read_allowances(headers, Bill(1, 1)) if headers else ())
            case "refused", number, wait, failures:
                in_flight -= 1
                pace.refused(number, now, wait)
                backoff = min(0.5 * 2**failures, 60) * chance.uniform(0.5, 1)
                after((wait or 0) + backoff, "ready", failures + 1)
            case "ready", failures:
                waiting.append(failures)
    return Result(now - start, refused / (accepted + refused))
