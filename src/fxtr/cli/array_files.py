"""`fxtr arrays import`."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fxtr.cli.exits import Mistake
from fxtr.cli.places import existing_store, this_project
from fxtr.core.wording import counted
from fxtr.entity_defns.array import Array, ArrayError
from fxtr.entity_defns.array.flat import flat_schemas
from fxtr.entity_defns.files import read
from fxtr.entity_defns.schema import ArrayType
from fxtr.entity_defns.tabular.assembly import DEFAULT_KEY
from fxtr.project import project_arrays
from fxtr.project.errors import NoStoreError
from fxtr.store.store import Store


def import_file(
    name: str, file: Path, dims: list[str] | None, upsert: bool, layout: Mapping[str, Any]
) -> str:
    """Save the file, and say what came of it."""
    with suppress(NoStoreError):
        if (store := existing_store()).arrays.versions(name):
            return _add_version(store, name, file, dims, upsert, layout)
    rows = read(file, dims=dims, **layout)
    project_arrays.create(this_project().open_store(), name, rows)
    return _saved(name, 1, rows)


def _add_version(
    store: Store,
    name: str,
    file: Path,
    dims: list[str] | None,
    upsert: bool,
    layout: Mapping[str, Any],
) -> str:
    latest = project_arrays.snapshot(store, name)
    type = store.objects.load(latest.array).type
    rows = _read_like(type, file, dims, layout)
    if upsert or rows.type == type:
        saved = (project_arrays.upsert if upsert else project_arrays.replace)(store, name, rows)
        if saved == latest:
            return f"{name} is unchanged, at version {latest.version}."
        return _saved(name, saved.version, store.objects.load(saved.array))
    if not store.arrays.add_version(name, latest.version + 1, rows):
        raise Mistake(f"Someone else has just saved a version of {name!r}. Try again.")
    return f"{_saved(name, latest.version + 1, rows)}\nThe type has changed. It was {type}"


def _read_like(
    type: ArrayType, file: Path, dims: list[str] | None, layout: Mapping[str, Any]
) -> Array[Any]:
    """With the array's type if the file has just its columns, so that IDs such as 1 stay text."""
    if dims is None and type.names != (DEFAULT_KEY,):
        dims = list(type.names)
    rows = read(file, dims=dims, **layout)
    same_columns = flat_schemas(rows.type).keys() == flat_schemas(type).keys()
    if rows.type != type and rows.type.names == type.names and same_columns:
        with suppress(ArrayError):
            return read(file, type, content_key=None if dims else DEFAULT_KEY, **layout)
    return rows


def _saved(name: str, version: int, rows: Array[Any]) -> str:
    return f"Saved {name}, version {version}: {counted(len(rows), 'row')} of {rows.type}"
