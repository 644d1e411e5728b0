"""The mean of each group, with a standard error that allows for clusters, and its intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxtr.project.columns import last_rows
from fxtr.project.key_sets import KeySet
from fxtr.stats.columns import Floats
from fxtr.stats.student import normal_critical, t_critical

Interval = tuple[Floats, Floats]

NO_SPREAD = 1e-12
"""A standard error of scores from -1 to 1 that is below this is rounding error."""


class Groups:
    """Which group, and which cluster, each row belongs to."""

    def __init__(self, keys: KeySet, by: Sequence[str], cluster: Sequence[str]) -> None:
        self.of_row = keys.only(by).numbers()
        self.keys = keys.only(by).take(last_rows(self.of_row)) if by else KeySet({}, 1)
        self.count = self.keys.size
        self._cluster_of_row = (
            keys.only([*by, *cluster]).numbers() if cluster else np.arange(keys.size)
        )
        self._of_cluster = self.of_row[last_rows(self._cluster_of_row)]

    def total(self, values: NDArray[Any]) -> Floats:
        return np.bincount(self.of_row, values, self.count).astype(np.float64)

    def total_over_clusters(self, values: NDArray[Any]) -> Floats:
        return np.bincount(self._of_cluster, values, self.count).astype(np.float64)

    def cluster_totals(self, values: NDArray[Any]) -> Floats:
        return np.bincount(self._cluster_of_row, values).astype(np.float64)

    def are_binary(self, values: Floats) -> NDArray[np.bool_]:
        """For each group, whether its values are all 0 or 1."""
        return np.equal(self.total(~np.isnan(values) & (values != 0) & (values != 1)), 0)


class Estimate:
    """Each group's mean of the values that are not NaN. Undefined results are NaN.

    The variance is the cluster-robust one with the factor G / (G - 1), for G clusters. With one
    value in each cluster, that is the usual standard error.
    """

    @np.errstate(all="ignore")
    def __init__(self, groups: Groups, values: Floats, confidence: float) -> None:
        present = ~np.isnan(values)
        self.n = groups.total(present)
        self.missing = groups.total(~present)
        rough = groups.total(np.where(present, values, 0)) / self.n
        # A second pass removes the rounding error of the first, so equal values have no spread.
        self.mean = (
            rough + groups.total(np.where(present, values - rough[groups.of_row], 0)) / self.n
        )
        residuals = groups.cluster_totals(np.where(present, values - self.mean[groups.of_row], 0))
        self.clusters = groups.total_over_clusters(groups.cluster_totals(present) > 0)
        correction = np.where(self.clusters > 1, self.clusters / (self.clusters - 1), np.nan)
        self.se = np.sqrt(correction * groups.total_over_clusters(residuals**2)) / self.n
        self.z = normal_critical(confidence)
        counts, position = np.unique(self.clusters, return_inverse=True)
        critical = [t_critical(confidence, int(g) - 1) if g > 1 else np.nan for g in counts]
        self.t = np.array(critical)[position]

    def t_interval(self) -> Interval:
        return self.mean - self.t * self.se, self.mean + self.t * self.se

    def binary_interval(self) -> Interval:
        """Wilson's interval for values of 0 and 1, allowing for clusters."""
        plain = wilson_interval(self.mean, self.n, self.z)
        return choose(self.clusters == self.n, plain, self.bounded_interval(self.n))

    @np.errstate(all="ignore")
    def bounded_interval(self, trials: Floats) -> Interval:
        """Wilson's interval for a mean of values from 0 to 1 that rest on `trials` outcomes.

        The sample size is that of independent trials with this standard error. Near 0 or 1 the
        data say little of how alike a cluster's values are, so a little variance of all-or-nothing
        clusters is assumed: none at a mean of 1/2. At exactly 0 or 1, each cluster counts once.
        """
        assumed = (self.mean - 1 / 2) ** 2 / 3
        greatest = self.clusters * self.mean * (1 - self.mean) + assumed
        observed = (self.clusters * self.se) ** 2 + assumed
        effective = np.minimum(self.clusters * greatest / observed, trials)
        return wilson_interval(self.mean, effective, self.t)

    def fields(self, name: str, interval: Interval) -> dict[str, NDArray[Any]]:
        counts = {"n": self.n.astype(np.int64), "missing": self.missing.astype(np.int64)}
        return {name: self.mean, "se": self.se, "low": interval[0], "high": interval[1], **counts}


def choose(condition: NDArray[np.bool_], chosen: Interval, other: Interval) -> Interval:
    return np.where(condition, chosen[0], other[0]), np.where(condition, chosen[1], other[1])


@np.errstate(all="ignore")
def wilson_interval(share: Floats, size: Floats, critical: Floats | float) -> Interval:
    weight = critical**2 / size
    centre = (share + weight / 2) / (1 + weight)
    reach = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    # The bounds are exactly 0 and 1 where the share is, whatever the rounding.
    low = np.where(share == 0, 0 * reach, centre - reach)
    return low, np.where(share == 1, 1 + 0 * reach, centre + reach)
