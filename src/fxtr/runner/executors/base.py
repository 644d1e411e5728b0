"""What the scheduler asks of the executor that each step has."""

import math
from abc import ABC, abstractmethod
from collections import deque
from typing import TYPE_CHECKING

from fxtr.experiment.steps import Step
from fxtr.runner.queues import TaskQueue
from fxtr.runner.slots import SlotHolder

if TYPE_CHECKING:
    from fxtr.runner.job_run import JobRun


class Executor(ABC):
    uses_job_slots = True
    parked_weight = 1  # how much one of its parked calls counts towards the job's limit on them

    def __init__(self, run: "JobRun", step: Step) -> None:
        self.run = run
        self.step = step
        self.loop = run.agenda.loop
        self.timeout = step.options.timeout
        self.batch_size = step.options.batch_size or 1
        self.slots_held = 0
        self.parked = 0
        self.line: deque[TaskQueue] = deque()  # the tasks that wait for it to have room
        self.resuming: deque[SlotHolder] = deque()  # the parked that want a slot again
        run.scheduler.executors.append(self)

    @abstractmethod
    def start(self, queue: TaskQueue, slots: int) -> int:
        """Fill up to this many slots from the queue, and say how many calls that took."""

    @property
    def limit(self) -> float:
        """How many slots the step may hold."""
        return self.step.options.max_concurrency or math.inf

    def halt(self) -> None:  # noqa: B027
        """The job starts nothing new. Calls that are running go on."""

    @abstractmethod
    def close(self) -> None:
        """The job is over."""
