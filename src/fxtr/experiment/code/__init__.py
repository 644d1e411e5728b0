"""Code identity: a digest of a step, and of the project's code and constants that it reaches.

`sources` finds the syntax of a running function and `usage` lists the names in it. `symbols`
follows those names, hashing data with `values`, which sees objects through `objects`. `mutations`
finds what steps change as they run, and `state` remembers how it started. `survey` puts them
together for one job.
"""

from fxtr.experiment.code.identity import CodeIdentity, Symbol, changes
from fxtr.experiment.code.registry import capture, mark_workflow
from fxtr.experiment.code.survey import Survey, identify

__all__ = ["CodeIdentity", "Survey", "Symbol", "capture", "changes", "identify", "mark_workflow"]
