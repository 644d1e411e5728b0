"""The project, store and jobs that a command is about: those of the working directory."""

import shlex
from pathlib import Path

from fxtr.cli.exits import Mistake
from fxtr.project.baselines import baseline_for
from fxtr.project.errors import JobNotFoundError, NoStoreError
from fxtr.project.jobs import Job
from fxtr.project.settings import Project
from fxtr.store.store import Store


def this_project() -> Project:
    return Project.find(Path.cwd())


def existing_store(project: Project | None = None) -> Store:
    """The project's store. It is never created."""
    project = project or this_project()
    try:
        return project.open_store(create=False)
    except NoStoreError as error:
        raise NoStoreError(f"{error}{_store_nearby(project.directory)}") from None


def store_if_any(empty: str) -> tuple[Store | None, str]:
    """For a listing: the store, and what to say if there is nothing to list."""
    try:
        return existing_store(), empty
    except NoStoreError as error:
        return None, str(error)


def find_job(name: str) -> Job:
    return Job.find(existing_store(), name)


def find_job_to_show(name: str) -> Job:
    """`fxtr show` takes a job and then nodes, and it is easy to leave out the job."""
    store = existing_store()
    try:
        return Job.find(store, name)
    except JobNotFoundError:
        if any(node.path == name for node in Job.find(store).nodes()):
            raise Mistake(f"Name the job first: fxtr show latest {shlex.quote(name)}") from None
        raise


def job_before(job: Job) -> Job:
    if (row := baseline_for(job.row, job.store.jobs.find())) is None:
        raise Mistake(f"Job {job.short_id} is the only one, so there is none to compare it with.")
    return Job(job.store, row)


def _store_nearby(directory: Path) -> str:
    """A script that is in no project keeps its results beside itself."""
    below = (store.parent for store in sorted(directory.glob("*/.fxtr")))
    above = (folder for folder in directory.parents if (folder / ".fxtr").is_dir())
    found = next(below, None) or next(above, None)
    return f" There are results nearby: try fxtr -C {shlex.quote(str(found))} …" if found else ""
