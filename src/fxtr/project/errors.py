"""What can go wrong in using a project."""

import sys
from types import TracebackType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fxtr.project.jobs import Job


class ProjectClientError(Exception):
    """A request that the project cannot meet. The message says what to do instead."""


class NoStoreError(ProjectClientError):
    """Nothing has been saved in the project yet."""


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

    def __reduce__(self) -> tuple[type[Exception], tuple[str]]:
        """Another process gets the message alone, since a job holds its store's connections."""
        return ProjectClientError, (str(self),)

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback, which would only bury the job's report."""
        return [f"JobNotFinishedError: {self}"]


def spare_traceback() -> None:
    """Should a stopped job end the program, let its report stand as the last word."""
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _end_briefly


def _end_briefly(
    kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    if isinstance(error, JobNotFinishedError):
        print(*error._render_traceback_(), file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)
