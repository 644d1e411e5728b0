"""What the cache holds at one site, read a batch at a time and only as far as it is needed."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fxtr.experiment.code import changes
from fxtr.runner.cells import split_tokens
from fxtr.store.cache import Cache
from fxtr.store.records import ROW_BITS, ROW_MASK, Batch, Entries, Recipe


class Earlier(NamedTuple):
    """A saved call, as a new one at its address needs to know it."""

    recipe: Recipe
    request: bytes
    seconds: float
    cost: float


class History:
    def __init__(self, cache: Cache, site: str, keys: Sequence[bytes]) -> None:
        """Sees only the batches that may hold one of `keys`, until it is widened."""
        self._cache = cache
        self._site = site
        self._keys: Sequence[bytes] | None = keys
        self._last_batch = 0
        self._batches: dict[int, Batch] = {}
        self._entries: dict[int, Entries] = {}
        # Each index comes with how many of the batches it has taken in.
        self._by_request: dict[str, tuple[dict[bytes, int], int]] = {}
        self._by_key: tuple[dict[bytes, int], int] = ({}, 0)
        self.refresh()

    def widen(self, *, again: bool = False) -> None:
        """See every batch. With `again`, also those that a refresh has passed over."""
        if self._keys is not None or again:
            self._keys, self._last_batch = None, 0
            self._batches, self._by_request, self._by_key = {}, {}, ({}, 0)
            self.refresh()

    def refresh(self, skip: tuple[str, int] | None = None) -> bool:
        """Whether there are new batches, other than those of the job and attempt `skip`."""
        found = self._cache.batches_at(self._site, self._last_batch)
        if found:
            self._last_batch = found[-1].id
        found = [each for each in found if not each.failed and (each.job, each.attempt) != skip]
        if found and self._keys is not None:
            found = overlapping(found, self._keys)
        self._batches.update((batch.id, batch) for batch in found)
        return bool(found)

    def by_request(self, identity: str, equivalents: frozenset[str]) -> dict[bytes, int]:
        """The numbers of the entries that a recipe may reuse. Its own come first, oldest first."""
        index, seen = self._by_request.get(identity) or ({}, 0)
        if seen < len(self._batches):
            new = [(self._recipe(batch).identity, batch) for batch in self._since(seen)]
            usable = [batch for made_by, batch in new if made_by == identity]
            usable += [batch for made_by, batch in new if made_by in equivalents]
            for batch, entries in self._load(usable):
                requests, numbers = _in_cache(batch, entries.requests)
                deque(map(index.setdefault, requests, numbers), maxlen=0)
            self._by_request[identity] = index, len(self._batches)
        return index

    def by_key(self) -> dict[bytes, int]:
        """The number of the newest entry at each address."""
        index, seen = self._by_key
        if seen < len(self._batches):
            for batch, entries in self._load(self._since(seen)):
                index.update(zip(*_in_cache(batch, entries.keys()), strict=True))
            self._by_key = index, len(self._batches)
        return index

    def results(self, numbers: Iterable[int]) -> list[bytes]:
        entries = self._entries
        return [entries[number >> ROW_BITS].results[number & ROW_MASK] for number in numbers]

    def earlier(self, number: int) -> Earlier:
        id = number >> ROW_BITS
        return read_entry(self._recipe(self._batches[id]), self._entries[id], number & ROW_MASK)

    def _since(self, seen: int) -> list[Batch]:
        return list(self._batches.values())[seen:]

    def _recipe(self, batch: Batch) -> Recipe:
        return self._cache.recipe(batch.recipe)

    def _load(self, batches: list[Batch]) -> Iterator[tuple[Batch, Entries]]:
        self._entries |= self._cache.entries(b.id for b in batches if b.id not in self._entries)
        return ((batch, self._entries[batch.id]) for batch in batches)


def overlapping(batches: Iterable[Batch], keys: Iterable[bytes]) -> list[Batch]:
    """The batches whose bounds admit one of `keys`."""
    ordered = sorted(keys)
    return [
        batch
        for batch in batches
        if (first := bisect_left(ordered, batch.low)) < len(ordered)
        and ordered[first] <= batch.high
    ]


def read_entry(recipe: Recipe, entries: Entries, row: int) -> Earlier:
    cost = entries.notes[row].cost if row in entries.notes else 0.0
    return Earlier(recipe, entries.requests[row], entries.microseconds[row] / 1e6, cost)


def differences(old: Earlier, recipe: Recipe, request: bytes, same_code: bool) -> list[str]:
    """Why a saved call does not answer a request: "input question", "RUBRIC in judge.py"."""
    before = _arguments(old.recipe, old.request)
    now = _arguments(recipe, request) if request else before
    found = [f"input {name}" for name in before | now if before.get(name) != now.get(name)]
    if old.recipe.step != recipe.step:
        found.append(f"the step (it was {old.recipe.step})")
    elif not same_code and old.recipe.code.digest != recipe.code.digest:
        found += changes(old.recipe.code, recipe.code) or ["the step's code"]
    if old.recipe.output != recipe.output:
        found.append("the result's type")
    return found or ["the inputs' names or types"]


def _arguments(recipe: Recipe, request: bytes) -> dict[str, tuple[str, bytes]]:
    tokens = split_tokens(request, len(recipe.arguments))
    pairs = zip(recipe.arguments.items(), tokens, strict=True)
    return {name: (type, token) for (name, type), token in pairs}


def _in_cache(batch: Batch, column: list[bytes]) -> tuple[Sequence[bytes], Sequence[int]]:
    """A column's rows that have not been cleared, and their entries' numbers."""
    first = batch.id << ROW_BITS
    if not batch.cleared:
        return column, range(first, first + len(column))
    rows = sorted(set(range(len(column))).difference(batch.cleared))
    return [column[row] for row in rows], [first + row for row in rows]
