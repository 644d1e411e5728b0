"""`run`, `plan` and `resume`."""

from typing import Annotated, Any, Literal

import typer

from fxtr.cli.exits import Mistake, Status
from fxtr.cli.parameters import AsJson, JobName

Target = Annotated[str, typer.Argument(metavar="SCRIPT", help="A script, or a workflow's name.")]
Arguments = Annotated[
    list[str] | None,
    typer.Argument(metavar="ARGUMENT", help="Passed on to the script. Put -- first."),
]
Workflow = Annotated[
    str | None,
    typer.Option(
        "--workflow", metavar="NAME", help="Take this workflow of the script, not its own launch."
    ),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="NAME=VALUE",
        help="An input: JSON, text, a data file, or @ARRAY[:VERSION] for a project array."
        " NAME:DIM,DIM=VALUE names the dimensions.",
    ),
]
Root = Annotated[
    str | None,
    typer.Option("--root", metavar="NAME", help="Jobs with the same root share their results."),
]
Limits = Annotated[
    list[str] | None,
    typer.Option(
        "--limit", metavar="DIM=N", help="Only the first keys. The full run reuses their calls."
    ),
]
Label = Annotated[
    str | None, typer.Option("--label", metavar="TEXT", help="A note that listings show.")
]
MaxCost = Annotated[
    float | None,
    typer.Option(min=0, metavar="DOLLARS", help="Start no paid request once this much is spent."),
]
MaxConcurrency = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="How many calls run at once.")
]
Executor = Annotated[
    Literal["thread", "process", "ray"] | None,
    typer.Option(help="Where steps run that do not say."),
]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite-cache-conflicts", help="Rerun changed calls, whatever they cost."),
]


def run(
    context: typer.Context,
    target: Target,
    arguments: Arguments = None,
    workflow: Workflow = None,
    inputs: Inputs = None,
    root: Root = None,
    limit: Limits = None,
    label: Label = None,
    max_cost: MaxCost = None,
    max_concurrency: MaxConcurrency = None,
    executor: Executor = None,
    overwrite_cache_conflicts: Overwrite = False,
) -> None:
    """Run a script or a workflow.

    If the script launches a job itself, these options take the place of its own. If it only
    defines a workflow, that is launched.

    \b
    fxtr run launch.py --limit id=5
    fxtr run launch.py --input cases=more.csv --label "more cases"
    fxtr run study.evaluate --input cases:id=cases.csv --input temperature=0.7 --root v2
    """
    from fxtr.cli.clients import Order
    from fxtr.cli.launching import launch

    launch(target, workflow, arguments or [], Order(_inputs(inputs), _options(context.params)))


def plan(
    context: typer.Context,
    target: Target,
    arguments: Arguments = None,
    workflow: Workflow = None,
    inputs: Inputs = None,
    root: Root = None,
    limit: Limits = None,
    label: Label = None,
    max_cost: MaxCost = None,
    max_concurrency: MaxConcurrency = None,
    executor: Executor = None,
    overwrite_cache_conflicts: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Show what `run` would do, calling no step.

    For each node: the calls that are cached, new or changed, why, and their likely time and cost.
    The script runs as far as its first launch.

    \b
    fxtr plan launch.py
    fxtr plan launch.py --input cases=more.csv --json
    """
    import sys
    from contextlib import redirect_stdout

    from fxtr.cli.clients import Order
    from fxtr.cli.launching import launch
    from fxtr.cli.output import out, print_json

    order = Order(_inputs(inputs), _options(context.params), only_plan=True)
    with redirect_stdout(sys.stderr):  # what the script prints is no part of the plan
        launch(target, workflow, arguments or [], order)
    if not order.plans:
        raise Mistake(f"{target} launched no job to plan. Name its workflow with --workflow.")
    for found in order.plans:
        print_json(found) if as_json else out(repr(found))
    if any(found.errors for found in order.plans):
        raise typer.Exit(Status.FAILED)


def resume(
    context: typer.Context,
    job: JobName = "latest",
    arguments: Arguments = None,
    max_cost: MaxCost = None,
    max_concurrency: MaxConcurrency = None,
    executor: Executor = None,
    overwrite_cache_conflicts: Overwrite = False,
) -> None:
    """Carry on with a job that stopped.

    The job keeps its inputs and finished calls, and the rest run with the code as it is now. If
    the script's steps depend on its command line, give the same arguments again.

    \b
    fxtr resume latest
    fxtr resume 3f2a --max-cost 50 --overwrite-cache-conflicts
    """
    from fxtr.cli import resuming

    resuming.resume(job, arguments or [], _options(context.params))


def _inputs(texts: list[str] | None) -> dict[str, str]:
    from fxtr.cli.inputs import assignments

    return assignments(texts or [], "--input", "cases=cases.csv")


def _options(parameters: dict[str, Any]) -> dict[str, Any]:
    """The launch options that were given, checked before any of the user's code runs."""
    from fxtr.cli.inputs import read_limits
    from fxtr.experiment.addresses import Address
    from fxtr.project.launches import LaunchKeywords

    given = {name: parameters.get(name) for name in LaunchKeywords.__optional_keys__}
    given["limit"] = read_limits(given["limit"] or []) or None
    if given["root"] is not None:
        Address.parse(given["root"])
    return {
        name: value for name, value in given.items() if value is not None and value is not False
    }
