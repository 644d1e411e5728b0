"""Where calls run."""

from typing import TYPE_CHECKING, Protocol

from fxtr.experiment.steps import Step
from fxtr.runner.executors.in_process import LoopExecutor, ThreadExecutor

if TYPE_CHECKING:
    from fxtr.runner.calls import Call
    from fxtr.runner.job_run import JobRun


class Executor(Protocol):
    def submit(self, call: "Call") -> None:
        """Run a call, time it out if it overruns, and `end` it from any thread."""

    def abort(self, call: "Call") -> None:
        """Stop, if that is possible, a call that has been ended from outside."""

    async def close(self) -> None: ...


class Executors:
    """A job's executors, each started when a step first needs it."""

    def __init__(self, run: "JobRun") -> None:
        self._run = run
        self._started: dict[type, Executor] = {}

    def for_step(self, step: Step) -> Executor:
        kind = LoopExecutor if step.is_async else ThreadExecutor
        if kind not in self._started:
            self._started[kind] = kind(self._run)
        return self._started[kind]

    async def close(self) -> None:
        for executor in self._started.values():
            await executor.close()
