"""`fxtr resume`: finding a job's workflow again in a new process."""

import os
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from fxtr.cli.clients import Halting
from fxtr.cli.exits import Mistake
from fxtr.cli.output import present
from fxtr.cli.places import existing_store, this_project
from fxtr.cli.scripts import execute, launching_with
from fxtr.experiment.code import changes, identify
from fxtr.experiment.workflows import WORKFLOWS
from fxtr.project.jobs import Job
from fxtr.project.progress import say
from fxtr.project.running import block_on, follow, open_local_client
from fxtr.project.settings import Project


def resume(name: str, arguments: Sequence[str], options: dict[str, Any]) -> None:
    inherited, project = set(os.environ), this_project()
    job = Job.find(existing_store(project), name)
    if job.state == "succeeded":
        raise Mistake(f"Job {job.short_id} has succeeded: there is nothing to resume.")
    if job.state == "running":
        raise Mistake(f"Job {job.short_id} is running. To stop it: fxtr jobs cancel {job.short_id}")
    if job.spec.module == "__main__":  # the script did not see .env before its launch
        for variable in set(os.environ) - inherited:
            del os.environ[variable]
    try:
        _define_workflow(project, job, arguments)
    except SystemExit:
        raise Mistake(f"The script exited before its launch. {_same_again(job)}") from None
    if job.spec.file and (drifted := _drifted(job, project.directory / job.spec.file)):
        raise Mistake(
            f"{', '.join(drifted)} is not as it was at the launch, though the script was not"
            " edited: an argument, a variable or a file that it is made from has changed. The job"
            f" would mix results of two settings. {_same_again(job)}"
        )
    if changed := _changed_code(job):
        say(f"Changed since the job last ran: {', '.join(changed)}. Its finished calls are kept.")

    async def carry_on() -> None:
        async with open_local_client(project.directory) as client:
            await follow(client, await client.resume(job.job_id, **options))

    block_on(carry_on())
    present(job.result, None, as_json=False)


def _same_again(job: Job) -> str:
    return (
        f"Give it the same arguments and environment, as in `fxtr resume {job.short_id} --"
        " ARGUMENTS`, or launch it again: calls that are still valid are reused."
    )


def _define_workflow(project: Project, job: Job, arguments: Sequence[str]) -> None:
    spec = job.spec
    if spec.file is None:
        raise Mistake(
            f"Job {job.short_id} was launched from a notebook or a prompt, where its code is. Run"
            " the cell that launched it again: finished calls are reused. Options go in that call,"
            " as in fxtr.run(..., overwrite_cache_conflicts=True)."
        )

    def halting(*_: object) -> Halting:
        return Halting(project, job)

    file = (project.directory / spec.file).resolve()
    with launching_with(halting):
        project.import_modules()
    if spec.module != "__main__" and not file.is_file():  # it may be installed elsewhere now
        with launching_with(halting), suppress(ModuleNotFoundError):
            import_module(spec.module)
    elif file.is_file():
        name = _module_name(job, file)
        if not arguments or spec.module != "__main__":
            execute(file, arguments, halting, name=name, as_main=False)
        if spec.module == "__main__" and (arguments or _needs_main_block(job, file)):
            execute(file, arguments, halting, name=name, as_main=True)
    if spec.workflow not in WORKFLOWS:
        problem = f"no longer defines {spec.workflow}" if file.is_file() else "is not there"
        raise Mistake(
            f"Job {job.short_id} was launched from {file}, which {problem}. Put it back, or launch"
            f" the workflow again with the root {job.root}: finished calls are reused."
        )


def _module_name(job: Job, file: Path) -> str:
    """Steps are named after their module, so a script run by `python -m` needs its dotted name."""
    if job.spec.module not in ("__main__", "__mp_main__"):
        return job.spec.module
    functions = [job.workflow_name, *(node.info.function for node in job.nodes())]
    parts = file.with_suffix("").parts
    names = (".".join(parts[start:]) for start in range(1, len(parts)))
    used = (name for name in names if any(each.startswith(f"{name}.") for each in functions))
    return next(used, file.stem)


def _needs_main_block(job: Job, file: Path) -> bool:
    """Whether the script defines the workflow, or sets what it reads, only when run as a script."""
    return job.workflow_name not in WORKFLOWS or bool(_drifted(job, file))


def _drifted(job: Job, file: Path) -> list[str]:
    """The file's symbols that differ from the job's, although it has not been edited since."""
    if not file.is_file() or file.stat().st_mtime >= job.spec.created:
        return []
    return [each for each in _changed_code(job) if each.endswith(f" in {file.name}")]


def _changed_code(job: Job) -> list[str]:
    recorded = next((node.info.code for node in job.nodes()), None)
    current = identify(WORKFLOWS[job.workflow_name].function)
    return changes(recorded, current) if recorded else []
