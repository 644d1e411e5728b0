"""The latest requests to one model, and what their refusals show. Pure."""

import math
from dataclasses import dataclass
from itertools import takewhile

REMEMBERED = 1000
NOISE_WEIGHT = 40  # The noise that we expect counts as this many requests.
SURPRISE = 9.0  # a log likelihood ratio that chance seldom reaches in a thousand refusals


@dataclass
class Sent:
    number: int
    time: float
    ended: float = math.inf
    refused: bool = False


class History:
    """Requests by number. Each counts as accepted until it is refused."""

    def __init__(self) -> None:
        self.count = 0
        self.requests: dict[int, Sent] = {}
        self.open: set[int] = set()

    def add(self, now: float) -> int:
        number, self.count = self.count, self.count + 1
        self.requests[number] = Sent(number, now)
        self.open.add(number)
        self.forget(number - REMEMBERED)  # even if open, as when its worker was killed
        return number

    def end(self, number: int, now: float) -> Sent | None:
        self.open.discard(number)
        if request := self.requests.get(number):
            request.ended = now
        return request

    def forget(self, number: int) -> None:
        self.open.discard(number)
        self.requests.pop(number, None)

    def accepted(self, start: float, end: float = math.inf) -> int:
        later = takewhile(lambda r: r.time > start, reversed(self.requests.values()))
        return sum(r.time <= end and not r.refused for r in later)

    def rate(self, start: float, end: float) -> float:
        """Requests accepted a second, over as much of this time as is remembered."""
        start = max(start, next(iter(self.requests.values())).time)
        return max(self.accepted(start, end), 1) / max(end - start, 0.001)

    def load(self, time: float) -> int:
        """How many requests the server was working on."""
        return sum(r.time <= time < r.ended and not r.refused for r in self.requests.values())

    def wall(self, first: int, last: int, noise: float) -> Sent | None:
        """The request from which refusals became too frequent to be chance, if they did.

        Looks from `first` to `last`, which was refused. With no noise, any refusal is a wall.
        """
        first = max(first, self.count - REMEMBERED)
        refusals = [r for r in self.requests.values() if r.refused and first <= r.number <= last]
        if not noise:
            return refusals[0]
        refused, sent = len(refusals) + noise * NOISE_WEIGHT, last + 1 - first + NOISE_WEIGHT
        found, best = None, _fit(refused, sent) + SURPRISE
        for since, request in enumerate(reversed(refusals), start=1):
            span = last + 1 - request.number
            fit = _fit(since, span) + _fit(refused - since, sent - span)
            if fit > best and since / span > refused / sent:
                found, best = request, fit
        return found


def _fit(refused: float, sent: float) -> float:
    """The log likelihood of these outcomes, if each request had the same chance of refusal."""
    return sum(count * math.log(count / sent) for count in (refused, sent - refused) if count)
