"""Views that a project registers for its entities and its workflows' results."""

from collections.abc import Callable
from typing import Any, TypeVar

from fxtr.experiment.workflows import Workflow

View = Callable[..., Any]
V = TypeVar("V", bound=View)

ENTITY_VIEWS: dict[str, tuple[type, View]] = {}  # by tag
RESULT_VIEWS: dict[str, View] = {}  # by workflow name


def view(target: type | Workflow) -> Callable[[V], V]:
    """Show an entity class, or a workflow's result, with the decorated function.

    The function is given the entity, or the result array and, if it has such a parameter, `job`.
    It returns Markdown text, a table (an array, a data frame or a list of dicts), an Altair
    chart, or a list of these. The viewer finds it by importing the project's `modules`.
    """
    if not isinstance(target, Workflow) and not getattr(target, "fxtr_type", None):
        raise TypeError(
            f"view() takes an entity class or a workflow, as in @view(Verdict); got {target!r}."
        )

    def register(function: V) -> V:
        if isinstance(target, Workflow):
            RESULT_VIEWS[target.name] = function
        else:
            ENTITY_VIEWS[vars(target)["fxtr_type"]] = target, function
        return function

    return register
