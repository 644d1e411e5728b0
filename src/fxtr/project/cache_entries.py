"""Listing, clearing and keeping cache entries."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from fxtr.experiment.addresses import Address, AddressPattern, parse_keys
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
    numbers: tuple[int, ...] = ()  # of its row in the store, and of the attempts that it supersedes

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
    sites = (
        {address.site for address in exact}
        if exact is not None
        else {*store.cache.sites(), *unfinished}
    )
    for site in sorted(sites):
        if pattern is not None and not pattern.covers_site(site):
            continue
        entries = _entries_at(store, site, unfinished.get(site, []))
        keys = parse_keys([entry.address.key for entry in entries])
        for key, entry in sorted(zip(keys, entries, strict=True), key=lambda pair: pair[0]):
            if (
                (pattern is None or pattern.covers_key(key))
                and (exact is None or entry.address in exact)
                and step in (None, entry.step_name)
                and state in (None, entry.state)
            ):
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
    for node in job.nodes():
        if node.info.kind == "step":
            calls = job.calls(node)
            numbers += [
                n for n in calls.numbers.values() if not calls.batches[n >> ROW_BITS].failed
            ]
    return job.store.cache.set_cleared(_by_batch(numbers), False)


def _by_batch(numbers: list[int]) -> dict[int, list[int]]:
    rows: dict[int, list[int]] = {}
    for number in numbers:
        rows.setdefault(number >> ROW_BITS, []).append(number & ROW_MASK)
    return rows


def _entries_at(store: Store, site: str, unfinished: list[CacheEntry]) -> list[CacheEntry]:
    batches = store.cache.batches_at(site)
    columns = store.cache.entries(batch.id for batch in batches)
    found: dict[tuple[str, bytes], CacheEntry] = {}
    for batch in batches:
        recipe, entries, cleared = (
            store.cache.recipe(batch.recipe),
            columns[batch.id],
            set(batch.cleared),
        )
        state: EntryState = "failed" if batch.failed else "completed"
        for row, (request, key) in enumerate(zip(entries.requests, entries.keys(), strict=True)):
            earlier = found.get((recipe.identity, request))
            if row not in cleared and not (
                batch.failed and earlier and earlier.state == "completed"
            ):
                numbers = (*(earlier.numbers if earlier else ()), batch.id << ROW_BITS | row)
                seconds = entries.microseconds[row] / 1e6
                found[recipe.identity, request] = CacheEntry(
                    Address(site, key), recipe.step, state, batch.job, batch.saved, seconds, numbers
                )
    completed = {entry.address for entry in found.values() if entry.state == "completed"}
    saved = [e for e in found.values() if e.state == "completed" or e.address not in completed]
    return saved + [entry for entry in unfinished if entry.address not in completed]


def _unfinished(store: Store) -> dict[str, list[CacheEntry]]:
    """The calls last seen running in jobs that are alive, or that died without a word."""
    found: dict[str, list[CacheEntry]] = {}
    for row in store.jobs.find():
        for site, key, step in row.running:
            state: EntryState = "running" if row.alive else "abandoned"
            found.setdefault(site, []).append(CacheEntry(Address(site, key), step, state, row.id))
    return found
