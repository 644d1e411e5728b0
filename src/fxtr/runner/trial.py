"""`limit=`: a run over the first keys of some dimensions, whose calls the full run reuses."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from fxtr.entity_defns.array import Array
from fxtr.entity_defns.schema import ArrayType, Dim
from fxtr.experiment.addresses import Key
from fxtr.runner.rows import Rows


class Trial:
    """A dimension is cut where it first appears, so all that follows from it stays aligned."""

    def __init__(self, limit: Mapping[str, int], inputs: Collection[Array[Any]]) -> None:
        self._limit = limit
        self.unseen = set(limit)
        self._first_of_inputs = {name: _first(inputs, name, count) for name, count in limit.items()}

    def replicas(self, dims: Sequence[Dim], keys: Sequence[Key]) -> Sequence[Key]:
        if not self._limit:
            return keys
        self.unseen.difference_update(dim.name for dim in dims)
        return [each[: self._limit.get(dim.name)] for dim, each in zip(dims, keys, strict=True)]

    def introduced(self, type: ArrayType, inherited: Iterable[ArrayType]) -> set[str]:
        """The limited dimensions of `type` that none of `inherited` has."""
        if not self._limit:
            return set()
        self.unseen.difference_update(type.names)
        return set(type.names).intersection(self._limit).difference(*(t.names for t in inherited))

    def explain_unseen(self) -> str:
        return (
            f"limit= names {sorted(self.unseen)}, but no array in the job has such a dimension"
            " before its first call. Check the spelling."
        )

    def cut(self, source: Rows, names: Collection[str]) -> Rows:
        result = Rows(source.agenda, source.type)
        source.when_done(lambda: result.set_array(self._cut(source.array(), names)))
        return result

    def _cut(self, array: Array[Any], names: Collection[str]) -> Array[Any]:
        keys = array.plain_keys()
        rows: Sequence[int] = range(len(keys))
        for name in names:
            kept = self._first_of_inputs[name] or _first([array], name, self._limit[name])
            position = array.type.names.index(name)
            rows = [row for row in rows if keys[row][position] in kept]
        return array.take(rows)


def _first(arrays: Iterable[Array[Any]], name: str, count: int) -> set[int | str]:
    keys = {
        key[position]
        for array in arrays
        for position, each in enumerate(array.type.names)
        if each == name
        for key in array.plain_keys()
    }
    return set(sorted(keys, key=lambda key: (isinstance(key, str), key))[:count])
