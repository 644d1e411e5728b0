"""Statistics of pairs: differences from a baseline, and agreement between two judges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fxtr.entity_defns.array import Array, ArrayTypeError
from fxtr.entity_defns.array.arrow import int_column
from fxtr.entity_defns.query import QueryError, QueryMethods, count, dim
from fxtr.entity_defns.query.methods import Result, as_query
from fxtr.entity_defns.schema import ArrayType, Primitive, non_null
from fxtr.project.columns import numbered
from fxtr.project.key_sets import KeySet
from fxtr.stats.columns import Floats, floats, to_array
from fxtr.stats.estimates import NO_SPREAD, Estimate, Groups, Interval, choose, wilson_interval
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
from fxtr.stats.student import t_p_value

_DIFFERENCE_FIELDS = ("difference", "p_value")
_AGREEMENT_FIELDS = ("agreement", "kappa", "kappa_se", "kappa_low", "kappa_high")


def difference(
    scores: QueryMethods[Result],
    between: str,
    *,
    baseline: int | str,
    by: Names = (),
    cluster: Cluster = ...,
    confidence: float = CONFIDENCE,
) -> Result:
    """Each other key of the dimension `between` minus `baseline`, paired on all other dimensions.

    The fields are `difference`, `se`, `low`, `high`, `p_value` (two-sided), `n` and
    `missing`. The last two count pairs, and a pair is missing if either side is null or absent.
    """
    query = numbers(scores)
    options = grouping(query.type, by, cluster, confidence, dimensions(query.type, between))
    query.sel({between: baseline})  # refuses a key of the wrong type
    type = result_type(query.type, [between, *options["by"]], *_DIFFERENCE_FIELDS)
    return start(query, difference_of, type, between=between, baseline=baseline, **options)


def agreement(
    first: QueryMethods[Result],
    second: QueryMethods[Result],
    *,
    by: Names = (),
    cluster: Cluster = ...,
    confidence: float = CONFIDENCE,
) -> Result:
    """How often two judges give the same label to the same key, and Cohen's kappa.

    The fields are `agreement` with `se`, `low` and `high`; `kappa` with `kappa_se`, `kappa_low`
    and `kappa_high`; `n` and `missing`. A key is missing if either label is null or absent.
    """
    one, other = as_query(first), as_query(second)
    labels = [ArrayType(query.type.dims, non_null(query.type.schema)) for query in (one, other)]
    if not labels[0].matches(labels[1]) or not isinstance(labels[0].schema, Primitive):
        raise ArrayTypeError(
            "Expected plain labels of one type over the same dimensions, "
            f"but the arrays are {one.type} and {other.type}. Use field(), sel() or cast()."
        )
    options = grouping(one.type, by, cluster, confidence)
    type = result_type(one.type, options["by"], *_AGREEMENT_FIELDS)
    return start(one, agreement_of, type, second=other, **options)


def difference_of(
    scores: Array[Any],
    between: str,
    baseline: int | str,
    by: Sequence[str],
    cluster: Sequence[str],
    confidence: float,
) -> Array[Any]:
    keys = sorted(scores.table[f"d{scores.type.names.index(between)}"].unique().to_pylist())
    if baseline not in keys:
        raise QueryError(f"The baseline {baseline!r} is not among the keys {keys[:20]}.")
    rivals = scores.filter(dim(between) != baseline)
    # The baseline's rows, repeated under the key of each rival.
    spare = "-".join(["baseline", *scores.type.names])
    base = scores.filter(dim(between) == baseline).rename({between: spare})
    repeated = rivals.aggregate(count(), group_by=between).join(base, on=[]).sel({spare: baseline})
    pair_keys, own, others = _pairs(rivals.run(), repeated.field("right").run())
    own_scores, base_scores = floats(own), floats(others)

    groups = Groups(pair_keys, [between, *by], cluster)
    estimate = Estimate(groups, own_scores - base_scores, confidence)
    binary = groups.are_binary(own_scores) & groups.are_binary(base_scores)
    centre, se = choose(binary, _adjusted(estimate), (estimate.mean, estimate.se))
    interval = centre - estimate.t * se, centre + estimate.t * se
    fields = estimate.fields("difference", choose(binary, _clipped(interval), interval))
    fields["p_value"] = np.array(list(map(_p_value, centre, se, estimate.clusters)))
    type = result_type(scores.type, [between, *by], *_DIFFERENCE_FIELDS)
    return to_array(type, groups.keys, fields)


@np.errstate(all="ignore")
def _adjusted(estimate: Estimate) -> tuple[Floats, Floats]:
    """The centre and standard error for differences of 0 and 1, where a plain t test is too bold.

    This is Bonett and Price's adjustment: one more pair that differs in each direction.
    """
    n, centre = estimate.n, estimate.mean * estimate.n / (estimate.n + 2)
    squares = (n * estimate.se) ** 2 + n * (estimate.mean - centre) ** 2 + 2 * (1 + centre**2)
    se = np.sqrt(squares) / (n + 2)
    # Clusters that all differ alike leave room for as many others as Wilson's interval allows.
    unseen = estimate.z**2 / (estimate.clusters + estimate.z**2) / estimate.t
    return centre, np.where(estimate.se < NO_SPREAD, np.maximum(se, unseen), se)


def _p_value(centre: float, se: float, clusters: float) -> float:
    return t_p_value(centre / se, int(clusters) - 1) if se > NO_SPREAD * abs(centre) else np.nan


@np.errstate(all="ignore")
def agreement_of(
    first: Array[Any],
    second: Array[Any],
    by: Sequence[str],
    cluster: Sequence[str],
    confidence: float,
) -> Array[Any]:
    keys, one, other = _pairs(first, second)
    groups, rows = Groups(keys, by, cluster), keys.size
    same = floats(pc.equal(one, other))
    observed = Estimate(groups, same, confidence)
    interval = observed.binary_interval()

    # For each row, the share of its group to which the other judge gave this judge's label.
    both_groups = int_column(np.tile(groups.of_row, 2))
    labels = numbered([both_groups, pa.concat_arrays([one, other])], 2 * rows).reshape(2, rows)
    counts = [np.bincount(given, ~np.isnan(same), 2 * rows) for given in labels]
    shares = np.array([counts[1][labels[0]], counts[0][labels[1]]]) / observed.n[groups.of_row]
    chance = groups.total(np.where(np.isnan(same), 0, shares[0])) / observed.n
    kappa = (observed.mean - chance) / (1 - chance)

    # Kappa's standard error is that of the mean of its first-order influence on each row.
    influence = (same - (1 - kappa[groups.of_row]) * shares.sum(0)) / (1 - chance[groups.of_row])
    spread = Estimate(groups, influence, confidence)
    # Kappa is agreement rescaled, so it takes Wilson's interval for agreement of that precision.
    size = observed.mean * (1 - observed.mean) / (spread.se * (1 - chance)) ** 2
    bounds = choose(spread.se < NO_SPREAD, interval, wilson_interval(observed.mean, size, spread.t))
    low, high = _clipped(((bounds[0] - chance) / (1 - chance), (bounds[1] - chance) / (1 - chance)))
    fields = observed.fields("agreement", interval)
    fields |= {"kappa": kappa, "kappa_se": spread.se, "kappa_low": low, "kappa_high": high}
    return to_array(result_type(first.type, by, *_AGREEMENT_FIELDS), groups.keys, fields)


def _pairs(first: Array[Any], second: Array[Any]) -> tuple[KeySet, pa.Array, pa.Array]:
    """Every key of either array, with the value of each or null."""
    keys = KeySet.of(first).union(KeySet.of(second))
    return keys, keys.values_in(first), keys.values_in(second)


def _clipped(interval: Interval) -> Interval:
    return np.clip(interval[0], -1, 1), np.clip(interval[1], -1, 1)
