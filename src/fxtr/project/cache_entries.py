"""Listing, clearing and keeping cache entries."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Literal, get_args

from fxtr.experiment.addresses import Address, AddressPattern, Key, parse_keys
from fxtr.project.errors import ProjectClientError
from fxtr.project.jobs import Job
from fxtr.store.records import ROW_BITS, ROW_MASK
from fxtr.store.store import Store

EntryState = Literal["completed", "running", "failed", "abandoned"]


@dataclass(frozen=True, slots=True)
class CacheEntry:
    """An address has one entry for each combination of inputs and code that it has seen."""

    address: Address
    step_name: str
    state: EntryState
    job_id: str
    saved: float | None = None
    seconds: float | None = None
    numbers: tuple[int, ...] = ()  # of its rows in the store: several attempts may have failed

    @property
    def cache_address(self) -> str:
        return str(self.address)


def list_entries(
    store: Store,
    prefix: str | None = None,
    *,
    addresses: Collection[str] | None = None,
    step: str | None = None,
    state: str | None = None,
    conflicts_in: object = None,
) -> Iterator[CacheEntry]:
    """The entries that meet every condition given, in order of address."""
    if state is not None and state not in get_args(EntryState):
        raise ValueError(f"state must be one of {get_args(EntryState)}; got {state!r}.")
    if isinstance(addresses, str):
        raise TypeError("addresses is a list. For one address and all under it, give the prefix.")
    pattern = None if prefix is None else AddressPattern(prefix)
    exact = None if addresses is None else set(map(Address.parse, addresses))
    if conflicts_in is not None:
        held = {Address.parse(c.cache_address) for c in Job.find(store, conflicts_in).conflicts()}
        exact = held if exact is None else exact & held
    unfinished = _unfinished(store)
    sites = {*store.cache.sites(), *unfinished} if exact is None else {each.site for each in exact}

    def covers(site: str, text: bytes, key: Key) -> bool:
        return (pattern is None or pattern.covers_key(key)) and (
            exact is None or Address(site, text) in exact
        )

    for site in sorted(site for site in sites if pattern is None or pattern.covers_site(site)):
        for entry in _entries_at(store, site, unfinished.get(site, []), partial(covers, site)):
            if step in (None, entry.step_name) and state in (None, entry.state):
                yield entry


def clear_entries(store: Store, entries: Collection[CacheEntry]) -> int:
    """Jobs keep the results that they took. Returns how many entries were removed."""
    saved = [entry for entry in entries if entry.numbers]
    store.cache.set_cleared(_by_batch([n for entry in saved for n in entry.numbers]), True)
    return len(saved)


def keep_results(job: Job) -> int:
    """Declare harmless the code changes that held a job's calls back. Returns how many it frees."""
    conflicts = job.conflicts()
    keepable = [conflict for conflict in conflicts if conflict.old_identity]
    if not conflicts:
        raise ProjectClientError(
            f"Job {job.short_id} has no conflicts, so there is nothing to keep."
        )
    if not keepable:
        raise ProjectClientError(
            f"These results cannot be kept, since more than code changed: {conflicts[0].reason}."
            f" To rerun them: fxtr resume {job.short_id} --overwrite-cache-conflicts"
        )
    job.store.cache.declare_equivalent({(c.old_identity, c.new_identity) for c in keepable})
    return len(keepable)


def adopt_results(job: Job) -> int:
    """Put a job's results in the cache, as after importing or clearing. Counts those added."""
    numbers = []
    for index in map(job.call_index, job.steps()):
        numbers += index.numbers[~index.failed].tolist()
    return job.store.cache.set_cleared(_by_batch(numbers), False)


def _by_batch(numbers: list[int]) -> dict[int, list[int]]:
    rows: dict[int, list[int]] = {}
    for number in numbers:
        rows.setdefault(number >> ROW_BITS, []).append(number & ROW_MASK)
    return rows


def _entries_at(
    store: Store, site: str, unfinished: list[CacheEntry], covers: Callable[[bytes, Key], bool]
) -> Iterator[CacheEntry]:
    """In order of key. Rows are sorted as numbers, and become entries only when asked for."""
    batches = {batch.id: batch for batch in store.cache.batches_at(site)}
    columns = store.cache.entries(batches)
    texts = [entry.address.key for entry in unfinished]
    numbers = [~index for index in range(len(unfinished))]
    for id, batch in batches.items():
        keys, cleared = columns[id].keys(), set(batch.cleared)
        kept = [row for row in range(len(keys)) if row not in cleared]
        texts += map(keys.__getitem__, kept)
        numbers += [id << ROW_BITS | row for row in kept]
    rows = zip(texts, parse_keys(texts), numbers, strict=True)
    ordered = sorted((row for row in rows if covers(row[0], row[1])), key=itemgetter(1))
    for text, at_address in groupby(ordered, key=itemgetter(0)):
        found: dict[object, CacheEntry] = {}
        for _, _, number in at_address:
            if number < 0:
                found[number] = unfinished[~number]
                continue
            id, row = number >> ROW_BITS, number & ROW_MASK
            batch, recipe = batches[id], store.cache.recipe(batches[id].recipe)
            call = (recipe.identity, columns[id].requests[row], batch.failed)
            found[call] = CacheEntry(
                Address(site, text),
                recipe.step,
                "failed" if batch.failed else "completed",
                batch.job,
                batch.saved,
                columns[id].microseconds[row] / 1e6,
                (*found[call].numbers, number) if call in found else (number,),
            )
        # Once an address has a result, the attempts at it are of no more interest.
        yield from [each for each in found.values() if each.state == "completed"] or found.values()


def _unfinished(store: Store) -> dict[str, list[CacheEntry]]:
    """The calls last seen running in jobs that are alive, or that died without a word."""
    found: dict[str, list[CacheEntry]] = {}
    for row in store.jobs.find():
        for site, key, step in row.running:
            state: EntryState = "running" if row.alive else "abandoned"
            found.setdefault(site, []).append(CacheEntry(Address(site, key), step, state, row.id))
    return found
