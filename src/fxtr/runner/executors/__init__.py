"""Where calls run.

`in_process` runs them in the launcher. `remote` hands them, in `errands`, to a `pool` of workers,
which `processes` or `ray_cluster` starts. The step gets there by `shipping`, large inputs by
`cargo`, and a `connection` speaks to the `worker` at the other end.
"""

import asyncio
import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

from fxtr.experiment.steps import Step
from fxtr.runner.executors.base import Executor
from fxtr.runner.executors.in_process import LocalExecutor
from fxtr.runner.executors.threads import Threads

if TYPE_CHECKING:
    from fxtr.runner.executors.hosts import Host
    from fxtr.runner.executors.pool import Pool
    from fxtr.runner.job_run import JobRun

_CLEAN_UP_SECONDS = 1.0


class Executors:
    """A job's executors. None starts a thread or a worker until it has a call to make."""

    def __init__(self, run: "JobRun") -> None:
        self._run = run
        self._threads = Threads(run.agenda.context)
        self._cancelled: set[asyncio.Task[None]] = set()
        self._of_step: dict[Step, Executor] = {}
        self._pools: dict[object, Pool] = {}

    def for_step(self, step: Step) -> Executor:
        if step not in self._of_step:
            self._of_step[step] = self._choose(step)
        return self._of_step[step]

    def _choose(self, step: Step) -> Executor:
        name = step.options.executor or self._run.spec.options.executor or "thread"
        if name == "thread":
            return LocalExecutor(self._run, step, self._threads)
        from fxtr.runner.executors.remote import RemoteExecutor

        return RemoteExecutor(self._run, step, self._pool(name, step))

    def _pool(self, name: str, step: Step) -> "Pool":
        """Steps share workers if they ask the same of them."""
        from fxtr.runner.executors.pool import Pool

        resources = {n: amount for n, amount in (step.options.resources or {}).items() if amount}
        resources = resources or {"CPU": 1}
        key = frozenset(resources.items()) if name == "ray" else name
        if key not in self._pools:
            self._pools[key] = Pool(self._run, _host(name, resources), self._pools.values())
        return self._pools[key]

    def keep_until_done(self, cancelled: asyncio.Task[None]) -> None:
        self._cancelled.add(cancelled)
        cancelled.add_done_callback(self._cancelled.discard)

    async def close(self) -> None:
        self._threads.close()
        if self._cancelled:
            await asyncio.wait(self._cancelled, timeout=_CLEAN_UP_SECONDS)


def _host(name: str, resources: dict[str, float]) -> "Host":
    if name == "process":
        if os.name != "posix":
            raise ValueError(
                'executor="process" needs Linux or macOS. Use "thread" or "ray", or WSL.'
            )
        from fxtr.runner.executors.processes import ProcessHost

        return ProcessHost()
    if find_spec("ray") is None:
        raise ImportError('executor="ray" needs Ray. Install it with: pip install ray')
    from fxtr.runner.executors.ray_cluster import RayHost

    return RayHost(resources)
