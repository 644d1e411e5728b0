"""The mapping rule: which calls there are, and which rows each one reads. Keys alone decide."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fxtr.core.wording import counted, named_key
from fxtr.entity_defns.array import ArrayError
from fxtr.experiment.addresses import Key
from fxtr.experiment.graph import Join
from fxtr.runner.cells import picker
from fxtr.runner.rows import ONE_KEY, Keys

MAX_CALLS = 20_000_000
_SAMPLE_KEYS = 3


class JoinError(ArrayError):
    """The keys of a node's inputs do not line up."""


@dataclass(slots=True)
class Slices:
    """How one input's rows are shared out."""

    of_call: Sequence[int]  # a range only if calls and slices correspond one to one
    groups: list[list[int]] | None  # each slice's rows; None if each row is a slice


@dataclass(slots=True)
class Alignment:
    keys: Keys
    slices: dict[str, Slices]  # an input that has no mapped dimension is not here


@dataclass(slots=True)
class _Projection:
    """An input's distinct keys over the mapped dimensions that it has."""

    names: tuple[str, ...]
    keys: list[Key]
    groups: list[list[int]] | None


def align(
    inputs: Mapping[str, tuple[tuple[str, ...], Keys]],
    over: tuple[str, ...],
    join: Join,
    replicas: Sequence[Key] = (),
) -> Alignment:
    """Align inputs, given as their dimensions and keys, that each have a mapped dimension."""
    if not inputs and not replicas:
        return Alignment(ONE_KEY, {})
    projections = {each: _project(*each, over) for each in dict.fromkeys(inputs.values())}
    calls = _natural_join(list(projections.values()), over)
    slices = {each: _share_out(found, calls, over) for each, found in projections.items()}
    if join == "exact":
        _check_exact({name: (projections[each], slices[each]) for name, each in inputs.items()})

    if replicas:
        copies = math.prod(map(len, replicas))
        _check_size(len(calls) * copies)
        tails = list(itertools.product(*replicas))
        calls = [key + tail for key in calls for tail in tails]
        for each in slices.values():
            each.of_call = [index for index in each.of_call for _ in range(copies)]
    shared = (keys for _, keys in projections if keys.tuples is calls)
    return Alignment(
        next(shared, Keys(calls)), {name: slices[each] for name, each in inputs.items()}
    )


def _project(names: tuple[str, ...], keys: Keys, over: tuple[str, ...]) -> _Projection:
    mapped = tuple(name for name in over if name in names)
    if mapped == names:
        return _Projection(mapped, keys.tuples, None)
    projected = map(picker(names, mapped), keys.tuples)
    if len(mapped) == len(names):
        return _Projection(mapped, list(projected), None)
    groups: dict[Key, list[int]] = {}
    for row, key in enumerate(projected):
        groups.setdefault(key, []).append(row)
    return _Projection(mapped, list(groups), list(groups.values()))


def _natural_join(projections: list[_Projection], over: tuple[str, ...]) -> list[Key]:
    names: tuple[str, ...] = ()
    keys: list[Key] = [()]
    while projections:
        # The most constraining input goes first, so no needless cross product is ever built.
        other = max(projections, key=lambda p: (len(set(p.names) & set(names)), len(p.names)))
        projections = [each for each in projections if each is not other]
        if not names:
            names, keys = other.names, other.keys
        elif other.names != names or other.keys != keys:
            names, keys = _join_pair(names, keys, other)
    if names != over:
        keys = list(map(picker(names, over), keys))
    ordered = sorted(keys)
    return keys if ordered == keys else ordered


def _join_pair(
    names: tuple[str, ...], keys: list[Key], other: _Projection
) -> tuple[tuple[str, ...], list[Key]]:
    shared = [name for name in other.names if name in names]
    new = tuple(name for name in other.names if name not in names)
    shared_of, new_of = picker(other.names, shared), picker(other.names, new)
    tails: dict[Key, list[Key]] = {}
    for key in other.keys:
        tails.setdefault(shared_of(key), []).append(new_of(key))
    matches = [tails.get(key, ()) for key in map(picker(names, shared), keys)]
    _check_size(sum(map(len, matches)))
    pairs = zip(keys, matches, strict=True)
    return names + new, [key + tail for key, found in pairs for tail in found]


def _share_out(projection: _Projection, calls: list[Key], over: tuple[str, ...]) -> Slices:
    if projection.names == over and projection.keys == calls:
        return Slices(range(len(calls)), projection.groups)
    index = dict(zip(projection.keys, itertools.count()))
    of_call = list(map(index.__getitem__, map(picker(over, projection.names), calls)))
    return Slices(of_call, projection.groups)


def _check_exact(inputs: Mapping[str, tuple[_Projection, Slices]]) -> None:
    problems = []
    for name, (projection, slices) in inputs.items():
        used = slices.of_call if isinstance(slices.of_call, range) else set(slices.of_call)
        if len(used) < len(projection.keys):
            dropped = [key for index, key in enumerate(projection.keys) if index not in used]
            others = {other: found for other, (found, _) in inputs.items() if other != name}
            problems.append(_explain(name, projection.names, dropped, others))
    if problems:
        raise JoinError(
            "The inputs do not have the same keys.\n"
            + "".join(f"  {problem}\n" for problem in problems)
            + 'Add the missing rows, or pass join="inner" to run only the keys that all have.'
        )


def _explain(
    name: str, names: tuple[str, ...], dropped: list[Key], others: Mapping[str, _Projection]
) -> str:
    def lacks(other: _Projection) -> bool:
        shared = [each for each in other.names if each in names]
        has = set(map(picker(other.names, shared), other.keys))
        return not has.issuperset(map(picker(names, shared), dropped))

    lacking = " or ".join(repr(other) for other, found in others.items() if lacks(found))
    samples = "; ".join(named_key(names, key) for key in dropped[:_SAMPLE_KEYS])
    count = counted(len(dropped), "key")
    more = "; …" if len(dropped) > _SAMPLE_KEYS else ""
    return f"{name!r} has {count} with no match in {lacking or 'the others'}: {samples}{more}"


def _check_size(calls: int) -> None:
    if calls > MAX_CALLS:
        raise JoinError(
            f"This would make {calls:,} rows, and the limit for one node is {MAX_CALLS:,}."
            " Dimensions with different names cross: rename() those that are the same thing, or"
            " split the job."
        )
