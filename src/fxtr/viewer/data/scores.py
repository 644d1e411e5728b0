"""Guessing which column says how well a row did. It only ever sets a default."""

from collections.abc import Iterable

from fxtr.viewer.data.sheet import Column

_NAMES = ("score", "correct", "accuracy", "reward", "passed")
_ABOUT_AN_ESTIMATE = ("low", "high", "se", "n", "missing")


def score_of(columns: Iterable[Column]) -> Column | None:
    measures = [column for column in columns if column.is_measure]
    measures.sort(key=lambda column: column.name in _ABOUT_AN_ESTIMATE)
    named = (each for each in measures if each.name.lower().endswith(_NAMES))
    return next(named, measures[0] if measures else None)
