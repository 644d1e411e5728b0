"""`cache`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fxtr.cli.exits import Mistake
from fxtr.cli.parameters import AsJson, DryRun, JobName, Rows, Yes, group

if TYPE_CHECKING:
    from fxtr.project.cache_entries import CacheEntry
    from fxtr.store.store import Store

app = group("See and change which saved calls are reused.")

Prefix = Annotated[
    str | None,
    typer.Argument(help="An address, for all that lies under it. A * stands for any one key."),
]
Step = Annotated[
    str | None, typer.Option("--step", metavar="NAME", help="Only the calls of this function.")
]
State = Annotated[
    Literal["completed", "running", "failed", "abandoned"] | None,
    typer.Option(help="Only the entries in this state."),
]
ConflictsIn = Annotated[
    str | None, typer.Option(metavar="JOB", help="Only the addresses that this job held back.")
]


@app.command("list")
def list_entries(
    prefix: Prefix = None,
    step: Step = None,
    state: State = None,
    conflicts_in: ConflictsIn = None,
    rows: Rows = None,
    as_json: AsJson = False,
) -> None:
    """List cache entries, in order of address.

    \b
    fxtr cache list v1/answer
    fxtr cache list 'v1/answer[model:"small",id:*]' --state failed
    """
    from fxtr.cli.output import moment, print_listing, short_moment
    from fxtr.cli.places import store_if_any
    from fxtr.core.wording import duration

    def cells(record: Mapping[str, Any]) -> dict[str, str]:
        seconds = record["seconds"]
        return {name: record[name] for name in ("address", "step", "state")} | {
            "job": record["job_id"][:8],
            "saved": short_moment(record["saved"]),
            "took": "" if seconds is None else duration(seconds),
        }

    store, empty = store_if_any("No cache entry matches.")
    records = (
        {
            "address": entry.cache_address,
            "step": entry.step_name,
            "state": entry.state,
            "job_id": entry.job_id,
            "saved": moment(entry.saved),
            "seconds": entry.seconds,
        }
        for entry in (_matching(store, prefix, step, state, conflicts_in) if store else ())
    )
    print_listing(records, rows, as_json, cells, empty)


@app.command()
def clear(
    prefix: Prefix = None,
    step: Step = None,
    state: State = None,
    conflicts_in: ConflictsIn = None,
    everything: Annotated[bool, typer.Option("--all", help="Clear the whole cache.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Take entries out of the cache, to run again.

    Jobs keep the results that they have, and `fxtr cache adopt JOB` puts those back.

    \b
    fxtr cache clear v1/answer --dry-run
    fxtr cache clear 'v1/answer[model:"small",id:*]'
    """
    from fxtr.cli.output import confirm, out
    from fxtr.cli.places import existing_store
    from fxtr.project import cache_entries

    # Clearing all that is completed is as much as clearing all.
    narrowed = {prefix, step, conflicts_in} != {None} or state not in (None, "completed")
    if narrowed == everything:
        raise Mistake(
            "Say what to clear: either an address, --step or --conflicts-in, or else --all."
        )
    store = existing_store()
    found = _matching(store, prefix, step, state, conflicts_in)
    entries = [entry for entry in found if entry.numbers]
    amount = f"{len(entries):,} cache {'entry' if len(entries) == 1 else 'entries'}"
    if not entries:
        out("No saved entry matches. See: fxtr cache list")
    elif dry_run:
        out(f"Would clear {amount}.")
    else:
        confirm(f"Clear all {amount}, so that every call runs again?", yes or narrowed)
        cache_entries.clear_entries(store, entries)
        out(f"Cleared {amount}. Jobs keep their results; to undo this: fxtr cache adopt JOB")


@app.command()
def keep(job: JobName) -> None:
    """Declare harmless the edit that stopped a job.

    The saved results then count as those of the new code too.

    \b
    fxtr cache keep latest && fxtr resume latest
    """
    from fxtr.cli.output import out
    from fxtr.cli.places import find_job
    from fxtr.core.wording import counted
    from fxtr.project.cache_entries import keep_results

    found = find_job(job)
    kept, conflicts = keep_results(found), found.conflicts()
    changed = ", ".join(dict.fromkeys(each.reason for each in conflicts if each.old_identity))
    out(f"Kept {counted(kept, 'saved call')} in spite of the change to {changed}.")
    command = f"fxtr resume {found.short_id}"
    if rest := len(conflicts) - kept:
        out(
            f"{counted(rest, 'other call')} changed in more than code. To rerun those and carry on:"
        )
        out(f"  {command} --overwrite-cache-conflicts")
    else:
        out(f"To carry on, launch it again or run:  {command}")


@app.command()
def adopt(job: JobName) -> None:
    """Put a job's results in the cache.

    Use it for an imported job, or to undo `fxtr cache clear`.

    \b
    fxtr cache adopt 3f2a
    """
    from fxtr.cli.output import out
    from fxtr.cli.places import find_job
    from fxtr.core.wording import counted
    from fxtr.project.cache_entries import adopt_results

    found = find_job(job)
    if added := adopt_results(found):
        out(f"Added {counted(added, 'call')} to the cache, for jobs with the root {found.root}.")
    else:
        out(f"The cache already has every finished call of job {found.short_id}.")


def _matching(
    store: "Store", prefix: str | None, step: str | None, state: str | None, job: str | None
) -> "Iterator[CacheEntry]":
    """A step's name may leave out its module."""
    from fxtr.project import cache_entries

    for entry in cache_entries.list_entries(store, prefix, state=state, conflicts_in=job):
        if step is None or f".{entry.step_name}".endswith(f".{step}"):
            yield entry
