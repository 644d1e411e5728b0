"""`new`, `init`, `view`, `report` and `gc`."""

from pathlib import Path
from typing import Annotated

import typer

from fxtr.cli.exits import Mistake
from fxtr.cli.parameters import DryRun, JobName


def new(
    folder: Annotated[Path, typer.Argument(help="Where the project goes. It may exist.")],
    example: Annotated[
        bool, typer.Option("--example", help="A whole evaluation, which needs no key or network.")
    ] = False,
) -> None:
    """Start a project. No file is overwritten.

    \b
    fxtr new trial --example
    fxtr new .
    """
    from fxtr.cli.output import out
    from fxtr.cli.scaffold import write_project

    for line in write_project(folder, "example" if example else "starter"):
        out(line)


def init(
    database_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Keep results in this PostgreSQL database."),
    ] = None,
    schema: Annotated[
        str | None, typer.Option("--schema", metavar="NAME", help="The database's schema to use.")
    ] = None,
) -> None:
    """Make this folder a project, or set its database.

    All the scripts under a project share its store. The database's URL is kept in
    fxtr.local.toml, and FXTR_DATABASE_URL overrides it.

    \b
    fxtr init
    fxtr init --database-url postgresql://me@localhost/lab --schema study
    """
    from fxtr.cli.output import out
    from fxtr.cli.places import this_project
    from fxtr.cli.scaffold import mark_project

    if schema is not None and database_url is None:
        raise Mistake("--schema goes with --database-url.")
    project = this_project()
    if database_url is None:
        store = project.open_store()
    else:
        from fxtr.project.database_settings import use_database

        store = use_database(project, database_url, schema)
    for line in mark_project(project.directory):
        out(line)
    out(f"The project in {project.directory} keeps its results in {store.database.description}")


def view(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="By default, a free one.")
    ] = None,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Other accounts and hosts need the printed token."),
    ] = "127.0.0.1",
    no_open: Annotated[bool, typer.Option("--no-open", help="Do not open a browser.")] = False,
) -> None:
    """Browse the project's jobs in a web page.

    \b
    fxtr view
    fxtr view --port 8000 --no-open
    """
    from fxtr.cli.places import this_project
    from fxtr.viewer.server import serve

    serve(this_project(), host=host, port=port, open_browser=not no_open)


def report(
    job: JobName = "latest",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default, report-JOB.html."),
    ] = None,
) -> None:
    """Write a job as one web page, to send on.

    \b
    fxtr report latest -o report.html
    """
    from fxtr.cli.output import out
    from fxtr.cli.places import find_job, this_project
    from fxtr.viewer.report import write_report

    found = find_job(job)
    path = output or Path(f"report-{found.short_id}.html")
    write_report(this_project(), found, path)
    out(f"Wrote {path}")


def gc(dry_run: DryRun = False) -> None:
    """Free the space of data that nothing uses.

    What a job, a cache entry or a project array refers to is never removed.

    \b
    fxtr gc --dry-run
    """
    from rich.filesize import decimal

    from fxtr.cli.output import out
    from fxtr.cli.places import existing_store
    from fxtr.core.wording import counted
    from fxtr.store.garbage import collect_garbage

    found = collect_garbage(existing_store(), dry_run=dry_run)
    if not (found.objects or found.batches):
        out("There is nothing to remove.")
        return
    what = f"{counted(found.objects, 'object')} and {counted(found.batches, 'group')} of calls"
    out(f"{'Would remove' if dry_run else 'Removed'} {what}: {decimal(found.bytes)}.")
