"""Means, shares and pass@k."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.query import QueryError, QueryMethods
from fxtr.entity_defns.query.methods import Result
from fxtr.entity_defns.schema import ArrayType, Dim
from fxtr.project.key_sets import KeySet
from fxtr.stats.columns import Floats, floats, to_array
from fxtr.stats.estimates import Estimate, Groups, choose
from fxtr.stats.request import (
    CONFIDENCE,
    Cluster,
    Names,
    dimensions,
    grouping,
    numbers,
    result_type,
    start,
)

_K = Dim("k", int)


def mean(
    scores: QueryMethods[Result],
    *,
    by: Names = (),
    cluster: Cluster = ...,
    confidence: float = CONFIDENCE,
) -> Result:
    """The mean of bools or numbers: `mean`, `se`, `low`, `high`, `n` and `missing`.

    The interval is Student's t or, for a group whose values are all 0 or 1, Wilson's.
    """
    query = numbers(scores)
    options = grouping(query.type, by, cluster, confidence)
    return start(query, mean_of, result_type(query.type, options["by"], "mean"), **options)


def wilson(
    correct: QueryMethods[Result],
    *,
    by: Names = (),
    cluster: Cluster = ...,
    confidence: float = CONFIDENCE,
) -> Result:
    """`mean` for bools, or 0 and 1, with Wilson's interval. Any other value is an error."""
    query = numbers(correct)
    options = grouping(query.type, by, cluster, confidence)
    return start(query, wilson_of, result_type(query.type, options["by"], "mean"), **options)


def pass_at_k(
    correct: QueryMethods[Result],
    k: int | Sequence[int],
    *,
    sample: str = "sample",
    by: Names = (),
    cluster: Cluster = ...,
    confidence: float = CONFIDENCE,
) -> Result:
    """The chance that at least one of `k` samples solves a problem, by the unbiased estimator.

    `sample` is the dimension of attempts, and the other dimensions identify a problem. The fields
    are `pass_at_k`, `se`, `low`, `high`, `n` and `missing`; the last two count problems, and one
    with fewer than `k` scored samples is missing. A list for `k` adds the dimension "k".
    """
    query = numbers(correct)
    options = grouping(query.type, by, cluster, confidence, dimensions(query.type, sample))
    k = sorted(set(map(operator.index, k))) if isinstance(k, Sequence) else operator.index(k)
    if (min(k, default=0) if isinstance(k, list) else k) < 1:
        raise ValueError(f"k is a number of samples, 1 or more, or a list of them; not {k!r}.")
    type = _pass_type(query.type, options["by"], k)
    return start(query, pass_at_k_of, type, k=k, sample=sample, **options)


def mean_of(
    scores: Array[Any], by: Sequence[str], cluster: Sequence[str], confidence: float
) -> Array[Any]:
    values = floats(scores.table["value"])
    groups = Groups(KeySet.of(scores), by, cluster)
    estimate = Estimate(groups, values, confidence)
    interval = choose(groups.are_binary(values), estimate.binary_interval(), estimate.t_interval())
    type = result_type(scores.type, by, "mean")
    return to_array(type, groups.keys, estimate.fields("mean", interval))


def wilson_of(correct: Array[Any], **options: Any) -> Array[Any]:
    _outcomes(correct)
    return mean_of(correct, **options)


def pass_at_k_of(
    correct: Array[Any],
    k: int | list[int],
    sample: str,
    by: Sequence[str],
    cluster: Sequence[str],
    confidence: float,
) -> Array[Any]:
    outcomes = _outcomes(correct)
    problems = Groups(KeySet.of(correct), [n for n in correct.type.names if n != sample], ())
    scored, wrong = problems.total(~np.isnan(outcomes)), problems.total(outcomes == 0)
    groups = Groups(problems.keys, by, cluster)
    results = []
    for draws in k if isinstance(k, list) else [k]:
        estimate = Estimate(groups, _chance_of_a_pass(scored, wrong, draws), confidence)
        # Samples beyond k make a problem's estimate steadier than one trial of 0 or 1.
        trials = groups.total(np.where(scored >= draws, scored / draws, 0))
        interval = choose(
            trials == estimate.n, estimate.binary_interval(), estimate.bounded_interval(trials)
        )
        results.append(estimate.fields("pass_at_k", interval))
    keys = groups.keys
    if isinstance(k, list):
        keys = KeySet.listed([_K], [(draws,) for draws in k]).join(keys)
    fields = {name: np.concatenate([result[name] for result in results]) for name in results[0]}
    return to_array(_pass_type(correct.type, by, k), keys, fields)


def _pass_type(type: ArrayType, by: Sequence[str], k: int | list[int]) -> ArrayType:
    return result_type(type, by, "pass_at_k", added=[_K] if isinstance(k, list) else [])


def _chance_of_a_pass(scored: Floats, wrong: Floats, draws: int) -> Floats:
    """1 - C(wrong, draws) / C(scored, draws), as a product that cannot overflow."""
    enough = scored >= draws
    all_wrong = np.where(enough, 1.0, np.nan)
    for drawn in range(draws if enough.any() else 0):
        all_wrong[enough] *= np.maximum(wrong[enough] - drawn, 0) / (scored[enough] - drawn)
    return 1 - all_wrong


def _outcomes(correct: Array[Any]) -> Floats:
    values = floats(correct.table["value"])
    if len(others := np.flatnonzero(~np.isnan(values) & (values != 0) & (values != 1))):
        ((key, value),) = correct.take([int(others[0])]).items()
        raise QueryError(
            f"Expected bools, or 0 and 1, but the value at {key} is {value}. "
            "Say what counts as correct, as in scores.select(value() >= 0.5)."
        )
    return values
