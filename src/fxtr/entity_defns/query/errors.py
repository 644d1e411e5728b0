"""The error that queries raise, and wording that its messages share."""

from collections.abc import Iterable

from fxtr.entity_defns.errors import ArrayError


class QueryError(ArrayError):
    """A query is malformed, or failed on its data."""


def brief(thing: object) -> str:
    """A `repr` short enough for a message."""
    text = repr(thing)
    return text if len(text) <= 160 else f"{text[:100]} … {text[-50:]}"


def unknown(kind: str, name: object, known: Iterable[str]) -> QueryError:
    names = list(known)
    choices = f"the {kind}s are {brief(names)}" if names else f"there are no {kind}s"
    return QueryError(f"There is no {kind} {brief(name)}: {choices}.")
