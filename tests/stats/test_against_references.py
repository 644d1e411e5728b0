"""The statistics agree with SciPy and statsmodels, and handle missing and degenerate data."""

from itertools import combinations

import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from fxtr import Array, dim, stats, value
from fxtr.entity_defns.array import ArrayTypeError
from fxtr.entity_defns.query import QueryError
from fxtr.stats.student import t_critical, t_p_value
from tests.stats.helpers import from_numpy

RANDOM = np.random.default_rng
close = pytest.approx


def listed(schema, *cells):
    return Array.from_items([((i,), c) for i, c in enumerate(cells)], ("[question: int]", schema))


@pytest.mark.parametrize("freedom", [1, 2, 3, 10, 199, 10_000, 10_000_000])
def test_student_t(freedom):
    for confidence in (0.01, 0.5, 0.95, 0.999999):
        expected = scipy.stats.t.isf((1 - confidence) / 2, freedom)
        assert t_critical(confidence, freedom) == close(expected, rel=1e-7)
    for t in (0, 1e-3, -1, 1.74, 3, 30):
        assert t_p_value(t, freedom) == close(2 * scipy.stats.t.sf(abs(t), freedom), rel=1e-7)


def test_mean_has_a_t_interval_for_each_key():
    scores = RANDOM(0).normal(1e6, 1, (3, 12))
    result = stats.mean(from_numpy(scores, "model", "question"), by="model", confidence=0.9)
    for row, found in zip(scores, result.values(), strict=True):
        se = scipy.stats.sem(row)
        assert (found["se"], found["n"], found["missing"]) == (close(se), 12, 0)
        expected = (row.mean(), *scipy.stats.t.interval(0.9, 11, row.mean(), se))
        assert (found["mean"], found["low"], found["high"]) == close(expected, rel=1e-13)


def test_clustered_mean_with_unequal_clusters():
    random = RANDOM(1)
    scores = random.normal(size=(15, 1)) + random.normal(size=(15, 6))
    scores[random.random(scores.shape) < 0.3] = np.nan
    scores[4] = np.nan
    found = stats.mean(from_numpy(scores, "question", "sample"), cluster="question").item()
    used = ~np.isnan(scores)
    fit = sm.OLS(scores[used], np.ones(used.sum())).fit(
        cov_type="cluster", cov_kwds={"groups": np.nonzero(used)[0]}, use_t=True
    )
    expected = (fit.params[0], fit.bse[0], *fit.conf_int()[0], used.sum(), (~used).sum())
    assert [found[name] for name in ("mean", "se", "low", "high", "n", "missing")] == close(
        expected
    )


@pytest.mark.parametrize("kind", [bool, int, float])
@pytest.mark.parametrize(("right", "n"), [(0, 10), (3, 10), (10, 10), (1, 1)])
def test_binary_scores_get_wilson_intervals(kind, right, n):
    scores = listed(kind, *(kind(i < right) for i in range(n)))
    found = stats.mean(scores).item()
    assert (found["low"], found["high"]) == close(proportion_confint(right, n, method="wilson"))
    assert 0 <= found["low"] <= found["mean"] <= found["high"] <= 1
    assert stats.wilson(scores).item() == found


def test_all_correct_clusters_count_once_each():
    few, many = (from_numpy(np.ones((20, m)), "question", "sample") for m in (2, 50))
    found = [stats.mean(scores, cluster="question").item() for scores in (few, many)]
    assert 0.8 < found[0]["low"] == found[1]["low"] < 0.85
    assert found[0]["high"] == 1


def test_too_few_values_give_nulls():
    nothing = {"mean": None, "se": None, "low": None, "high": None, "n": 0, "missing": 0}
    assert stats.mean(listed(float)).item() == nothing
    assert stats.mean(listed(float | None, None)).item() == nothing | {"missing": 1}
    assert stats.mean(listed(float, 2.5)).item() == nothing | {"mean": 2.5, "n": 1}
    assert len(stats.mean(listed(float), by="question")) == 0
    assert stats.mean(listed(float, *[0.1] * 7)).item()["se"] == 0
    assert stats.agreement(listed(str), listed(str)).item()["kappa"] is None
    assert stats.pass_at_k(listed(bool), 1, sample="question").item()["pass_at_k"] is None


