"""The tree of commands."""

import os
from pathlib import Path
from typing import Annotated

import typer

from fxtr.cli.commands import arrays, cache, jobs, launching, project, results
from fxtr.cli.parameters import group

app = group(
    """Run sweeps over typed arrays, and keep every result.

    A JOB is a job's ID, the start of one, its label, or "latest". The exit status is 0 on
    success, 1 if the job stopped or your code raised, and 2 if the command could not be carried
    out.

    \b
    fxtr new trial --example && cd trial
    fxtr run launch.py --limit id=2
    fxtr show latest --table
    """
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"fxtr {version('fxtr')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    directory: Annotated[
        Path | None, typer.Option("-C", metavar="FOLDER", help="Work as if started in this folder.")
    ] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    if directory is not None:
        os.chdir(directory)


for _command in (
    *(project.new, project.init, launching.run, launching.plan, launching.resume),
    *(results.show, results.why, results.sql, results.diff),
    *(project.view, project.report, project.gc),
):
    app.command()(_command)
app.add_typer(jobs.app, name="jobs")
app.add_typer(cache.app, name="cache")
app.add_typer(arrays.app, name="arrays")
