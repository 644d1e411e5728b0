"""The clients that a script gets when the command line runs it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from fxtr.cli.exits import Mistake
from fxtr.cli.inputs import read_inputs
from fxtr.cli.places import existing_store
from fxtr.cli.scripts import StopScript
from fxtr.experiment.workflows import Workflow
from fxtr.project.client import JobHandle, ProjectClient
from fxtr.project.errors import NoStoreError
from fxtr.project.jobs import Job
from fxtr.project.launches import DEFAULT_ROOT, LaunchKeywords, RunKeywords, find_workflow
from fxtr.project.plans import Plan
from fxtr.project.settings import Project

Inputs = Mapping[str, object] | None


@dataclass
class Order:
    """What the command line asks of each launch, and what has come of it."""

    inputs: Mapping[str, str]
    options: dict[str, Any]
    only_plan: bool = False
    clients: int = 0
    plans: list[Plan] = field(default_factory=list)

    def client(self, project: Project, max_concurrency: int | None = None) -> ProjectClient:
        self.clients += 1
        if not self.only_plan:
            return _Overriding(self, project, max_concurrency)
        return _Planning(self, without_new_store(project), max_concurrency)


class _Unsaved(Project):
    @property
    def home(self) -> Path:
        return Path(self._scratch.name)

    def shared_database(self) -> None:
        return None

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="fxtr-", ignore_cleanup_errors=True)


def without_new_store(project: Project) -> Project:
    """If the project has no store, a twin whose store is thrown away."""
    try:
        existing_store(project).close()
    except NoStoreError:
        return _Unsaved(project.directory, project.settings)
    return project


class _Overriding(ProjectClient):
    """The command line's inputs and options take the place of the script's."""

    def __init__(self, order: Order, project: Project, max_concurrency: int | None) -> None:
        super().__init__(project, max_concurrency)
        self._order = order

    async def submit(
        self, workflow: Workflow | str, inputs: Inputs = None, **options: Unpack[LaunchKeywords]
    ) -> JobHandle:
        given = self._inputs(workflow, inputs)
        return await super().submit(workflow, given, **self._options(options))

    async def plan(
        self, workflow: Workflow | str, inputs: Inputs = None, **options: Unpack[LaunchKeywords]
    ) -> Plan:
        given = self._inputs(workflow, inputs)
        return await super().plan(workflow, given, **self._options(options))

    async def resume(self, job_id: object, **options: Unpack[RunKeywords]) -> JobHandle:
        if self._order.inputs or self._order.options.keys() - RunKeywords.__optional_keys__:
            raise Mistake(
                "The script resumes a job, which keeps its inputs, root, label and limit."
            )
        return await super().resume(job_id, **self._options(options))

    def _options(self, own: Mapping[str, object]) -> dict[str, Any]:
        return {**own, **self._order.options}

    def _inputs(self, workflow: Workflow | str, own: Inputs) -> Inputs:
        if not self._order.inputs:
            return own
        if not isinstance(workflow, Workflow):
            workflow = find_workflow(self.project, workflow)
        return read_inputs(self._order.inputs, workflow, own or {}, self._store)


class _Planning(_Overriding):
    """A launch is planned instead, and ends the script, which has no result to go on with."""

    async def submit(
        self, workflow: Workflow | str, inputs: Inputs = None, **options: Unpack[LaunchKeywords]
    ) -> JobHandle:
        self._order.plans.append(await self.plan(workflow, inputs, **options))
        raise StopScript

    async def resume(self, job_id: object, **options: Unpack[RunKeywords]) -> JobHandle:
        raise Mistake("The script resumes a job, and only a launch can be planned.")


class Halting(ProjectClient):
    """Starts nothing, for when only a file's definitions are wanted.

    On the way to the launch of `job`, the script's earlier launches get the jobs that they made.
    """

    def __init__(self, project: Project, job: Job | None) -> None:
        super().__init__(project)
        self._job = job

    async def submit(
        self, workflow: Workflow | str, inputs: Inputs = None, **options: Unpack[LaunchKeywords]
    ) -> JobHandle:
        launch = (getattr(workflow, "name", workflow), options.get("root", DEFAULT_ROOT))
        if self._job is None or launch == (self._job.workflow_name, self._job.root):
            raise StopScript
        for job in await self.list_jobs():
            earlier = job.spec.created < self._job.spec.created
            if earlier and (job.workflow_name, job.root) == launch and job.state == "succeeded":
                return JobHandle(job)
        raise StopScript

    async def resume(self, job_id: object, **options: Unpack[RunKeywords]) -> JobHandle:
        raise StopScript
