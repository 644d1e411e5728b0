"""`arrays`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fxtr.cli.parameters import AsJson, Rows, Yes, group

if TYPE_CHECKING:
    from fxtr.entity_defns.array import Array

app = group("Keep named data sets, with every version.")

Name = Annotated[str, typer.Argument(help="The array's name.")]
Version = Annotated[
    int | None, typer.Option("--version", metavar="N", help="By default, the latest.")
]


@app.command("import")
def import_array(
    name: Name,
    file: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, help="A .csv, .tsv, .json, .jsonl, .parquet or .xlsx file."
        ),
    ],
    dims: Annotated[
        str | None,
        typer.Option(
            "--dims",
            metavar="COLUMN,...",
            help="The columns that hold the keys. Without them, rows are keyed by their content.",
        ),
    ] = None,
    upsert: Annotated[
        bool, typer.Option("--upsert", help="Keep the rows whose keys the file lacks.")
    ] = False,
    table: Annotated[
        str | None, typer.Option("--table", metavar="NAME", help="The sheet, or the JSON key.")
    ] = None,
    header_line: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The line with the column names.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="For text that is not Unicode.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="The decimal mark, if it is in doubt.")
    ] = None,
) -> None:
    """Save a file as an array, or as its next version.

    \b
    fxtr arrays import cases cases.csv --dims id
    fxtr arrays import cases more.csv --upsert
    fxtr run launch.py --input cases=@cases
    """
    from fxtr.cli.array_files import import_file
    from fxtr.cli.output import out

    names = None if dims is None else [dim.strip() for dim in dims.split(",")]
    layout = {"table": table, "header_line": header_line, "encoding": encoding, "decimal": decimal}
    out(import_file(name, file, names, upsert, layout))


@app.command("export")
def export_array(
    name: Name,
    file: Annotated[Path, typer.Argument(help="The file to write. Its name sets the format.")],
    version: Version = None,
) -> None:
    """Write an array to a file.

    \b
    fxtr arrays export cases cases.xlsx --version 1
    """
    from fxtr.cli.output import present

    present(_load(name, version), None, False, file)


@app.command("list")
def list_arrays(
    name: Annotated[str | None, typer.Argument(help="List this array's versions.")] = None,
    rows: Rows = None,
    as_json: AsJson = False,
) -> None:
    """List the arrays, or the versions of one.

    \b
    fxtr arrays list
    fxtr arrays list cases --json
    """
    from fxtr.cli.output import moment, print_listing, short_moment
    from fxtr.cli.places import store_if_any
    from fxtr.project.project_arrays import snapshot

    store, empty = store_if_any("There is no array yet. To add one: fxtr arrays import NAME FILE")
    versions = store.arrays.versions(name) if store else []
    if name is None:
        versions = list({each.name: each for each in versions}.values())
    elif store:
        snapshot(store, name)  # refuses an unknown name
    records = (
        {
            "name": v.name,
            "version": v.version,
            "rows": v.rows,
            "saved": moment(v.saved),
            "type": v.type,
        }
        for v in versions
    )
    print_listing(records, rows, as_json, lambda r: r | {"saved": short_moment(r["saved"])}, empty)


@app.command()
def show(name: Name, version: Version = None, rows: Rows = None, as_json: AsJson = False) -> None:
    """Print an array.

    \b
    fxtr arrays show cases --rows 5
    """
    from fxtr.cli.output import present

    present(_load(name, version), rows, as_json)


@app.command()
def delete(name: Name, yes: Yes = False) -> None:
    """Delete an array with all its versions.

    Jobs that used it keep the rows that they were given.

    \b
    fxtr arrays delete cases --yes
    """
    from fxtr.cli.output import confirm, out
    from fxtr.cli.places import existing_store
    from fxtr.core.wording import counted
    from fxtr.project.project_arrays import snapshot

    store = existing_store()
    versions = counted(snapshot(store, name).version, "version")
    confirm(f"Delete {name!r} ({versions}) for good?", yes)
    store.arrays.delete(name)
    out(f"Deleted {name!r} ({versions}).")


def _load(name: str, version: int | None) -> "Array[Any]":
    from fxtr.cli.places import existing_store
    from fxtr.project.project_arrays import snapshot

    store = existing_store()
    array: Array[Any] = store.objects.load(snapshot(store, name, version).array)
    return array
