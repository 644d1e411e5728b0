"""Where calls run.

`in_process` runs them in the launcher. Otherwise `dispatch` gathers them into `errands`, and
`remote` hands those to a `pool` of workers, which `processes` or `ray_cluster` starts. The step
gets there by `shipping`, large inputs by `cargo`, and `worker` is the other end.
"""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

from fxtr.experiment.steps import Step
from fxtr.runner.executors.in_process import LocalBatches, LoopExecutor, ThreadExecutor

if TYPE_CHECKING:
    from fxtr.runner.calls import Call
    from fxtr.runner.executors.hosts import Host
    from fxtr.runner.executors.pool import Pool
    from fxtr.runner.job_run import JobRun


class Executor(Protocol):
    def submit(self, call: "Call") -> None:
        """Run a call, time it out if it overruns, and `end` it from any thread."""

    def abort(self, call: "Call") -> None:
        """Stop, if that is possible, a call that has been ended from outside."""


class Executors:
    """A job's executors. None starts a thread or a worker until it has a call to make."""

    def __init__(self, run: "JobRun") -> None:
        self._run = run
        self._on_loop = LoopExecutor(run)
        self._threads = ThreadExecutor(run)
        self._of_step: dict[Step, Executor] = {}
        self._pools: dict[object, Pool] = {}

    def for_step(self, step: Step) -> Executor:
        if step not in self._of_step:
            self._of_step[step] = self._choose(step)
        return self._of_step[step]

    def _choose(self, step: Step) -> Executor:
        name = step.options.executor or self._run.spec.options.executor or "thread"
        if name != "thread":
            from fxtr.runner.executors.remote import RemoteStep

            return RemoteStep(self._run, step, self._pool(name, step))
        if step.options.batch_size is not None:
            return LocalBatches(self._run, step, self._on_loop, self._threads)
        return self._on_loop if step.is_async else self._threads

    def _pool(self, name: str, step: Step) -> "Pool":
        """Steps share workers if they ask the same of them."""
        from fxtr.runner.executors.pool import Pool

        resources = {n: amount for n, amount in (step.options.resources or {}).items() if amount}
        resources = resources or {"CPU": 1}
        key = frozenset(resources.items()) if name == "ray" else name
        if key not in self._pools:
            host: Host
            if name == "process":
                if os.name != "posix":
                    raise ValueError(
                        'executor="process" needs Linux or macOS. Use "thread" or "ray", or WSL.'
                    )
                from fxtr.runner.executors.processes import ProcessHost

                host = ProcessHost()
            elif find_spec("ray") is not None:
                from fxtr.runner.executors.ray_cluster import RayHost

                host = RayHost(resources)
            else:
                raise ImportError('executor="ray" needs Ray. Install it with: pip install ray')
            self._pools[key] = Pool(self._run, host, self._pools.values())
        return self._pools[key]

    async def close(self) -> None:
        self._threads.close()
        await self._on_loop.let_tasks_clean_up()
