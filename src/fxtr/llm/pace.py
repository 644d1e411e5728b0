"""When the next request to one model may be sent. Pure: every method is told the time.

Limits that a server states in its headers are simply kept. Others are found from its refusals:

- Refusals that grow no more frequent as we speed up are noise, and slow no other request.
- When they do, we have hit a wall. Everyone pauses until the requests under way have had time to be
  refused too, and the next spell is then planned from what was accepted.
- Walls at one number of open requests are a limit on connections, so we hold that number.
- Otherwise the server had no allowance left at each wall, so what it accepted between two of them
  gives its rate. We send at that rate, and probe above it ever more boldly.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fxtr.llm.allowances import TIMER_SLACK_SECONDS, Allowance, StatedLimits
from fxtr.llm.history import History, Sent

# The opening is a burst, then a ramp that is past any real limit within a second.
FIRST_BURST = 8
FIRST_RATE = 250.0
RAMP_DOUBLING_SECONDS = 0.2  # or less, if refusals are known to come back sooner
RESTART_RATE = 10.0  # where the ramp starts if the server may still have nothing to give

ENOUGH = 40  # requests, for a measurement
LATELY_SHARE = 0.9  # of the speed just before a wall, which may have been spending savings
DOUBLING_REQUESTS = 600  # A measured rate doubles over this many, which keeps refusals rare,
PATIENCE = 8  # or over this many times the number it was measured from,
DOUBLING_SECONDS = 0.5  # but never so fast that many requests go before a refusal is back.

# One more connection is tried after this many requests, or the time that slow ones would take.
PROBE_REQUESTS = 80
SLOW_REQUEST_SECONDS = 2.0

POSSIBLE_NOISE = 0.15
FUTILE_SLOWDOWNS = 3  # After so many we try speeding up, and then after twice as many, and so on.

SHORTEST_PAUSE, LONGEST_PAUSE = 0.05, 5.0  # The pause doubles while nothing is accepted.
FORGET_AFTER_SECONDS = 120.0


@dataclass(frozen=True)
class Plan:
    """How to send until the next wall."""

    ramp: float = math.inf  # requests a second at first, doubling with time
    rate: float = math.inf  # requests a second, doubling over `doubling` requests
    doubling: float = DOUBLING_REQUESTS
    connections: float = math.inf  # one more after `doubling` requests, then 3, 7 and so on
    noise: float = 0.0  # the share of refusals to expect at any speed


class Pace:
    """The rate and the number of connections that a server has been found to permit."""

    _wall: Sent | None  # the refusal that ended this spell, until the next is planned
    _has_refused: bool

    def __init__(self) -> None:
        self._history, self._stated = History(), StatedLimits()
        self._due = self._paused_until = -math.inf
        self._start_afresh(-math.inf)

    def delay(self, now: float) -> float:
        """Seconds until a request may go, unless one ends sooner. Zero or less for now."""
        due = max(self._due, self._paused_until)
        return max(due - now, self._stated.delay(now), self._connection_delay(now))

    def is_limited(self, now: float) -> bool:
        """Whether anything but the opening ramp holds requests back."""
        return (
            bool(self._walls or self._wall)
            or max(self._paused_until - now, self._stated.delay(now)) > 0
        )

    def is_withdrawn(self, number: int, now: float) -> bool:
        """Whether a refusal has overtaken a request that is counted but not yet sent."""
        return number < self._first or self._wall is not None or now < self._paused_until

    def send(self, now: float) -> int:
        """Count a request. Its number must go to `ended`, `refused` or `unused`."""
        if now > max(self._due, self._paused_until) + FORGET_AFTER_SECONDS:
            self._start_afresh(now)
        elif self._wall:
            self._begin(self._plan_after(self._wall), now)
        number = self._history.add(now)
        self._stated.spend(1, now)
        self._due = max(self._due, now - TIMER_SLACK_SECONDS) + self._interval(now)
        return number

    def ended(self, number: int, now: float, stated: Sequence[Allowance] = ()) -> None:
        if (request := self._history.end(number, now)) and stated:
            self._stated.learn(stated, number, request.time, self._history.accepted(request.time))

    def unused(self, number: int, now: float) -> None:
        """A request was not sent after all, so another may go in its place."""
        self._history.forget(number)
        self._stated.spend(-1, now)
        self._due = min(self._due, now)

    def refused(self, number: int, now: float, retry_after: float | None) -> None:
        if (request := self._history.end(number, now)) is None:
            return
        request.refused = True
        # Retry-After counts whole seconds, so 1 may mean a moment. Once we are keeping to the
        # server's pace it does, and only the refused request need wait it out.
        demanded = 0.0 if self._walls and retry_after == 1 else retry_after or 0.0
        if self._wall or number < self._first:
            self._pause(now, demanded)
            return
        self._wall = self._history.wall(self._first, number, self._plan.noise)
        if self._wall is None:
            if not self._has_refused:  # Too early to call it noise.
                self._pause(now, demanded)
        elif self._load_at(request) < self._plan.connections:  # else we just stop probing
            self._echo = min(now - request.time, 1)
            backoff = self._backoff if self._wall.number == self._first else SHORTEST_PAUSE
            self._pause(now, max(demanded, self._echo, backoff))
        self._has_refused = True

    def _pause(self, now: float, seconds: float) -> None:
        self._paused_until = max(self._paused_until, now + seconds)

    def _start_afresh(self, now: float) -> None:
        self._walls: deque[float] = deque(maxlen=ENOUGH)
        self._wall_load = 0  # the load at every wall so far, or 0 if they differ
        self._slowdowns, self._futile = 0, FUTILE_SLOWDOWNS
        self._backoff = SHORTEST_PAUSE
        self._echo = RAMP_DOUBLING_SECONDS  # how long a refusal takes to arrive
        self._begin(Plan(ramp=FIRST_RATE, noise=POSSIBLE_NOISE), now)

    def _begin(self, plan: Plan, now: float) -> None:
        self._plan, self._start, self._first = plan, now, self._history.count
        self._due = now
        self._wall, self._has_refused = None, False

    def _plan_after(self, wall: Sent) -> Plan:
        """Learn from the wall that ended a spell."""
        load = self._load_at(wall)
        if not self._walls:
            self._wall_load = load
        elif not self._is_connection_limit(load):
            self._wall_load = 0
        is_shut = bool(self._walls) and not self._history.accepted(self._walls[-1])
        self._backoff = min(2 * self._backoff, LONGEST_PAUSE) if is_shut else SHORTEST_PAUSE
        if is_shut and self._plan.connections == math.inf:  # Nothing new to measure: try again.
            return replace(self._plan, ramp=RESTART_RATE / min(2 * self._backoff, 1), noise=0)
        if not self._walls:
            # A guess: the server has just given a second's allowance, the least that most save up.
            rate = max(self._history.accepted(wall.time - 1), load, 1)
            plan = Plan(ramp=RESTART_RATE, rate=rate, doubling=2 * rate)
        elif self._wall_load:
            self._wall_load = max(self._wall_load, load)
            plan = Plan(connections=load, doubling=min(5 * 2 ** len(self._walls), PROBE_REQUESTS))
        else:
            plan = self._review(self._measure(wall), wall)
        self._walls.append(wall.time)
        return plan

    def _load_at(self, refused: Sent) -> int:
        load, plan = self._history.load(refused.time), self._plan
        if plan.connections < math.inf and self._history.count - self._first > plan.doubling:
            return max(load, int(plan.connections))  # A probe may have overtaken it.
        return load

    def _is_connection_limit(self, load: int) -> bool:
        """Whether a wall came at the load of those before it. Replies in transit blur the count."""
        highest = 1.1 * self._wall_load if self._plan.connections == math.inf else math.inf
        return max(0.9 * self._wall_load - 1, 1) <= load <= highest

    def _measure(self, wall: Sent) -> Plan:
        for since in reversed(self._walls):
            if (accepted := self._history.accepted(since, wall.time)) >= ENOUGH:
                break
        rate = self._history.rate(since, wall.time)
        # Allowance may have gone to waste while we were slower.
        if self._had_sped_up(wall) or wall.number - self._first >= ENOUGH:
            halfway = (self._walls[-1] + wall.time) / 2
            rate = max(rate, LATELY_SHARE * self._history.rate(halfway, wall.time))
        return Plan(rate=rate, doubling=min(PATIENCE * max(accepted, 1), DOUBLING_REQUESTS))

    def _had_sped_up(self, wall: Sent) -> bool:
        return wall.number - self._first >= self._plan.doubling / 3

    def _review(self, plan: Plan, wall: Sent) -> Plan:
        """Slowing down cures a real limit. If walls keep coming early, they may be noise."""
        if self._had_sped_up(wall):
            self._slowdowns = 0
        elif wall.number > self._first + 1 and plan.rate < self._plan.rate:
            self._slowdowns += 1
        if self._slowdowns < self._futile:
            return plan
        self._slowdowns, self._futile = 0, 2 * self._futile
        return replace(plan, doubling=ENOUGH, noise=POSSIBLE_NOISE)

    def _interval(self, now: float) -> float:
        plan, sent, seconds = self._plan, self._history.count - self._first, now - self._start
        if not self._walls and sent < FIRST_BURST:
            return 0.0
        doublings = min((sent / plan.doubling) ** 2, seconds / DOUBLING_SECONDS)
        ramp_doubling = min(max(self._echo, TIMER_SLACK_SECONDS), RAMP_DOUBLING_SECONDS)
        # Growth by request is exponential while we send at full speed, and stops while we idle.
        ramp = 1 / (plan.ramp + (sent - 1) * math.log(2) / ramp_doubling)
        return max(ramp, math.exp2(-doublings) / plan.rate)

    def _connection_delay(self, now: float) -> float:
        extra = len(self._history.open) + 1 - self._plan.connections
        if extra <= 0:
            return 0.0
        # A probe goes between other requests, lest it be refused for coming in a burst.
        sent, needed = self._history.count - self._first, self._plan.doubling * math.log2(1 + extra)
        if self._wall or sent < needed:
            return self._start + needed * SLOW_REQUEST_SECONDS - now
        return self._due + (self._due - self._start) / sent / 2 - now
