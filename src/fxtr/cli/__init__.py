"""The `fxtr` command.

`commands/` declares the commands. It imports the rest of fxtr inside each one, so that help is
quick and a command loads only what it uses.
"""

import gc
import io
import os
import sys
from collections.abc import Sequence

import typer

from fxtr.cli.app import app
from fxtr.cli.exits import Status


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    gc.set_threshold(20_000)  # or a third of the time for a million rows goes to the collector
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            typer.main.get_command(app).main(arguments, prog_name="fxtr")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(Status.FAILED)
    except Exception as error:
        from fxtr.cli.mistakes import report

        sys.exit(report(error))
