"""The client that every front uses: `fxtr.run`, `run_job`, `launch_cli` and the command line."""

import asyncio
import uuid
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Unpack

import msgspec

from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.array import Array
from fxtr.experiment.storage import EntityStorage, Objects
from fxtr.experiment.workflows import Workflow
from fxtr.project import archives, cache_entries, project_arrays, signals
from fxtr.project.cache_entries import CacheEntry
from fxtr.project.errors import JobNotFinishedError, JobNotFoundError, ProjectClientError
from fxtr.project.jobs import Job, JobID, JobStatus
from fxtr.project.launches import (
    Launch,
    LaunchKeywords,
    RunKeywords,
    find_workflow,
    prepare,
    with_options,
)
from fxtr.project.plans import Plan, read_plan
from fxtr.project.project_arrays import ArraySnapshot
from fxtr.project.settings import PathLike, Project
from fxtr.runner.guard import Guard
from fxtr.runner.job_run import JobRun
from fxtr.runner.journal import SavingJournal
from fxtr.store.jobs import JobBusyError
from fxtr.store.owners import Owner
from fxtr.store.records import JobOptions, Outcome

__all__ = [
    "JobHandle",
    "JobID",
    "JobNotFinishedError",
    "JobNotFoundError",
    "ProjectClient",
    "ProjectClientError",
]

_POLL_SECONDS = 0.2


class JobHandle:
    """A job that is running in this process, running elsewhere, or over."""

    def __init__(self, job: Job, run: JobRun | None = None) -> None:
        self.job = job
        self.job_id = job.job_id
        self.run = run
        self._task = asyncio.create_task(run.run()) if run else None

    @property
    def outcome(self) -> Outcome | None:
        """How it ended in this process, even if the store could not take that."""
        task = self._task
        return task.result() if task and task.done() and not task.cancelled() else None

    async def status(self) -> JobStatus:
        status, outcome = self.job.status, self.outcome
        if outcome is not None and self.job.row.outcome is None and status.state == "stopped":
            return replace(status, reason=outcome.reason)
        return status

    async def wait(self) -> JobStatus:
        """The final status."""
        await self.until_over()
        return await self.status()

    async def until_over(self) -> None:
        if self._task is not None:
            await asyncio.wait([self._task])
            return
        while self.job.state == "running":
            await asyncio.sleep(_POLL_SECONDS)

    async def cancel(self) -> None:
        """Ask the job to stop. It can be resumed."""
        if self.run is not None and not self.run.is_over:
            self.run.interrupt("It was cancelled.")
        elif self.job.state == "running":
            self.job.store.jobs.request_cancel(self.job_id)

    async def result(self) -> Array[Any]:
        return self.job.result


