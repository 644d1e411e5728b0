"""Rate-limited servers in simulated time, for testing the pace without waiting."""

import heapq
import itertools
import math
import random

from fxtr.llm.pace import Pace

LATENCY = 0.2
SLOTS = 256


class Bucket:
    """Refills steadily, as OpenAI and Anthropic describe their limits."""

    def __init__(self, rate, size):
        self.rate, self.size = rate, size
        self.level, self.checked = size, 0.0

    def wait(self, now):
        self.level = min(self.size, self.level + (now - self.checked) * self.rate)
        self.checked = now
        if self.level < 1:
            return (1 - self.level) / self.rate
        self.level -= 1
        return 0


class Window:
    """Allows so many requests in each period of the clock."""

    def __init__(self, rate, seconds):
        self.rate, self.seconds = rate, seconds
        self.period, self.used = 0, 0

    def wait(self, now):
        if now // self.seconds != self.period:
            self.period, self.used = now // self.seconds, 0
        self.used += 1
        return 0 if self.used <= self.rate * self.seconds else self.seconds - now % self.seconds


class Connections:
    """Allows so many requests at once."""

    def __init__(self, limit):
        self.rate, self.limit, self.ends = limit / LATENCY, limit, []

    def wait(self, now):
        self.ends = [end for end in self.ends if end > now]
        if len(self.ends) >= self.limit:
            return self.ends[0] - now
        self.ends.append(now + LATENCY)
        return 0


class Busy:
    """Refuses a share of requests, however slowly they come."""

    rate = SLOTS / LATENCY

    def __init__(self, share):
        self.share, self.random = share, random.Random(0)

    def wait(self, now):
        return 0.05 if self.random.random() < self.share else 0


HEADERS = {"exact": float, "whole seconds": math.ceil, "none": lambda wait: None}


def simulate(server, requests, header, refusal_latency=0.02):
    """Send until `requests` are accepted. Returns the share of the rate used, and refused."""
    pace, now, accepted, refused = Pace(), 0.0, 0, 0
    refusals, order = [], itertools.count()
    while accepted < requests:
        ready = now + max(pace.delay(now), LATENCY / SLOTS)
        if refusals and refusals[0][0] <= ready:
            now, _, turn, wait = heapq.heappop(refusals)
            pace.refused(turn, now, HEADERS[header](wait))
            continue
        now = ready
        turn = pace.send(now)
        if wait := server.wait(now):
            refused += 1
            heapq.heappush(refusals, (now + refusal_latency, next(order), turn, wait))
        else:
            accepted += 1
    permitted = getattr(server, "size", 0) + server.rate * now
    return accepted / permitted, refused / (accepted + refused)
