"""Launching a job and seeing it through, with a person watching."""

import asyncio
import contextvars
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import Any, TypeVar, Unpack

from fxtr.core.text_tables import text_table
from fxtr.core.wording import counted, duration
from fxtr.entity_defns.array import Array
from fxtr.experiment.signatures import SignatureError
from fxtr.experiment.storage import EntityStorage
from fxtr.experiment.workflows import Workflow
from fxtr.project.client import JobHandle, ProjectClient
from fxtr.project.errors import JobNotFinishedError, ProjectClientError, spare_traceback
from fxtr.project.jobs import Job, JobStatus
from fxtr.project.launches import LaunchKeywords
from fxtr.project.progress import SHOWN_NODES, say, showing_progress
from fxtr.project.reports import trouble_report
from fxtr.project.settings import PathLike, Project
from fxtr.project.signals import stopping_on_signals
from fxtr.project.summaries import progress_rows, total_progress, usage_text
from fxtr.project.viewer_link import job_link
from fxtr.store.database import StoreError

T = TypeVar("T")
OnResult = Callable[[EntityStorage, Array[Any]], Awaitable[object]]

_EXPLAINED = (ProjectClientError, SignatureError, StoreError)  # our frames would add nothing

MakeClient = Callable[[Project, int | None], ProjectClient]
_client_makers: list[MakeClient] = [ProjectClient]


@contextmanager
def using_clients(make_client: MakeClient) -> Iterator[None]:
    """Have code in any thread launch through a client that adjusts, plans or refuses."""
    _client_makers.append(make_client)
    try:
        yield
    finally:
        _client_makers.pop()


@asynccontextmanager
async def open_local_client(
    anchor: PathLike | None = None, *, max_concurrency: int | None = None
) -> AsyncIterator[ProjectClient]:
    """A client for the project that holds the path `anchor`."""
    client = _client_makers[-1](Project.find(anchor), max_concurrency)
    try:
        yield client
    finally:
        await client.close()


async def print_result(storage: EntityStorage, result: Array[Any]) -> None:
    print(result)


async def run_job(
    client: ProjectClient,
    workflow: Workflow | str,
    inputs: Mapping[str, object] | None = None,
    *,
    on_result: OnResult | None = print_result,
    open_browser: bool = True,
    **options: Unpack[LaunchKeywords],
) -> Array[Any]:
    """Run a job to its end and return its result, or raise JobNotFinishedError."""
    handle = await client.submit(workflow, inputs, **options)
    return await wait_for_job(client, handle, on_result=on_result, open_browser=open_browser)


async def wait_for_job(
    client: ProjectClient,
    handle: JobHandle,
    *,
    on_result: OnResult | None = print_result,
    open_browser: bool = True,
) -> Array[Any]:
    """The same as `run_job`, for a job that has been submitted or resumed."""
    result = (await follow(client, handle, open_browser=open_browser)).result
    if on_result is not None:
        await on_result(client, result)
    return result


async def follow(client: ProjectClient, handle: JobHandle, *, open_browser: bool = False) -> Job:
    """Show a job's progress and how it ended. Raises JobNotFinishedError unless it succeeded."""
    job, run, started = handle.job, handle.run, time.monotonic()
    with stopping_on_signals() if run else nullcontext():
        _introduce(client.project, job, open_browser)
        try:
            with showing_progress(run) if run else nullcontext():
                await handle.until_over()
        except asyncio.CancelledError:
            if run is not None:
                run.interrupt("It was interrupted.", at_once=True)
            raise
        status = await handle.status()
        _sum_up(job, status, time.monotonic() - started)
    if status.state != "succeeded":
        spare_traceback()
        raise JobNotFinishedError(job, status.reason)
    return job


def launch_cli(
    workflow: Workflow | str,
    inputs: Mapping[str, object] | None = None,
    *,
    anchor: PathLike | None = None,
    on_result: OnResult | None = print_result,
    open_browser: bool = True,
    **options: Unpack[LaunchKeywords],
) -> None:
    """Run a job as a script's whole work: print its result, or exit with status 1."""

    async def launch() -> None:
        async with open_local_client(anchor) as client:
            await run_job(
                client, workflow, inputs, on_result=on_result, open_browser=open_browser, **options
            )

    try:
        block_on(launch())
    except JobNotFinishedError:
        raise SystemExit(1) from None
    except _EXPLAINED as error:
        say(str(error))
        raise SystemExit(1) from None


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, even where an event loop is running already, as in a notebook."""
    results: list[T] = []

    # Python 3.11's asyncio.run takes the repr of what its task returns, which would read the job.
    async def keep_result() -> None:
        results.append(await work)

    run = asyncio.run if asyncio._get_running_loop() is None else _run_aside
    try:
        run(keep_result())
    except _EXPLAINED as error:
        raise error.with_traceback(None) from None
    return results[0]


def _run_aside(work: Coroutine[Any, Any, None]) -> None:
    with stopping_on_signals(), ThreadPoolExecutor(1, "fxtr-job") as pool:
        future = pool.submit(contextvars.copy_context().run, asyncio.run, work)
        while not wait([future], timeout=0.1).done:  # an endless wait would hold signals back
            pass
        future.result()


def _introduce(project: Project, job: Job, open_browser: bool) -> None:
    link = job_link(project, job.job_id)
    say(
        f"Job {job.short_id}: {job.workflow_name} under {job.root!r}"
        + (f"  {link}" if link else "")
    )
    if link and open_browser and sys.stderr.isatty():
        import webbrowser

        webbrowser.open(link)


def _sum_up(job: Job, status: JobStatus, seconds: float) -> None:
    steps, total = job.steps(), total_progress(job)
    if 0 < len(steps) <= SHOWN_NODES:
        say(text_table(progress_rows(steps)))
    for model, usage in total.usage.items():
        say(usage_text(model, usage))
    if report := trouble_report(job, status):
        say(f"\n{report}")
    if status.state == "succeeded":
        calls = f"{counted(total.done, 'call')} made, {total.cached:,} cached"
        say(f"Job {job.short_id} succeeded in {duration(seconds)}: {calls}.")
