"""Limits that are told to us: the user's caps, and those in a server's headers. Pure."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fxtr.llm.prices import Bill

TIMER_SLACK_SECONDS = 0.02
LONGEST_STATED_WAIT = 60.0  # Then we ask anyway: the server's refusal says more than its headers.
NEWEST_WEIGHT = 0.1  # in the running average of what a request uses
DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h)")
UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Cap:
    """A fixed amount a minute, spent evenly. A large request borrows from the time after it."""

    def __init__(self) -> None:
        self.per_minute: float | None = None
        self._due = -math.inf

    def delay(self, now: float) -> float:
        return self._due - now if self.per_minute else 0.0

    def spend(self, amount: float, now: float) -> None:
        """Spend an amount; a negative one is given back."""
        if self.per_minute:
            self._due = max(self._due, now - TIMER_SLACK_SECONDS) + 60 * amount / self.per_minute


class Allowance(NamedTuple):
    """One of a server's limits, as a reply states it, and how much of it that request used."""

    name: str
    limit: float
    remaining: float
    per_second: float
    used: float


def read_allowances(headers: Mapping[str, str], bill: Bill) -> list[Allowance]:
    """The limits in OpenAI's and Anthropic's headers. Any that make no sense are left out."""
    stated = []
    for name, used in (("requests", 1), ("tokens", bill.input + bill.output)):
        limit = _number(headers, f"x-ratelimit-limit-{name}")
        remaining = _number(headers, f"x-ratelimit-remaining-{name}")
        # The period differs by server (Groq's is a day), but the time to refill gives the rate.
        parts = DURATION.findall(headers.get(f"x-ratelimit-reset-{name}", ""))
        if seconds := sum(float(amount) * UNIT_SECONDS[unit] for amount, unit in parts):
            stated.append(Allowance(name, limit, remaining, (limit - remaining) / seconds, used))
    uses = {
        "requests": 1,
        "input-tokens": bill.input - bill.cache_read,
        "output-tokens": bill.output,
    }
    for name, used in uses.items():
        limit = _number(headers, f"anthropic-ratelimit-{name}-limit")
        remaining = _number(headers, f"anthropic-ratelimit-{name}-remaining")
        stated.append(Allowance(name, limit, remaining, limit / 60, used))
    return [each for each in stated if each.remaining >= 0 and each.per_second > 0]


def _number(headers: Mapping[str, str], name: str) -> float:
    text = headers.get(name, "")
    return float(text) if text.isdecimal() else math.nan


class StatedLimits:
    """What is left of each allowance: what the newest reply said, less what has gone since."""

    def __init__(self) -> None:
        self._allowances: dict[str, Allowance] = {}
        self._as_of = -math.inf
        self._newest = -1

    def learn(self, stated: Iterable[Allowance], number: int, sent: float, later: int) -> None:
        """Take in the reply to request `number`, after which `later` more have been sent."""
        if number < self._newest:
            return
        known, self._allowances = self._allowances, {}
        self._newest, self._as_of = number, sent
        for each in stated:
            usual = known.get(each.name, each).used
            usual += NEWEST_WEIGHT * (each.used - usual)
            left = each.remaining - later * usual
            self._allowances[each.name] = each._replace(remaining=left, used=usual)

    def spend(self, requests: int, now: float) -> None:
        for name, each in self._allowances.items():
            left = min(each.remaining + (now - self._as_of) * each.per_second, each.limit)
            self._allowances[name] = each._replace(remaining=left - requests * each.used)
        self._as_of = now

    def delay(self, now: float) -> float:
        waits = ((a.used - a.remaining) / a.per_second for a in self._allowances.values())
        return self._as_of + min(max(waits, default=0.0), LONGEST_STATED_WAIT) - now
