"""What steps and workflows have in common: a function, a name and a signature."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from fxtr.experiment.code import capture
from fxtr.experiment.signatures import Signature


class Definition:
    __wrapped__: Callable[..., Any]

    def __init__(
        self, function: Callable[..., Any], name: str | None, signature: Signature
    ) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise TypeError(f"name= must be non-empty text; got {name!r}.")
        functools.update_wrapper(self, function)
        capture(function)
        self.function = function
        self.name = name or _default_name(function)
        self.has_default_name = name is None
        self.signature = signature
        self.description = inspect.getdoc(function) or ""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function directly, outside any job and cache, as a unit test would."""
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} {self.name}>"


def defining_scope() -> Mapping[str, object]:
    """The local names where a decorator is being applied, which annotations may mention."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return dict(frame.f_locals) if frame is not None else {}


def _default_name(function: Callable[..., Any]) -> str:
    """A script's steps are named as if it were imported, so both ways share a cache."""
    module = function.__module__
    if module in ("__main__", "__mp_main__"):
        scope = getattr(inspect.unwrap(function), "__globals__", {})
        if scope.get("__spec__") is not None:
            module = scope["__spec__"].name
        elif "__file__" in scope:
            module = Path(scope["__file__"]).stem
    return f"{module}.{function.__qualname__}"
