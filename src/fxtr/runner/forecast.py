"""What a job would do: the same runner, counting the calls that it would make."""

from collections import Counter
from dataclasses import dataclass, field

from fxtr.runner.history import Earlier, differences
from fxtr.runner.sites import Wanted
from fxtr.runner.step_node import StepNode
from fxtr.runner.tally import Tally
from fxtr.runner.tasks import Task

_SAMPLE_CALLS = 1000


@dataclass
class NodeForecast:
    new: int = 0
    changed: int = 0
    undecided: int = 0  # saved, but reusable only if inputs yet to be computed come out the same
    reasons: Counter[str] = field(default_factory=Counter)
    seconds: float | None = 0.0  # for the new and changed calls; None with nothing to go by
    cost: float | None = 0.0


class Forecast:
    def __init__(self) -> None:
        self.nodes: dict[Tally, NodeForecast] = {}
        self._unready: dict[StepNode, set[int]] = {}
        self._new: Counter[Task] = Counter()

    def expect(self, node: StepNode) -> None:
        self.nodes.setdefault(node.tally, NodeForecast())
        self._unready[node] = set(range(len(node.keys)))

    def note_ready(self, wanted: Wanted) -> None:
        self._unready[wanted.node].difference_update(wanted.calls)

    def note_missing(self, wanted: Wanted, replaced: dict[int, Earlier]) -> None:
        task = wanted.node.task
        self._new[task] += len(wanted.calls) - len(replaced)
        for position, old in replaced.items():
            self._note_changed(task, old, wanted.requests[position])

    def finish(self) -> None:
        """Judge the calls whose inputs depend on calls that were not made, and add estimates."""
        unready: dict[Task, list[bytes]] = {}
        for node, calls in self._unready.items():
            unready.setdefault(node.task, []).extend(node.address_keys[call] for call in calls)
        for task, keys in unready.items():
            current = task.reusable_by_key() if keys else {}
            others = [key for key in keys if key not in current]
            self.nodes[task.tally].undecided += len(keys) - len(others)
            for old in task.site.history.newest(others):
                if old is None:
                    self._new[task] += 1
                else:
                    self._note_changed(task, old, b"")
        for task, count in (+self._new).items():
            self._note_new(task, count)

    def _note_changed(self, task: Task, old: Earlier, request: bytes) -> None:
        node = self.nodes[task.tally]
        node.changed += 1
        node.reasons.update(differences(old, task.recipe, request, task.accepts(old.recipe)))
        self._add(node, old.seconds, old.cost)

    def _note_new(self, task: Task, count: int) -> None:
        node, history = self.nodes[task.tally], task.site.history
        node.new += count
        history.widen()
        if sample := history.sample(_SAMPLE_CALLS):
            scale = count / len(sample)
            seconds, cost = sum(e.seconds for e in sample), sum(e.cost for e in sample)
            self._add(node, seconds * scale, cost * scale)
        else:
            node.seconds = node.cost = None

    @staticmethod
    def _add(node: NodeForecast, seconds: float, cost: float) -> None:
        if node.seconds is not None and node.cost is not None:
            node.seconds += seconds
            node.cost += cost
