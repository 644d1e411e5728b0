"""Deciding, for the calls at one site, which are answered by the cache and which are made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fxtr.experiment.addresses import MAX_SITE_BYTES, Address
from fxtr.runner.history import History

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun
    from fxtr.runner.step_node import StepNode
    from fxtr.runner.tasks import Task

_REPEAT = "an equal call in this job"


class CacheAddressReuseError(Exception):
    """One job asked for different things at one address."""


@dataclass(slots=True)
class Wanted:
    """Calls of one node that are ready, and the request that each makes."""

    node: "StepNode"
    calls: Sequence[int]
    requests: list[bytes]

    def only(self, positions: Sequence[int]) -> "Wanted":
        calls, requests = self.calls, self.requests
        return Wanted(self.node, [calls[i] for i in positions], [requests[i] for i in positions])

    def keys(self) -> list[bytes]:
        return list(map(self.node.address_keys.__getitem__, self.calls))


class Site:
    """Calls are made only under the site's claim, which is given up whenever it is idle."""

    def __init__(self, run: "JobRun", name: str, keys: Sequence[bytes]) -> None:
        if len(name.encode()) > MAX_SITE_BYTES:
            raise ValueError(
                f"This node's address is over {MAX_SITE_BYTES:,} bytes long without its keys."
                " Use shorter names, or nest fewer workflows."
            )
        self.name = name
        self.history = History(run.store.cache, name, keys)
        self.claimed = False
        self.unfinished = 0  # calls that are queued or running
        self.journaled = 0
        self._run = run
        self._requested: dict[str, dict[bytes, bytes]] = {}  # by recipe identity, then key
        self._rival = ""
        self._blocked: list[Wanted] = []  # by another launcher's claim
        self._repeats: list[Wanted] = []
        self._has_repeats = False
        self._kept: dict[bytes, tuple[int, bytes]] = {}  # from the job's earlier attempts

    @property
    def is_idle(self) -> bool:
        return not self.unfinished and self.journaled == self._run.journal.saved_at_site[self.name]

    @property
    def is_waiting(self) -> bool:
        return bool(self._blocked or self._repeats)

    def request(self, wanted: Wanted) -> None:
        wanted = self._take_saved(self._take_kept(self._set_repeats_aside(wanted)))
        if not wanted.calls or self._run.scheduler.halted:
            return
        if self.claimed or self._run.is_plan:
            wanted.node.make(wanted)
            return
        first = not self._blocked
        self._blocked.append(wanted)
        if first:
            self._try_claim()
        else:
            wanted.node.wait(self._rival, len(wanted.calls))

    def poll(self) -> None:
        """Look again at the calls that wait for someone else's result."""
        if self._blocked:
            for wanted in self._blocked:
                wanted.node.wait(self._rival, -len(wanted.calls))
            self._try_claim()
        if self._repeats:
            settled = self.is_idle and not self._blocked
            self.history.refresh()
            repeats, self._repeats = self._repeats, []
            failures = self.history.failures(self._run.attempt_id) if settled else {}
            for wanted in repeats:
                wanted.node.wait(_REPEAT, -len(wanted.calls))
                rest = self._take_saved(wanted)
                if settled:
                    _share_failures(rest, failures)
                else:
                    self._follow(rest)

    def _try_claim(self) -> None:
        rival = self._run.claim(self)
        own = None if self._has_repeats else self._run.attempt_id
        if self.history.refresh(skip=own):
            self._blocked = [w for w in map(self._take_saved, self._blocked) if w.calls]
        if rival is None:
            self.claimed = True
            blocked, self._blocked = self._blocked, []
            for wanted in blocked:
                wanted.node.make(wanted)
        else:
            self._rival = f"job {rival.job[:8]} (process {rival.process} on {rival.host})"
            for wanted in self._blocked:
                wanted.node.wait(self._rival, len(wanted.calls))

    def _take_kept(self, wanted: Wanted) -> Wanted:
        earlier = self._run.earlier
        return wanted if earlier is None else earlier.take_kept(wanted, self._kept)

    def _take_saved(self, wanted: Wanted) -> Wanted:
        """Answer what the cache can, and return the rest."""
        index = wanted.node.task.reusable()
        if not index:
            return wanted
        numbers = list(map(index.get, wanted.requests))
        missing = [i for i, number in enumerate(numbers) if number is None]
        calls = wanted.calls
        if missing:
            calls = [call for call, number in zip(calls, numbers, strict=True) if number]
        found = list(filter(None, numbers))
        wanted.node.reuse(calls, found, self.history.results(found))
        return wanted.only(missing)

    def _set_repeats_aside(self, wanted: Wanted) -> Wanted:
        """Overriding prefixes let two nodes share an address: the later follows the earlier."""
        task, keys = wanted.node.task, wanted.keys()
        own = self._requested.setdefault(task.recipe.identity, {})
        if all(known.keys().isdisjoint(keys) for known in self._requested.values() if known):
            own.update(zip(keys, wanted.requests, strict=True))
            return wanted
        first, repeated = [], []
        for position, (key, request) in enumerate(zip(keys, wanted.requests, strict=True)):
            if own.get(key) == request:
                repeated.append(position)
            elif any(key in known for known in self._requested.values()):
                wanted.node.fail(self._reuse_error(task, key))
            else:
                own[key] = request
                first.append(position)
        if repeated:
            if not self._has_repeats:
                self._has_repeats = True
                self.history.widen(again=True)
            self._follow(self._take_saved(self._share_kept(self._take_kept(wanted.only(repeated)))))
        return wanted.only(first)

    def _share_kept(self, wanted: Wanted) -> Wanted:
        found = list(map(self._kept.get, wanted.requests))
        calls = [call for call, kept in zip(wanted.calls, found, strict=True) if kept]
        shared = list(filter(None, found))
        wanted.node.reuse(calls, [number for number, _ in shared], [cell for _, cell in shared])
        return wanted.only([position for position, kept in enumerate(found) if not kept])

    def _follow(self, wanted: Wanted) -> None:
        if self._run.is_plan:  # the job would take them from the cache
            wanted.node.tally.progress.cached += len(wanted.calls)
        elif wanted.calls:
            self._repeats.append(wanted)
            self._run.watched.add(self)
            wanted.node.wait(_REPEAT, len(wanted.calls))

    def _reuse_error(self, task: "Task", key: bytes) -> CacheAddressReuseError:
        return CacheAddressReuseError(
            f"{Address(self.name, key)} is already used in this job with other inputs or another"
            f" step than {task.step.name}. Give each its own override_cache_address_prefix."
        )


def _share_failures(wanted: Wanted, failures: dict[bytes, int]) -> None:
    """Repeats fail with the call that they follow. If that was never made, they stay unanswered."""
    node, pairs = wanted.node, zip(wanted.calls, wanted.requests, strict=True)
    if failed := {call: failures[request] for call, request in pairs if request in failures}:
        keys = [node.keys[call] for call in failed]
        node.run.journal.add_record(node.tally, "calls", keys, list(failed.values()))
        node.give_up(list(failed))
