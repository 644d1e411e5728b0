"""`show`, `why`, `sql` and `diff`."""

from typing import Annotated

import typer

from fxtr.cli.exits import Mistake, Status
from fxtr.cli.parameters import AsJson, JobName, Output, Rows

_CHANGED_ROWS = 10


def show(
    job: JobName = "latest",
    nodes: Annotated[
        list[str] | None,
        typer.Argument(metavar="NODE", help="A step or input. Several are set side by side."),
    ] = None,
    table: Annotated[
        bool, typer.Option("--table", help="The job's inputs and steps, side by side.")
    ] = False,
    output: Output = None,
    rows: Rows = None,
    as_json: AsJson = False,
) -> None:
    """Print or export a job's result or nodes.

    An --output that ends in .svg, .png or .pdf gets their chart.

    \b
    fxtr show
    fxtr show latest answer --rows 5
    fxtr show 3f2a cases answer score
    fxtr show latest --table --output everything.csv
    fxtr show --output accuracy.svg
    """
    from fxtr.cli.output import present
    from fxtr.cli.places import find_job_to_show
    from fxtr.entity_defns.chart_files import CHART_FORMATS, write_chart
    from fxtr.project.progress import say

    found = find_job_to_show(job)
    state = found.state
    if state != "succeeded":
        ending = "is still running" if state == "running" else "stopped"
        if not (nodes or table):
            say(f"Job {found.short_id} {ending} and has no result. For what it has, add --table.")
            raise typer.Exit(Status.RUNNING if state == "running" else Status.FAILED)
        say(f"Job {found.short_id} {ending}, so values may be missing.")
    if table or len(nodes or ()) > 1:
        from fxtr.project.tables import columns_of, default_nodes

        chosen = list(map(found.node, dict.fromkeys(nodes))) if nodes else default_nodes(found)
        array, order = found.table(chosen), [column.name for column in columns_of(chosen)]
    else:
        array, order = found.array(nodes[0]) if nodes else found.result, None
    if output is not None and output.suffix[1:].lower() in CHART_FORMATS:
        write_chart(array, output)
        say(f"Wrote a chart to {output}.")
    else:
        present(array, rows, as_json, output, order)


def why(
    job: JobName,
    address: Annotated[
        str, typer.Argument(help="A call's address, or a step's name for its first few calls.")
    ],
) -> None:
    """Say why a call ran or was reused.

    \b
    fxtr why latest 'v1/answer[model:"small",id:3]'
    fxtr why latest answer
    """
    from fxtr.cli.explaining import explain
    from fxtr.cli.output import out
    from fxtr.cli.places import find_job

    out("\n\n".join(explain(find_job(job), address)))


def sql(
    job: JobName,
    query: Annotated[str, typer.Argument(help="One SELECT, in DuckDB's dialect.")],
    output: Output = None,
    rows: Rows = None,
    as_json: AsJson = False,
) -> None:
    """Query a job's nodes as tables.

    Each node is a table with a column for each dimension, then `value` or one for each field.
    `result` is the job's result, and `job` is what `fxtr show --table` prints.

    \b
    fxtr sql latest "SELECT model, avg(value) FROM score GROUP BY model"
    fxtr sql latest "FROM job WHERE score = 0" --output wrong.csv
    """
    from fxtr.cli.places import find_job
    from fxtr.cli.selections import present_selection
    from fxtr.project.job_sql import select
    from fxtr.project.progress import say

    found = find_job(job)
    if found.state != "succeeded":
        say(f"Job {found.short_id} has not succeeded, so values may be missing.")
    present_selection(select(found, query), rows, as_json, output)


def diff(
    old: Annotated[
        str | None,
        typer.Argument(metavar="JOB", help="The earlier job. By default, the one before."),
    ] = None,
    new: Annotated[str, typer.Argument(metavar="JOB", help="The later job.")] = "latest",
    rows: Annotated[
        int | None,
        typer.Option(
            "--rows", "-n", min=0, metavar="N", help="Changed rows to print per node, or 0 for all."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare two jobs' code, inputs and values.

    \b
    fxtr diff
    fxtr diff 3f2a latest
    fxtr diff 3f2a 91bc --rows 0 --json
    """
    from fxtr.cli.diff_text import diff_record, diff_text
    from fxtr.cli.output import out, print_json
    from fxtr.cli.places import find_job, job_before
    from fxtr.project.diffs import compare
    from fxtr.project.summaries import headline

    after = find_job(new)
    before = job_before(after) if old is None else find_job(old)
    if before.job_id == after.job_id:
        raise Mistake(f"Both of these are job {after.short_id}. For others, see: fxtr jobs list")
    found = compare(before, after)
    if as_json:
        print_json({"old": before.job_id, "new": after.job_id} | diff_record(found, rows))
    else:
        out(f"Old: {headline(before.row)}\nNew: {headline(after.row)}\n")
        out(diff_text(found, _CHANGED_ROWS if rows is None else rows))
