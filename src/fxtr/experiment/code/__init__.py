"""Code identity: a digest of a step, and of the project's code and constants that it reaches.

`sources` finds the syntax of a running function and `usage` lists the names in it. `symbols`
follows those names, hashing data with `values`, which sees objects through `objects`. `mutations`
finds what steps change as they run, and `state` remembers how it started.
"""

from fxtr.experiment.code.identity import CodeIdentity, Symbol, changes
from fxtr.experiment.code.registry import capture
from fxtr.experiment.code.symbols import identify

__all__ = ["CodeIdentity", "Symbol", "capture", "changes", "identify"]
