"""Showing a running job on standard error: live on a terminal, in occasional lines elsewhere."""

import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fxtr.core.wording import counted, duration, printable
from fxtr.entity_defns.display import cell_text
from fxtr.project.summaries import total_text, usage_text
from fxtr.runner.job_run import JobRun
from fxtr.runner.tally import Tally

if TYPE_CHECKING:
    from rich.console import RenderableType

SHOWN_NODES = 20
_LOOK_SECONDS = 0.25
_FIRST_LINE_SECONDS, _LATER_LINE_SECONDS = 5.0, 60.0
_RATE_SECONDS = 30.0


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def showing_progress(run: JobRun) -> Iterator[None]:
    """From a thread, so that the display moves even while a step blocks the event loop."""
    over, view = threading.Event(), _View(run)
    show = _show_live if sys.stderr.isatty() else _show_lines
    thread = threading.Thread(target=show, args=(view, over), name="fxtr-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


class _View:
    def __init__(self, run: JobRun) -> None:
        self._run = run
        self._samples: dict[Tally, deque[tuple[float, int]]] = {}

    def steps(self) -> list[Tally]:
        """The nodes worth a line: of very many, those that are at work."""
        steps = [tally for tally in self._run.tallies if tally.info.kind == "step"]
        if len(steps) > SHOWN_NODES:
            busy = [tally for tally in steps if tally.progress.running or tally.progress.waiting]
            steps = busy[:SHOWN_NODES] or steps[-SHOWN_NODES:]
        return steps

    def pace(self, tally: Tally) -> tuple[str, str]:
        """The node's recent rate, and the time that it has left at that rate."""
        progress, now = tally.progress, time.monotonic()
        samples = self._samples.setdefault(tally, deque())
        if tally.started:
            samples.append((now, progress.done + progress.failed + progress.nulled))
        while (
            len(samples) > 2
            and samples[1][0] < now - _RATE_SECONDS
            and samples[1][1] < samples[-1][1]
        ):
            samples.popleft()
        if len(samples) < 2 or samples[0][1] == samples[-1][1] or not progress.remaining:
            return "", ""
        rate = (samples[-1][1] - samples[0][1]) / (now - samples[0][0])
        pace = (
            f"{rate:,.0f}/s"
            if rate >= 10
            else f"{rate:.1f}/s"
            if rate >= 1
            else f"{rate * 60:.1f}/min"
        )
        return pace, duration(max(1.0, progress.remaining / rate))

    def waits(self) -> dict[tuple[str, str], str]:
        notes = {
            (tally.path, reason): f"{tally.path}: {counted(count, 'call')} waiting for {reason}"
            for tally in self.steps()
            for reason, count in list(tally.progress.waiting.items())
        }
        if self._run.scheduler.halted and self._run.scheduler.live:
            running = counted(len(self._run.scheduler.live), "running call")
            notes["", "halted"] = f"Stopping after {running}. Interrupt again to leave at once."
        return notes

    def spending(self) -> list[str]:
        return [
            f"{tally.path}: {usage_text(model, usage)}"
            for tally in self.steps()
            for model, usage in list(tally.progress.usage.items())
        ]


def _show_lines(view: _View, over: threading.Event) -> None:
    told: set[tuple[str, str]] = set()
    interval = _FIRST_LINE_SECONDS
    due = time.monotonic() + interval
    while not over.wait(_LOOK_SECONDS):
        waits = view.waits()
        paces = {tally: view.pace(tally) for tally in view.steps()}
        if time.monotonic() >= due:
            interval = min(2 * interval, _LATER_LINE_SECONDS)
            due = time.monotonic() + interval
            lines = [
                _line(tally, *pace) for tally, pace in paces.items() if tally.progress.remaining
            ]
            lines += [*view.spending(), *waits.values()]
        else:
            lines = [line for key, line in waits.items() if key not in told]
        told.update(waits)
        if lines:
            say("\n".join(lines))


def _line(tally: Tally, rate: str, left: str) -> str:
    each = tally.progress
    counts = {"cached": each.cached, "running": each.running, "failed": each.failed + each.nulled}
    parts = [f"{each.done:,} of {total_text(each)} done"]
    parts += [f"{count:,} {name}" for name, count in counts.items() if count]
    return f"{tally.path}: {', '.join(parts + ([rate, f'{left} left'] if rate else []))}"


def _show_live(view: _View, over: threading.Event) -> None:
    if over.wait(_LOOK_SECONDS):  # a quick job needs neither the display nor the time to load it
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    # What steps print goes above the display, unless it is meant for a file or a pipe.
    with Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as live:
        while True:
            live.update(_table(view), refresh=True)
            if over.wait(_LOOK_SECONDS):
                return


def _table(view: _View) -> "RenderableType":
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    table = Table("node", "", box=None, header_style="dim", pad_edge=False)
    for name in ("calls", "done", "cached", "running", "failed", "rate", "left"):
        table.add_column(
            name, justify="right", style="red" if name == "failed" else "", no_wrap=True
        )
    for tally in view.steps():
        each = tally.progress
        counts = (each.done, each.cached, each.running, each.failed + each.nulled)
        total = max(each.total, 1) if each.total or each.unaligned else 0
        bar = ProgressBar(total, each.total - each.remaining, width=16, complete_style="cyan")
        numbers = [f"{count:,}" if count else "" for count in counts]
        table.add_row(cell_text(tally.path, 40), bar, total_text(each), *numbers, *view.pace(tally))
    notes = [Text(printable(line), "dim") for line in view.spending()]
    notes += [Text(printable(line), "yellow") for line in view.waits().values()]
    return Group(table, *notes)
