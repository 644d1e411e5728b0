"""What the cache holds at one site, read a batch at a time and only as far as it is needed."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fxtr.experiment.code import changes
from fxtr.runner.cells import split_tokens
from fxtr.store.cache import Cache
from fxtr.store.records import ROW_BITS, ROW_MASK, Batch, Entries, Recipe

_SCAN_BATCHES = 32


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
        self._entries: dict[int, Entries] = {}
        self._start_over()

    def __bool__(self) -> bool:
        return bool(self._batches)

    def widen(self, *, again: bool = False) -> None:
        """See every batch. With `again`, also those that a refresh has passed over."""
        if self._keys is not None or again:
            self._keys = None
            self._start_over()

    def _start_over(self) -> None:
        self._last_batch = 0
        self._batches: dict[int, Batch] = {}
        self._reusable: dict[str, tuple[dict[bytes, int], int]] = {}  # and the batches seen
        self._newest: dict[bytes, int] = {}
        self._unscanned: list[Batch] = []
        self.refresh()

    def refresh(self, skip: tuple[str, int] | None = None) -> bool:
        """Whether there are new batches, other than those of the job and attempt `skip`."""
        found = self._cache.batches_at(self._site, self._last_batch)
        if found:
            self._last_batch = found[-1].id
        found = [each for each in found if not each.failed and (each.job, each.attempt) != skip]
        if found and self._keys is not None:
            found = overlapping(found, self._keys)
        if found:
            self._batches.update((batch.id, batch) for batch in found)
            self._newest, self._unscanned = {}, list(self._batches.values())
        return bool(found)

    def reusable(self, identity: str, equivalents: frozenset[str]) -> dict[bytes, int]:
        """By request, the entries that a recipe may reuse. Its own come first, oldest first."""
        index, seen = self._reusable.get(identity) or ({}, 0)
        if seen < len(self._batches):
            new = [
                (self._recipe(b).identity, b) for b in islice(self._batches.values(), seen, None)
            ]
            usable = [batch for made_by, batch in new if made_by == identity]
            usable += [batch for made_by, batch in new if made_by in equivalents]
            for batch, entries in self._read(usable):
                self._entries[batch.id] = entries
                _add_absent(index, batch, entries.requests)
            self._reusable[identity] = index, len(self._batches)
        return index

    def newest(self, keys: Sequence[bytes]) -> list[Earlier | None]:
        """The latest entry at each key. Versions older than those are not read."""
        missing = set(keys).difference(self._newest) if self._unscanned else set()
        while missing and self._unscanned:
            missing.difference_update(self._scan_further())
        return [self.entry(number) if number else None for number in map(self._newest.get, keys)]

    def sample(self, count: int) -> list[Earlier]:
        """Some recent entries, as a guide to what a call here takes."""
        while len(self._newest) < count and self._unscanned:
            self._scan_further()
        numbers = list(self._newest.values())
        return list(map(self.entry, numbers[:: len(numbers) // count + 1]))

    def failures(self, attempt: tuple[str, int] | None) -> dict[bytes, int]:
        """By request, the entry of each call's last failure in one attempt at a job."""
        batches = self._cache.batches_at(self._site)
        failed = [each for each in batches if each.failed and (each.job, each.attempt) == attempt]
        found: dict[bytes, int] = {}
        for batch, entries in self._read(failed[::-1]):
            _add_absent(found, batch, entries.requests)
        return found

    def results(self, numbers: Iterable[int]) -> list[bytes]:
        entries = self._entries
        return [entries[number >> ROW_BITS].results[number & ROW_MASK] for number in numbers]

    def _scan_further(self) -> list[bytes]:
        """Take in the newest batches not yet scanned, and return the keys that they add."""
        batches = self._unscanned[: -_SCAN_BATCHES - 1 : -1]
        del self._unscanned[-_SCAN_BATCHES:]
        at_start = len(self._newest)
        for batch, entries in self._read(batches):
            before = len(self._newest)
            _add_absent(self._newest, batch, entries.keys())
            if len(self._newest) > before:
                self._entries[batch.id] = entries
        return list(islice(reversed(self._newest), len(self._newest) - at_start))

    def entry(self, number: int) -> Earlier:
        id = number >> ROW_BITS
        return read_entry(self._recipe(self._batches[id]), self._entries[id], number & ROW_MASK)

    def _recipe(self, batch: Batch) -> Recipe:
        return self._cache.recipe(batch.recipe)

    def _read(self, batches: list[Batch]) -> Iterator[tuple[Batch, Entries]]:
        fetched = self._cache.entries(b.id for b in batches if b.id not in self._entries)
        return ((batch, fetched.get(batch.id) or self._entries[batch.id]) for batch in batches)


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
    renamed = [f"the step (it was {old.recipe.step})"] * (old.recipe.step != recipe.step)
    if renamed and old.recipe.step.rpartition(".")[2] != recipe.step.rpartition(".")[2]:
        found += renamed
    elif not same_code and old.recipe.code.digest != recipe.code.digest:
        found += changes(old.recipe.code, recipe.code) or ["the step's code"]
    if old.recipe.output != recipe.output:
        found.append("the result's type")
    return found or renamed or ["the inputs' names or types"]


def _arguments(recipe: Recipe, request: bytes) -> dict[str, tuple[str, bytes]]:
    tokens = split_tokens(request, len(recipe.arguments))
    pairs = zip(recipe.arguments.items(), tokens, strict=True)
    return {name: (type, token) for (name, type), token in pairs}


def _add_absent(index: dict[bytes, int], batch: Batch, column: list[bytes]) -> None:
    """Index the numbers of a batch's entries by one of its columns, unless they are cleared."""
    first = batch.id << ROW_BITS
    numbers: Iterable[int] = range(first, first + len(column))
    if batch.cleared:
        rows = sorted(set(range(len(column))).difference(batch.cleared))
        column, numbers = [column[row] for row in rows], [first + row for row in rows]
    deque(map(index.setdefault, column, numbers), maxlen=0)
