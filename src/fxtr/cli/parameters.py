"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

SHOWN_ROWS = 50

JobName = Annotated[
    str, typer.Argument(metavar="JOB", help='A job\'s ID, the start of it, its label, or "latest".')
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with nothing shortened.")]
Rows = Annotated[
    int | None,
    typer.Option(
        "--rows",
        "-n",
        min=0,
        metavar="N",
        help=f"How many rows to print, or 0 for all. A table has {SHOWN_ROWS} by default.",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write every row to a .csv, .tsv, .json, .jsonl, .parquet or .xlsx file.",
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")]


def group(help: str) -> typer.Typer:
    # Plain help: Rich alone takes longer to import than all the rest.
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