def test_differences_are_paired_by_key():
    scores = RANDOM(2).normal(size=(3, 20))
    scores[0, 3] = np.nan
    array = from_numpy(scores, "model", "question")
    absent = (dim("model") == 1) & (dim("question") == 0)
    result = stats.difference(array.filter(~absent), "model", baseline=1)
    assert list(result.keys()) == [(0,), (2,)]
    for (model,), found in result.items():
        test = scipy.stats.ttest_rel(scores[model, 1:], scores[1, 1:], nan_policy="omit")
        expected = (test.pvalue, *test.confidence_interval())
        assert (found["p_value"], found["low"], found["high"]) == close(expected)
        assert (found["n"], found["missing"]) == ((18, 2) if model == 0 else (19, 1))


def test_identical_binary_scores_leave_room_for_a_difference():
    same = from_numpy(np.ones((2, 20)), "model", "question")
    found = stats.difference(same, "model", baseline=0)[(1,)]
    assert found["low"] < -0.1 < 0.1 < found["high"]
    assert found["p_value"] == 1
    assert len(stats.difference(same.filter(dim("model") == 0), "model", baseline=0)) == 0


def test_pass_at_k_is_the_mean_over_all_subsets():
    correct = (RANDOM(3).random((8, 6)) < 0.3).astype(float)
    correct[0, 2:] = np.nan
    result = stats.pass_at_k(from_numpy(correct, "problem", "sample"), [1, 3, 6, 7])
    for (k,), found in result.items():
        subsets = [list(combinations(row[~np.isnan(row)], k)) for row in correct]
        chances = [np.mean([any(subset) for subset in each]) for each in subsets if each]
        assert found["pass_at_k"] == (close(np.mean(chances)) if chances else None)
        assert (found["n"], found["missing"]) == (len(chances), 8 - len(chances))


def test_kappa_and_its_standard_error():
    random = RANDOM(4)
    first = random.choice(3, 60, p=[0.6, 0.3, 0.1])
    second = np.where(random.random(60) < 0.6, first, random.choice(3, 60))
    one, other = (
        listed(str, *map(str, first), "0", "0"),
        listed(str | None, *map(str, second), None),
    )
    found = stats.agreement(one, other).item()
    expected = cohens_kappa(scipy.stats.contingency.crosstab(first, second).count)
    assert found["kappa"] == close(expected.kappa)
    assert found["kappa_se"] == close(expected.std_kappa * (60 / 59) ** 0.5)
    assert (found["agreement"], found["n"], found["missing"]) == (
        close((first == second).mean()),
        60,
        2,
    )


def test_perfect_agreement():
    labels = listed(bool, *[True, False] * 10)
    found = stats.agreement(labels, labels).item()
    assert 0.5 < found["kappa_low"] < found["low"] < found["kappa"] == found["kappa_high"] == 1
    constant = listed(bool, True, True)
    assert stats.agreement(constant, constant).item()["kappa"] is None


def test_mistakes_name_their_cause():
    scores = from_numpy(np.full((3, 2), 0.5), "question", "sample")
    for error, message, call in [
        (ArrayTypeError, "cluster='question'", lambda: stats.mean(scores)),
        (ArrayTypeError, "no dimension 'model'", lambda: stats.mean(scores, by="model")),
        (ArrayTypeError, "twice", lambda: stats.mean(scores, by="sample", cluster="sample")),
        (ArrayTypeError, "field", lambda: stats.mean(scores.select({"x": value()}))),
        (ValueError, "0.95", lambda: stats.mean(scores, confidence=95)),
        (ValueError, "1 or more", lambda: stats.pass_at_k(scores, 0)),
        (QueryError, r"\(0, 0\) is 0.5", lambda: stats.wilson(scores, cluster=None)),
        (QueryError, "baseline 7", lambda: stats.difference(scores, "sample", baseline=7)),
        (ArrayTypeError, "same dim", lambda: stats.agreement(scores, scores.sel({"sample": 0}))),
    ]:
        with pytest.raises(error, match=message):
            call()
