"""`jobs`."""

from pathlib import Path
from typing import Annotated

import typer

from fxtr.cli.exits import Mistake, Status
from fxtr.cli.parameters import AsJson, JobName, Rows, group

_CANCEL_SECONDS = 15

app = group("List, watch, stop, delete and share jobs.")


@app.command("list")
def list_jobs(rows: Rows = None, as_json: AsJson = False) -> None:
    """List jobs, newest first.

    \b
    fxtr jobs list --rows 5
    fxtr jobs list --json
    """
    from fxtr.cli.job_text import job_cells, job_record
    from fxtr.cli.output import print_listing
    from fxtr.cli.places import store_if_any
    from fxtr.project.jobs import Job

    store, empty = store_if_any("There is no job yet. To launch one: fxtr run SCRIPT")
    jobs = (Job(store, row) for row in store.jobs.find()) if store else ()
    print_listing(map(job_record, jobs), rows, as_json, job_cells, empty)


@app.command()
def status(job: JobName = "latest", as_json: AsJson = False) -> None:
    """Show a job's progress, cost and errors.

    The exit status is 0 if the job has succeeded, 1 if it stopped and 3 if it is running.

    \b
    fxtr jobs status
    fxtr jobs status 3f2a --json
    """
    from fxtr.cli.job_text import status_record, status_text
    from fxtr.cli.output import out, print_json
    from fxtr.cli.places import find_job

    found = find_job(job)
    state = found.state
    print_json(status_record(found)) if as_json else out(status_text(found))
    if state != "succeeded":
        raise typer.Exit(Status.RUNNING if state == "running" else Status.FAILED)


@app.command()
def logs(
    job: JobName = "latest",
    node: Annotated[str | None, typer.Argument(help="Only this step or workflow.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a job's log lines and tracebacks.

    \b
    fxtr jobs logs
    fxtr jobs logs 3f2a answer
    """
    from fxtr.cli.job_text import log_record, log_text
    from fxtr.cli.output import out, print_json_list
    from fxtr.cli.places import find_job
    from fxtr.project.job_logs import read_logs
    from fxtr.project.progress import say

    found = find_job(job)
    lines = read_logs(found, node)
    if as_json:
        print_json_list(map(log_record, lines))
    elif lines:
        out("\n".join(log_text(line, found) for line in lines))
    else:
        say("Nothing was logged. Steps and workflows add lines with context.log(text).")


@app.command()
def cancel(job: JobName) -> None:
    """Stop a running job. It can be resumed.

    \b
    fxtr jobs cancel latest
    """
    import time

    from fxtr.cli.output import out
    from fxtr.cli.places import find_job

    found = find_job(job)
    id = found.short_id
    if found.state != "running":
        raise Mistake(f"Job {id} is not running: it has {found.state}.")
    found.store.jobs.request_cancel(found.job_id)
    deadline = time.monotonic() + _CANCEL_SECONDS
    while (state := found.state) == "running":
        if time.monotonic() > deadline:
            out(f"Job {id} has been told to stop, but is still running. See: fxtr jobs status {id}")
            raise typer.Exit(Status.RUNNING)
        time.sleep(0.1)
    out(f"Job {id} {state}." + f" To carry on: fxtr resume {id}" * (state == "stopped"))


@app.command()
def delete(
    jobs: Annotated[list[str], typer.Argument(metavar="JOB", help="The jobs to delete.")],
) -> None:
    """Delete jobs. The cache keeps the calls that it has.

    \b
    fxtr jobs delete 3f2a 91bc
    """
    from fxtr.cli.output import out
    from fxtr.cli.places import existing_store
    from fxtr.project.jobs import Job

    store = existing_store()
    ids = list(dict.fromkeys(Job.find(store, name).job_id for name in jobs))
    store.jobs.delete(ids)
    out(f"Deleted {', '.join(id[:8] for id in ids)}. The cache is unchanged.")


@app.command("export")
def export_job(
    job: JobName, file: Annotated[Path, typer.Argument(help="The file to write.")]
) -> None:
    """Write a job, with its code and data, to one file.

    \b
    fxtr jobs export latest study.fxtr
    """
    from fxtr.cli.output import out
    from fxtr.cli.places import find_job
    from fxtr.project import archives

    found = find_job(job)
    archives.export_job(found, file)
    out(f"Wrote job {found.short_id} to {file}. To read it elsewhere: fxtr jobs import {file.name}")


@app.command("import")
def import_job(
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="A file from `fxtr jobs export`.")
    ],
    adopt_cache: Annotated[
        bool, typer.Option("--adopt-cache", help="Let your own jobs reuse its results.")
    ] = False,
) -> None:
    """Add an exported job. None of its code is run.

    \b
    fxtr jobs import study.fxtr --adopt-cache
    """
    from fxtr.cli.output import out
    from fxtr.cli.places import this_project
    from fxtr.project import archives
    from fxtr.project.summaries import headline

    job = archives.import_job(this_project().open_store(), file, adopt_cache=adopt_cache)
    out(f"Imported. {headline(job.row)}")
    if not adopt_cache:
        out(f"To let your own jobs reuse its results: fxtr cache adopt {job.short_id}")
