"""When the next request to one model may be sent. Pure: every method is told the time.

A server that refuses a request has no allowance left. So the requests it accepted between two
refusals, divided by the time between them, measure the rate it permits, whether it counts requests,
tokens or connections. We send at that rate, and probe above it ever more boldly while nothing is
refused.
"""

from collections import deque
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

# Before the first refusal: a burst, then a ramp that is past any real limit within a second.
FIRST_BURST = 32
FIRST_RATE = 200.0
FIRST_DOUBLING_SECONDS = 0.2

# The rate doubles only after this long and this many requests, which keeps refusals rare.
# A measurement that rests on less is doubted sooner: within PATIENCE times its own length.
DOUBLING_SECONDS = 25.0
DOUBLING_REQUESTS = 200
PATIENCE = 5

# A measurement reaches back over short spells until it covers this many requests.
ENOUGH_REQUESTS = 40
REMEMBERED_SPELLS = 12

# Throughput below this share of its best shows that slowing down has not helped.
WORST_SLOWDOWN = 0.5

# The least pause after a refusal. It doubles while nothing at all is accepted.
SHORTEST_PAUSE = 0.1
LONGEST_PAUSE = 30.0

FORGET_AFTER_SECONDS = 120.0
TIMER_SLACK_SECONDS = 0.02


@dataclass
class Spell:
    """The requests sent between two pauses."""

    start: float
    paced: bool  # false for the opening ramp
    accepted: int = 0
    seconds: float = 0.0  # set when it ends


class Turn(NamedTuple):
    """One request's place in a spell."""

    spell: Spell
    position: int
    time: float


class Pace:
    """The rate that a server has been found to permit."""

    _spell: Spell
    _ended: deque[Spell]

    def __init__(self) -> None:
        self.limited = False  # whether the server has refused anything lately
        self._due = float("-inf")
        self._pause = SHORTEST_PAUSE
        self._start_afresh(0.0)

    def delay(self, now: float) -> float:
        """Seconds until a request may go; zero or less for now."""
        return self._due - now

    def send(self, now: float) -> Turn:
        """Count a request as accepted, unless the result is given to `refused` or `unused`."""
        if now > self._due + FORGET_AFTER_SECONDS:
            self.limited = False
            self._start_afresh(now)
        self._spell.accepted += 1
        self._due = max(self._due, now - TIMER_SLACK_SECONDS) + self._interval(now)
        return Turn(self._spell, self._spell.accepted - 1, now)

    def recognise(self, turn: Turn) -> Turn:
        """A turn that has been to another process and back, with its spell in place of the copy."""
        spells = (each for each in (self._spell, *self._ended) if each.start == turn.spell.start)
        return turn._replace(spell=next(spells, turn.spell))

    def unused(self, turn: Turn, now: float) -> None:
        """A request was not sent after all, so another may go in its place."""
        if turn.spell is self._spell:
            turn.spell.accepted -= 1
            self._due = min(self._due, now)

    def refused(self, turn: Turn, now: float, retry_after: float | None) -> None:
        """Pause every request, and then go on at the rate measured."""
        self.limited, spell = True, turn.spell
        # Retry-After counts whole seconds, so 1 may mean a moment. After a good run at a measured
        # rate it does, and only the refused request need wait it out.
        overshot = spell.paced and turn.position >= ENOUGH_REQUESTS and retry_after == 1
        demanded = 0.0 if overshot else retry_after or 0.0
        if spell is not self._spell:
            self._due = max(self._due, now + demanded)
            return
        spell.accepted = turn.position  # Those sent later met the limit too.
        self._pause = SHORTEST_PAUSE if spell.accepted else min(2 * self._pause, LONGEST_PAUSE)
        pause = max(demanded, self._pause)
        self._due = now + pause
        # Allowance builds up during the pause too, but a long one says little about the rate.
        sending = max(turn.time - spell.start, TIMER_SLACK_SECONDS)
        spell.seconds = sending + min(pause, sending)
        if self._ended and not self._ended[0].paced:
            self._ended.clear()  # The first spell also spent what the server had saved up.
        self._ended.append(spell)
        self._spell = Spell(self._due, paced=True)
        if spell.paced:
            self._review()

    def _start_afresh(self, now: float) -> None:
        self._spell = Spell(now, paced=False)
        self._ended = deque(maxlen=REMEMBERED_SPELLS)
        self._best_throughput = 0.0

    def _review(self) -> None:
        """Under a real limit, slowing down costs no throughput. If it has, it is not the cure.

        A busy server refuses some requests whatever we do, which would slow us down without end.
        """
        recent = self._recent()
        throughput = sum(spell.accepted for spell in recent) / (self._due - recent[-1].start)
        # Refusals that come in runs, or only after long spells, are the marks of a real limit.
        scattered = len(recent) > 2 and median_low(spell.accepted for spell in recent) > 1
        if scattered and throughput < WORST_SLOWDOWN * self._best_throughput:
            self._start_afresh(self._due)
        elif len(self._ended) > 2:
            self._best_throughput = max(self._best_throughput, throughput)

    def _recent(self) -> list[Spell]:
        """Just enough of the latest spells for a measurement, newest first."""
        recent, accepted = [], 0
        for spell in reversed(self._ended):
            recent.append(spell)
            accepted += spell.accepted
            if accepted >= ENOUGH_REQUESTS:
                break
        return recent

    def _interval(self, now: float) -> float:
        spell = self._spell
        elapsed = now - spell.start
        if not spell.paced:
            if spell.accepted < FIRST_BURST:
                return 0.0
            return float(0.5 ** (elapsed / FIRST_DOUBLING_SECONDS) / FIRST_RATE)
        recent = self._recent()
        accepted = max(sum(earlier.accepted for earlier in recent), 1)
        seconds = sum(earlier.seconds for earlier in recent)
        confidence = min(accepted / ENOUGH_REQUESTS, 1)
        progress = min(
            elapsed / min(PATIENCE * seconds, DOUBLING_SECONDS * confidence),
            spell.accepted / (DOUBLING_REQUESTS * confidence),
        )
        return float(0.5 ** (progress**2) * seconds / accepted)


class Cap:
    """A fixed amount a minute, spent evenly. A large request borrows from the time after it."""

    def __init__(self) -> None:
        self.per_minute: float | None = None
        self._due = float("-inf")

    def delay(self, now: float) -> float:
        return self._due - now if self.per_minute else 0.0

    def spend(self, amount: float, now: float) -> None:
        """Spend an amount; a negative one is given back."""
        if self.per_minute:
            self._due = max(self._due, now - TIMER_SLACK_SECONDS) + 60 * amount / self.per_minute
