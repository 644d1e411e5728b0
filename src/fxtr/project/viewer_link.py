"""How a launcher learns that the project's viewer is running, and where."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fxtr.project.settings import Project
from fxtr.store.file_lock import FileLock, is_locked


@contextmanager
def announcing(project: Project, url: str) -> Iterator[None]:
    """Let launchers link to a viewer at `url`, which holds no token, for as long as it runs."""
    path = project.home / "viewers" / str(os.getpid())
    lock = FileLock(path)
    path.with_suffix(".url").write_text(url, "utf-8")
    try:
        yield
    finally:
        path.with_suffix(".url").unlink(missing_ok=True)
        lock.release()


def job_link(project: Project, job: str) -> str | None:
    notes: list[Path] = sorted((project.home / "viewers").glob("*.url"))
    urls = (note.read_text("utf-8") for note in notes if is_locked(note.with_suffix("")))
    return next((f"{url.rstrip('/')}/jobs/{job[:8]}" for url in urls), None)
