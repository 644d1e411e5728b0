"""The kinds of limit that servers have. The benchmark's server uses them too.

`wait(now, latency)` admits a request and returns 0, or returns the seconds until it would.
`least_seconds(requests)` is the shortest possible time from the first of them to the last.
"""

import math
import random


class Bucket:
    """Refills steadily, as OpenAI and Anthropic describe their limits."""

    def __init__(self, rate, size, stated=False):
        self.rate, self.size, self.stated = rate, size, stated
        self.level, self.checked = size, -math.inf

    def wait(self, now, latency):
        self.level = min(self.size, self.level + (now - self.checked) * self.rate)
        self.checked = now
        if self.level < 1:
            return (1 - self.level) / self.rate
        self.level -= 1
        return 0

    def headers(self):
        if not self.stated:
            return {}
        return {
            "x-ratelimit-limit-requests": str(self.size),
            "x-ratelimit-remaining-requests": str(int(self.level)),
            "x-ratelimit-reset-requests": f"{(self.size - self.level) / self.rate:.3f}s",
        }

    def least_seconds(self, requests):
        return (requests - self.size) / self.rate


class Window:
    """Allows so many requests in each period of the clock."""

    headers = dict

    def __init__(self, size, seconds):
        self.size, self.seconds = size, seconds
        self.period, self.used = None, 0

    def wait(self, now, latency):
        if now // self.seconds != self.period:
            self.period, self.used = now // self.seconds, 0
        self.used += 1
        return 0 if self.used <= self.size else self.seconds - now % self.seconds

    def least_seconds(self, requests):
        """For a job that starts with a period."""
        return (requests - 1) // self.size * self.seconds


class Connections:
    """Allows so many requests at once."""

    headers = dict

    def __init__(self, size):
        self.size, self.ends, self.busy_seconds = size, [], 0

    def wait(self, now, latency):
        self.ends = [end for end in self.ends if end > now]
        if len(self.ends) >= self.size:
            return min(self.ends) - now
        self.ends.append(now + latency)
        self.busy_seconds += latency
        return 0

    def least_seconds(self, requests):
        return self.busy_seconds / self.size * (1 - self.size / requests)


class Busy:
    """Refuses a share of requests, however slowly they come, once it has had `after` of them."""

    headers = dict

    def __init__(self, share, after=0):
        self.share, self.after, self.random = share, after, random.Random(0)

    def wait(self, now, latency):
        self.after -= 1
        return 0.05 if self.after < 0 and self.random.random() < self.share else 0

    def least_seconds(self, requests):
        return 0


class Tokens(Bucket):
    """A bucket from which requests take very different amounts, 1 on average."""

    def __init__(self, rate, size):
        super().__init__(rate, size)
        self.random, self.taken = random.Random(0), 0

    def wait(self, now, latency):
        wait = super().wait(now, latency)
        if not wait:
            amount = self.random.expovariate(1)
            self.level -= amount - 1
            self.taken += amount
        return wait

    def least_seconds(self, requests):
        return super().least_seconds(self.taken)
