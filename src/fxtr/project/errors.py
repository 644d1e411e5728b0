"""What can go wrong in using a project."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fxtr.project.jobs import Job


class ProjectClientError(Exception):
    """A request that the project cannot meet. The message says what to do instead."""


class JobNotFoundError(ProjectClientError):
    pass


class JobNotFinishedError(ProjectClientError):
    """The job has no result. `job` has all that it did finish."""

    def __init__(self, job: "Job", reason: str | None = None) -> None:
        state = (
            "is still running." if job.state == "running" else f"stopped. {reason or job.reason}"
        )
        super().__init__(f"Job {job.short_id} {state}")
        self.job = job
