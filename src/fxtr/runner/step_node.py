"""A mapped step: from ready rows to requests, and from results to rows."""

from collections.abc import Sequence
from functools import partial
from itertools import repeat

from fxtr.experiment.addresses import Address, join_keys
from fxtr.runner.alignment import Alignment
from fxtr.runner.arguments import Argument
from fxtr.runner.calls import Call
from fxtr.runner.cells import NULL, cell_array
from fxtr.runner.history import Earlier, differences
from fxtr.runner.mapped_node import MappedNode
from fxtr.runner.readiness import when_ready
from fxtr.runner.rows import Rows, Stacker
from fxtr.runner.sites import Wanted
from fxtr.store.records import Conflict


class StepNode(MappedNode):
    def open(self, alignment: Alignment) -> None:
        try:
            self.task = self.run.tasks.for_node(self)
        except (ValueError, ImportError) as error:
            self.fail(error)
            return
        self._own_keys = alignment.keys
        self._stacker = Stacker(self.result, alignment.keys, self.mapped.wiring.output)
        self._arguments = [
            Argument(self.inputs[name], alignment.slices.get(name), type, self.run.objects.lend)
            for name, type in self.mapped.wiring.arguments.items()
        ]
        if self.run.forecast is not None:
            self.run.forecast.expect(self)
        when_ready(self.inputs, alignment, self._request)

    def _request(self, calls: Sequence[int]) -> None:
        keys = map(self.address_keys.__getitem__, calls)
        tokens = [argument.tokens(calls) for argument in self._arguments]
        wanted = Wanted(self, calls, list(map(b"".join, zip(keys, repeat(b"\0"), *tokens))))
        if self.run.forecast is not None:
            self.run.forecast.note_ready(wanted)
        self.task.site.request(wanted)

    def reuse(
        self, calls: Sequence[int], numbers: list[int], cells: list[bytes], own: int = 0
    ) -> None:
        """Take saved results, of which an earlier attempt of this job made `own`."""
        if calls:
            keys = list(map(self.keys.__getitem__, calls))
            self.run.journal.add_record(self.tally, "calls", keys, numbers)
            self.tally.progress.cached += len(calls) - own
            self.tally.progress.done += own
            self.deliver(calls, cells)

    def deliver(self, calls: Sequence[int], cells: Sequence[bytes]) -> None:
        self.run.journal.touch(self.tally)
        output = self.mapped.wiring.output
        if not output.dims:
            self.result.fill(calls, cells)
            return
        for call, cell in zip(calls, cells, strict=True):
            array = cell_array(output, cell, self.run.objects)
            self._stacker.attach(call, Rows(self.run.agenda, output).set_array(array))

    def give_up(self, calls: Sequence[int]) -> None:
        """These calls have failed for good."""
        if self.mapped.null_on_error:
            self.tally.progress.nulled += len(calls)
            self.deliver(calls, [NULL] * len(calls))
        else:
            self.tally.progress.failed += len(calls)
            self.run.journal.touch(self.tally)

    def wait(self, reason: str, change: int) -> None:
        self.tally.wait(reason, change)
        self.run.journal.touch(self.tally)

    def make(self, wanted: Wanted) -> None:
        """Make calls that the cache cannot answer, except conflicts that would cost too much."""
        history = self.task.site.history
        newest = history.newest(wanted.keys()) if history else []
        replaced = {
            i: self.task.closest(old, wanted.requests[i]) for i, old in enumerate(newest) if old
        }
        if self.run.forecast is not None:
            self.run.forecast.note_missing(wanted, replaced)
        if replaced and not self._may_rerun(replaced):
            self._hold(wanted, replaced)
            wanted = wanted.only([i for i in range(len(wanted.calls)) if i not in replaced])
        if wanted.calls and not self.run.is_plan:
            self.task.site.unfinished += len(wanted.calls)
            self.run.scheduler.offer(self.task, len(wanted.calls), partial(self._enqueue, wanted))

    def _enqueue(self, wanted: Wanted, part: slice) -> None:
        calls = wanted.calls[part]
        cells = [argument.cells(calls) for argument in self._arguments]
        arguments = zip(*cells, strict=True) if cells else repeat(())
        requests = wanted.requests[part]
        self.run.scheduler.enqueue(self.task, map(Call, repeat(self), calls, requests, arguments))

    def _may_rerun(self, replaced: dict[int, Earlier]) -> bool:
        tally, guard = self.tally, self.run.guard
        if tally.may_rerun is None:
            tally.may_rerun = guard.affords(self._outdated())
        tally.may_rerun = tally.may_rerun and guard.affords(replaced.values())
        (guard.rerun if tally.may_rerun else guard.held).add(replaced.values())
        return tally.may_rerun

    def _outdated(self) -> list[Earlier]:
        """What other code made at this node's addresses, which conflicts whatever inputs come."""
        keys = self.address_keys
        if self.mapped.prefix is None:
            texts = self._own_keys.texts
            keys = [key for sibling in self.owner.siblings for key in join_keys(sibling, texts)]
        current = self.task.reusable_by_key()
        others = self.task.site.history.newest([key for key in keys if key not in current])
        return list(filter(None, others))

    def _hold(self, wanted: Wanted, replaced: dict[int, Earlier]) -> None:
        task, conflicts = self.task, []
        for position, old in replaced.items():
            address = Address(self.site, self.address_keys[wanted.calls[position]])
            reasons = differences(
                old, task.recipe, wanted.requests[position], task.accepts(old.recipe)
            )
            # Only results that differ in nothing but code can be kept.
            same_call = old.request == wanted.requests[position] and _same_types(old, self)
            kept = old.recipe.identity if same_call else ""
            conflicts.append(
                Conflict(
                    str(address), task.step.name, ", ".join(reasons), kept, task.recipe.identity
                )
            )
        keys = [self.keys[wanted.calls[position]] for position in replaced]
        self.run.journal.add_record(self.tally, "conflicts", keys, conflicts)
        self.tally.progress.held += len(conflicts)
        self.run.journal.touch(self.tally)


def _same_types(old: Earlier, node: StepNode) -> bool:
    new = node.task.recipe
    return (old.recipe.arguments, old.recipe.output) == (new.arguments, new.output)
