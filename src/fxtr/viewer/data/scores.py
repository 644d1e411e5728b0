"""Guessing which column says how well a row did. It only ever sets a default."""

from collections.abc import Iterable, Sequence

from fxtr.project.job_nodes import Node
from fxtr.project.tables import columns_of
from fxtr.viewer.data.sheet import Column

_NAMES = ("score", "correct", "accuracy", "reward", "passed")
_ABOUT_AN_ESTIMATE = ("low", "high", "se", "n", "missing")


def score_of(columns: Iterable[Column]) -> Column | None:
    measures = [column for column in columns if column.is_measure]
    measures.sort(key=lambda column: column.name in _ABOUT_AN_ESTIMATE)
    named = (each for each in measures if each.name.lower().endswith(_NAMES))
    return next(named, measures[0] if measures else None)


def wide_score(columns: Iterable[Column], nodes: Sequence[Node]) -> Column | None:
    """In a table of these nodes, that of the last step among those with the most dimensions."""
    measures = [column for column in columns if column.is_measure]
    steps = [node for node in nodes if node.info.kind not in ("input", "source")]
    for step in sorted(steps, key=lambda node: (len(node.dims), steps.index(node)), reverse=True):
        if score := score_of(each for each in measures if node_of(each, nodes) is step):
            return score
    return None


def node_of(column: Column, nodes: Sequence[Node]) -> Node:
    """The node that a column of their table comes from."""
    return next(each.node for each in columns_of(nodes) if each.name == column.path[0])
