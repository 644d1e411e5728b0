"""In simulation, 95% intervals hold the truth about 95% of the time."""

import numpy as np
import pytest
from scipy.special import beta

from fxtr import stats
from tests.stats.helpers import from_numpy

TRIALS = 2000
DIMS = ("trial", "question", "sample")


def coverage(result, truth, prefix=""):
    rows = [row for row in result.values() if row[f"{prefix}low"] is not None]
    assert len(rows) > 0.99 * TRIALS
    return np.mean([row[f"{prefix}low"] <= truth <= row[f"{prefix}high"] for row in rows])


def attempts(seed, a, b, questions=40, samples=8):
    """Questions whose chances of being solved follow Beta(a, b)."""
    random = np.random.default_rng(seed)
    chances = random.beta(a, b, (TRIALS, questions, 1))
    return random.random((TRIALS, questions, samples)) < chances


def test_few_continuous_clusters():
    random = np.random.default_rng(0)
    scores = random.normal(size=(TRIALS, 5, 1)) + random.normal(size=(TRIALS, 5, 10))
    array = from_numpy(scores, *DIMS)
    assert 0.935 < coverage(stats.mean(array, by="trial", cluster="question"), 0) < 0.965
    assert coverage(stats.mean(array, by="trial", cluster=None), 0) < 0.7


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0.2, 0.2), (50, 50), (9, 1), (1.9, 0.1), (98, 2)])
def test_clustered_binary_scores(a, b):
    result = stats.mean(from_numpy(attempts(1, a, b), *DIMS), by="trial", cluster="question")
    assert 0.93 < coverage(result, a / (a + b)) < 0.99


@pytest.mark.parametrize("k", [1, 4, 8])
@pytest.mark.parametrize(("a", "b"), [(0.5, 2), (1, 1)])
def test_pass_at_k(a, b, k):
    result = stats.pass_at_k(from_numpy(attempts(2, a, b), *DIMS), k, by="trial")
    assert 0.93 < coverage(result, 1 - beta(a, b + k) / beta(a, b)) < 0.99


@pytest.mark.parametrize(("gained", "lost"), [(0.2, 0.1), (0.1, 0), (0.06, 0), (0.03, 0.01)])
def test_paired_binary_scores(gained, lost):
    draws = np.random.default_rng(3).random((TRIALS, 50))
    array = from_numpy(np.stack([draws > 1 - lost, draws < gained]), "model", "trial", "question")
    result = stats.difference(array, "model", baseline=0, by="trial")
    assert coverage(result, gained - lost) > 0.92


@pytest.mark.parametrize("flips", [0.05, 0.25])
def test_kappa(flips):
    random = np.random.default_rng(4)
    first = random.random((TRIALS, 100)) < 0.5
    second = first ^ (random.random(first.shape) < flips)
    judges = [from_numpy(labels, "trial", "question") for labels in (first, second)]
    assert 0.92 < coverage(stats.agreement(*judges, by="trial"), 1 - 2 * flips, "kappa_") < 0.99
