"""Which job another is compared with, unless the user says."""

from collections.abc import Iterable

from fxtr.store.records import JobRow


def baseline_for(job: JobRow, jobs: Iterable[JobRow]) -> JobRow | None:
    """Of `jobs`, newest first: the last of the same workflow before this one, or else any other."""
    return min(
        (row for row in jobs if row.id != job.id),
        key=lambda row: (
            row.spec.workflow != job.spec.workflow,
            row.spec.created > job.spec.created,
        ),
        default=None,
    )