class ProjectClient(EntityStorage):
    def __init__(self, project: Project, max_concurrency: int | None = None) -> None:
        self.project = project
        self._defaults = with_options(
            JobOptions(project.settings.max_concurrency, project.settings.executor),
            {"max_concurrency": max_concurrency},
        )
        self._store = project.open_store()
        self._started: list[JobHandle] = []

    @property
    def objects(self) -> Objects:
        return self._store.objects

    async def close(self) -> None:
        """Stop the jobs that this client started and that are still running."""
        for handle in self._started:
            assert handle.run is not None
            handle.run.interrupt("Its client was closed before it finished.")
        for handle in self._started:
            await handle.until_over()
        self._store.close()

    async def submit(
        self,
        workflow: Workflow | str,
        inputs: Mapping[str, object] | None = None,
        **options: Unpack[LaunchKeywords],
    ) -> JobHandle:
        """Start a job. Inputs are arrays, references to arrays, entities or single values."""
        launch = prepare(self.project, self.objects, workflow, inputs or {}, options)
        owner = self._store.jobs.create(str(uuid.uuid4()), launch.spec, launch.inputs.values())
        return self._start(launch, owner)

    async def resume(self, job_id: object, **options: Unpack[RunKeywords]) -> JobHandle:
        """Retry what a stopped job left unfinished. It keeps the results that it has."""
        job = Job.find(self._store, job_id)
        if job.state == "succeeded":
            raise ProjectClientError(
                f"Job {job.short_id} has succeeded: there is nothing to resume."
            )
        # Leave to overwrite covers the changes that the user knew of, not later ones.
        changes = {"overwrite_cache_conflicts": False, **options}
        spec = msgspec.structs.replace(job.spec, options=with_options(job.spec.options, changes))
        inputs = {name: job.load(EntityID(raw), Array) for name, raw in spec.inputs.items()}
        workflow = find_workflow(self.project, spec.workflow)
        inputs = prepare(self.project, self.objects, workflow, inputs, {}).inputs
        try:
            owner = self._store.jobs.reopen(job.job_id, spec)
        except JobBusyError as error:
            raise ProjectClientError(str(error)) from None
        return self._start(Launch(workflow, inputs, spec), owner)

    async def plan(
        self,
        workflow: Workflow | str,
        inputs: Mapping[str, object] | None = None,
        **options: Unpack[LaunchKeywords],
    ) -> Plan:
        """What `submit` would do. No step runs and nothing is saved."""
        run = self._run(prepare(self.project, self.objects, workflow, inputs or {}, options), None)
        await run.run()
        return read_plan(run)

    def _start(self, launch: Launch, owner: Owner) -> JobHandle:
        try:
            job = Job.find(self._store, owner.job)
            run = self._run(launch, SavingJournal(self._store, owner, job.row.attempt))
        except BaseException:
            self._store.owners.leave(owner)
            raise
        signals.watch(run)
        handle = JobHandle(job, run)
        self._started = [*(each for each in self._started if each.outcome is None), handle]
        return handle

    def _run(self, launch: Launch, journal: SavingJournal | None) -> JobRun:
        settings, options = self.project.settings, launch.spec.options
        options = with_options(self._defaults, msgspec.structs.asdict(options))
        guard = Guard(settings.rerun_freely_seconds, settings.rerun_freely_cost)
        return JobRun(
            self._store,
            launch.workflow,
            launch.inputs,
            msgspec.structs.replace(launch.spec, options=options),
            Guard() if options.overwrite_cache_conflicts else guard,
            journal,
        )

    async def job(self, job_id: object) -> JobHandle:
        """By its ID, the start of its ID, its label, or "latest"."""
        return JobHandle(Job.find(self._store, job_id))

    async def list_jobs(self) -> list[Job]:
        """Newest first."""
        return [Job(self._store, row) for row in self._store.jobs.find()]

    async def export_job(self, job_id: object, path: PathLike) -> None:
        """Write one file with the job, its code and all that it reaches."""
        await asyncio.to_thread(archives.export_job, Job.find(self._store, job_id), path)

    async def import_job(self, path: PathLike, *, adopt_cache: bool = False) -> Job:
        """Add an exported job. With `adopt_cache`, its results also fill gaps in the cache."""
        return await asyncio.to_thread(
            archives.import_job, self._store, path, adopt_cache=adopt_cache
        )

    async def list_cache_entries(
        self,
        prefix: str | None = None,
        *,
        step: str | None = None,
        state: str | None = None,
        conflicts_in: object = None,
    ) -> list[CacheEntry]:
        """A prefix matches whole names, and `*` in it any one key: `v1/answer[model:*]`."""
        entries = cache_entries.list_entries(
            self._store, prefix, step=step, state=state, conflicts_in=conflicts_in
        )
        return list(entries)

    async def clear_cache_entries(
        self,
        prefix: str | None = None,
        *,
        addresses: Collection[str] | None = None,
        conflicts_in: object = None,
        step: str | None = None,
        state: str | None = None,
    ) -> int:
        """Remove entries from the cache, though not from jobs that have them, and count them."""
        entries = cache_entries.list_entries(
            self._store,
            prefix,
            addresses=addresses,
            step=step,
            state=state,
            conflicts_in=conflicts_in,
        )
        return cache_entries.clear_entries(self._store, list(entries))

    async def create_array(self, name: str, type: object) -> ArraySnapshot:
        """Add an empty project array."""
        return project_arrays.create(self._store, name, Array.from_items([], type))

    async def replace_array(self, name: str, rows: Array[Any]) -> ArraySnapshot:
        return project_arrays.replace(self._store, name, rows)

    async def upsert_rows(self, name: str, rows: Array[Any]) -> ArraySnapshot:
        return project_arrays.upsert(self._store, name, rows)

    async def snapshot_array(self, name: str, version: int | None = None) -> ArraySnapshot:
        """The rows as they are now, or were in an earlier version, frozen for use as an input."""
        return project_arrays.snapshot(self._store, name, version)
