"""Student's t distribution, which is all that the intervals need of SciPy."""

import math
from functools import lru_cache
from itertools import count
from statistics import NormalDist


def normal_critical(confidence: float) -> float:
    return -NormalDist().inv_cdf((1 - confidence) / 2)


@lru_cache(maxsize=4096)
def t_critical(confidence: float, freedom: int) -> float:
    """The t that has `confidence` of the distribution between -t and t."""
    # The tail is convex and the normal quantile lies below the root, so Newton's steps only rise.
    t = normal_critical(confidence)
    log_scale = -_log_beta(freedom / 2) - math.log(freedom) / 2
    while True:
        density = math.exp(log_scale - (freedom + 1) / 2 * math.log1p(t * t / freedom))
        step = (t_p_value(t, freedom) - (1 - confidence)) / (2 * density)
        t += step
        if step <= 1e-10 * t:
            return t


def t_p_value(t: float, freedom: int) -> float:
    """The probability of a value at least as far from zero as `t`."""
    ratio, a = t * t / freedom, freedom / 2
    if ratio in (0, math.inf):
        return float(ratio == 0)
    # This is the regularized incomplete beta function at x, with parameters a and 1/2.
    x, rest = 1 / (1 + ratio), ratio / (1 + ratio)
    front = math.exp(-a * math.log1p(ratio) + math.log(rest) / 2 - _log_beta(a))
    if x < (a + 1) / (a + 2.5):
        return front / (a * _continued_fraction(x, a, 0.5))
    return 1 - front / (0.5 * _continued_fraction(rest, 0.5, a))


def _log_beta(a: float) -> float:
    """The logarithm of B(a, 1/2)."""
    return math.lgamma(a) + math.lgamma(0.5) - math.lgamma(a + 0.5)


def _continued_fraction(x: float, a: float, b: float) -> float:
    """The incomplete beta function's 1 + d1 / (1 + d2 / ...), by Lentz's method."""
    result, upper, lower = 1.0, 1.0, 0.0
    for index in count(1):
        m = index // 2
        factor = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        term = factor * x / ((a + index - 1) * (a + index))
        lower, upper = 1 / (1 + term * lower), 1 + term / upper
        result *= upper * lower
        if index % 2 and abs(upper * lower - 1) < 1e-15:
            break
    return result
