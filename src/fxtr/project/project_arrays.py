"""Editing project arrays. Each edit saves a new version, so snapshots cost nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fxtr.core.entities import BoundID
from fxtr.entity_defns.array import Array, ArrayTypeError
from fxtr.entity_defns.codec import bind
from fxtr.experiment.signatures import type_fits
from fxtr.project.errors import ProjectClientError
from fxtr.runner.cells import conform
from fxtr.store.store import Store

MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class ArraySnapshot:
    name: str
    version: int
    array: BoundID[Array[Any]]


def create(store: Store, name: str, rows: Array[Any]) -> ArraySnapshot:
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise ValueError(f"An array's name is 1 to {MAX_NAME_LENGTH} printable characters.")
    if not store.arrays.add_version(name, 1, rows):
        raise ProjectClientError(
            f"The project already has an array named {name!r}. Replace its rows, or delete it."
        )
    return snapshot(store, name, 1)


def snapshot(store: Store, name: str, version: int | None = None) -> ArraySnapshot:
    """By default, of the latest version."""
    versions = store.arrays.versions(name) if name.isprintable() else []
    if not versions:
        names = ", ".join(sorted({each.name for each in store.arrays.versions()})) or "none"
        raise ProjectClientError(f"The project has no array named {name!r}. It has: {names}.")
    if version is not None and not 1 <= version <= len(versions):
        raise ProjectClientError(f"{name!r} has versions 1 to {len(versions)}, not {version}.")
    found = versions[(version or 0) - 1]
    return ArraySnapshot(name, found.version, bind(found.array, Array))


def replace(store: Store, name: str, rows: Array[Any]) -> ArraySnapshot:
    return _edit(store, name, rows, lambda _, new: new)


def upsert(store: Store, name: str, rows: Array[Any]) -> ArraySnapshot:
    def merge(old: Array[Any], new: Array[Any]) -> Array[Any]:
        merged = dict(zip(old.plain_keys(), old.plain_values(), strict=True))
        merged.update(zip(new.plain_keys(), new.plain_values(), strict=True))
        keys = sorted(merged)
        return Array.from_plain(old.type, keys, [merged[key] for key in keys])

    return _edit(store, name, rows, merge)


def _edit(
    store: Store,
    name: str,
    rows: Array[Any],
    change: Callable[[Array[Any], Array[Any]], Array[Any]],
) -> ArraySnapshot:
    if not isinstance(rows, Array):
        raise TypeError(f"Rows are given as an Array, not {type(rows).__name__}.")
    while True:  # until no one else has saved a version in between
        latest = snapshot(store, name)
        old = store.objects.load(latest.array)
        if not type_fits(rows.type, old.type):
            raise ArrayTypeError(
                f"{name!r} is {old.type}, but these rows are {rows.type}. Convert them, or save"
                " them under another name."
            )
        new = change(old, conform(rows, old.type))
        if new.entity_id == latest.array:
            return latest
        if store.arrays.add_version(name, latest.version + 1, new):
            return snapshot(store, name, latest.version + 1)
