"""What a job knows of each node as a whole, over all the runs of the workflow that has it."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from fxtr.store.records import Failure, NodeInfo, Progress

FIRST_CALLS = 20


@dataclass(eq=False)
class Tally:
    info: NodeInfo
    path: str  # such as "each/answer"
    progress: Progress
    children: "dict[Hashable, Tally]" = field(default_factory=dict)
    started: int = 0
    first_failures: list[Failure] = field(default_factory=list)
    abandoned: bool = False  # its first calls all failed the same way
    may_rerun: bool | None = None  # whether its conflicts may still rerun by themselves

    @property
    def keeps_values(self) -> bool:
        """Whether the job records the node's arrays whole, rather than call by call."""
        return self.info.kind in ("source", "query", "combine", "stack")

    def wait(self, reason: str, change: int) -> None:
        count = self.progress.waiting.get(reason, 0) + change
        if count:
            self.progress.waiting[reason] = count
        else:
            self.progress.waiting.pop(reason, None)

    def note_failure(self, ordinal: int, failure: Failure) -> None:
        """Calls count in the order that they started, since failures tend to end first."""
        if ordinal >= FIRST_CALLS:
            return
        self.first_failures.append(failure)
        if len(self.first_failures) == FIRST_CALLS:
            alike = len({each.cause for each in self.first_failures}) == 1
            self.abandoned = alike and not (self.progress.done or self.progress.cached)
