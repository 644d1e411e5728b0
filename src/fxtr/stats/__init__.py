"""Estimates with intervals, by dimension name.

Each function takes arrays and returns an array, or takes handles and returns a handle; queries
over either will do. These arguments mean the same everywhere:

- `by`: the dimension or dimensions to keep. There is one result for each of their keys.
- `cluster`: the dimension or dimensions whose keys are independent draws, such as the question
  when each has several samples. None says that every value is independent. It may be left out
  only when at most one dimension is averaged over.
- `confidence`: the level of the interval from `low` to `high`.

Each result counts the values that it used in `n`, and those that it could not in `missing`.
What too few values leave undefined is null.
"""

from fxtr.stats.comparisons import agreement, difference
from fxtr.stats.means import mean, pass_at_k, wilson

__all__ = ["agreement", "difference", "mean", "pass_at_k", "wilson"]
