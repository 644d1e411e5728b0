"""Moving a job between stores, as one file."""

from pathlib import Path

from fxtr.core.atomic_files import replacing
from fxtr.project.cache_entries import adopt_results
from fxtr.project.errors import ProjectClientError
from fxtr.project.jobs import Job
from fxtr.project.settings import PathLike
from fxtr.store.job_files.exporting import job_parts
from fxtr.store.job_files.framing import SIGNATURE, JobFileError, Reader, write_parts
from fxtr.store.job_files.importing import add_job
from fxtr.store.store import Store


def export_job(job: Job, path: PathLike) -> None:
    """Write the job, its code and all that it reaches. The file appears whole or not at all."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        raise ProjectClientError(f"{target} is not a file. Name one, such as {job.short_id}.fxtr.")
    try:
        if target.exists() and not _may_replace(target):
            raise ProjectClientError(
                f"{target} exists and is not a job file, so it was left alone. Name another, such"
                f" as {job.short_id}.fxtr. To export rows instead: fxtr show --output FILE"
            )
        with replacing(target) as partial, partial.open("xb") as file:
            write_parts(file, job_parts(job.store, job.row))
    except OSError as error:
        raise ProjectClientError(
            f"{target} cannot be written: {error.strerror}. Choose another path."
        ) from None


def _may_replace(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) in (b"", SIGNATURE)


def import_job(store: Store, path: PathLike, *, adopt_cache: bool = False) -> Job:
    """Add a file's job to the store, unless it is there already. Nothing in the file is executed.

    With `adopt_cache`, its results also enter the cache, wherever that has none of its own.
    """
    source = Path(path).expanduser()
    try:
        with source.open("rb") as file:
            id = add_job(store, Reader(file))
    except OSError as error:
        raise ProjectClientError(f"{source} cannot be read: {error.strerror or error}.") from None
    except JobFileError as error:
        raise ProjectClientError(f"{source} {error} Nothing was imported.") from None
    job = Job.find(store, id)
    if adopt_cache:
        adopt_results(job)
    return job
