"""`fxtr.run`, `fxtr.plan` and `fxtr.job`: blocking fronts on the client."""

from collections.abc import Mapping
from typing import Unpack

from fxtr.experiment.workflows import Workflow
from fxtr.project.jobs import Job
from fxtr.project.launches import LaunchKeywords
from fxtr.project.plans import Plan
from fxtr.project.running import block_on, follow, open_local_client
from fxtr.project.settings import PathLike, Project


def run(
    workflow: Workflow | str,
    inputs: Mapping[str, object] | None = None,
    *,
    anchor: PathLike | None = None,
    **options: Unpack[LaunchKeywords],
) -> Job:
    """Run a job to its end. Raises JobNotFinishedError, which has `.job`, unless it succeeds.

    inputs: arrays, references to arrays, entities or single values, by name.
    anchor: a path in the project; by default the running script or the working directory.
    root: the start of every cache address. Jobs with the same root share results.
    label: a note that listings show.
    max_concurrency: how many calls run at once; 32 by default.
    executor: where steps run that do not say: "thread", "process" or "ray".
    max_cost: dollars after which no new call starts.
    limit: how many keys of a dimension to run, as in {"task": 5}.
    overwrite_cache_conflicts: rerun changed calls however much they cost.
    """

    async def launch() -> Job:
        async with open_local_client(anchor) as client:
            return await follow(client, await client.submit(workflow, inputs, **options))

    return block_on(launch())


def plan(
    workflow: Workflow | str,
    inputs: Mapping[str, object] | None = None,
    *,
    anchor: PathLike | None = None,
    **options: Unpack[LaunchKeywords],
) -> Plan:
    """What `run` would do with the same arguments. No step runs."""

    async def look() -> Plan:
        async with open_local_client(anchor) as client:
            return await client.plan(workflow, inputs, **options)

    return block_on(look())


def job(id_or_prefix: object = "latest", *, anchor: PathLike | None = None) -> Job:
    """A past or running job of the project, by the start of its ID or by its label."""
    return Job.find(Project.find(anchor).open_store(create=False), id_or_prefix)
