"""The values of `--input` and `--limit`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fxtr.cli.exits import Mistake
from fxtr.entity_defns.array import Array, ArrayError
from fxtr.entity_defns.errors import reporting
from fxtr.entity_defns.files import is_data_file, read
from fxtr.entity_defns.files.numbers import is_plain_int
from fxtr.entity_defns.schema import STR, ArrayType, Dim, Struct, infer_schema, non_null
from fxtr.experiment.workflows import Workflow
from fxtr.project import project_arrays
from fxtr.project.errors import ProjectClientError
from fxtr.store.store import Store


def assignments(texts: Sequence[str], option: str, example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise Mistake(f"{option} needs a name, as in {option} {example}; got {text!r}.")
        if name in found:
            raise Mistake(f"{option} gives {name!r} twice. Leave one out.")
        found[name] = value
    return found


def read_limits(texts: Sequence[str]) -> dict[str, int]:
    given = assignments(texts, "--limit", "task=5")
    for name, count in given.items():
        if not count.isdecimal() or not int(count):
            raise Mistake(f"--limit {name}= takes a number of keys, 1 or more; got {count!r}.")
    return {name: int(count) for name, count in given.items()}


def read_inputs(
    texts: Mapping[str, str], workflow: Workflow, own: Mapping[str, object], store: Store
) -> dict[str, object]:
    """The script's `own` inputs, with those on the command line in their place."""
    inputs, parameters = dict(own), workflow.signature.parameters
    for target, text in texts.items():
        name, _, dims = target.partition(":")
        if name not in parameters:
            known = ", ".join(parameters) or "none"
            raise Mistake(f"{workflow.name} has no input named {name!r}. It has: {known}.")
        type = parameters[name].type or _type_of(own.get(name))
        try:
            if dims:
                inputs[name] = _read_with_dims(text, dims.split(","))
            else:
                inputs[name] = _read(text, type, store)
        except (ArrayError, ProjectClientError, OSError) as error:
            raise Mistake(f"--input {name}: {error}") from None
    return inputs


def _type_of(given: object) -> ArrayType | None:
    if isinstance(given, str):
        return ArrayType((), STR)
    return given.type if isinstance(given, Array) else None


def _read(text: str, type: ArrayType | None, store: Store) -> object:
    if text.startswith("@"):
        name, colon, version = text[1:].rpartition(":")
        if colon and version.isdecimal():
            return project_arrays.snapshot(store, name, int(version)).array
        return project_arrays.snapshot(store, text[1:]).array
    if type is not None and not type.dims and non_null(type.schema) == STR:
        value = _json_or_text(text) if text.startswith('"') or text == "null" else text
        return text if value is None and type.schema == STR else value
    if is_data_file(text):
        return read(text, type)
    value = _json_or_text(text)
    return _from_json(value, type) if type is not None and type.dims else value


def _read_with_dims(text: str, dims: list[str]) -> Array[Any]:
    if is_data_file(text):
        return read(text, dims=dims)
    value = _json_or_text(text)
    if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
        return Array.infer_from_records(value, dims)
    items = _items(value, len(dims))
    kind = int if all(type(key) is int for key, _ in items) else str
    with reporting():
        schema = infer_schema([each for _, each in items], loosely=True)
    return _from_json(value, ArrayType((Dim(dims[0], kind),), schema))


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{", '"')):
            raise ArrayError(
                f"this is not valid JSON ({error}). Mind the shell's quoting."
            ) from None
        return text


def _from_json(value: Any, type: ArrayType) -> Array[Any]:
    if isinstance(value, list) and isinstance(non_null(type.schema), Struct):
        return Array.from_records(value, type)
    items = _items(value, len(type.dims))
    return Array.from_items([(_key(key, type.dims[0]), each) for key, each in items], type)


def _key(given: Any, dim: Dim) -> Any:
    """JSON spells an object's int keys as text, and a list's numbers may need text keys."""
    if dim.kind is str:
        return str(given)
    return int(given) if isinstance(given, str) and is_plain_int(given) else given


def _items(value: Any, dims: int) -> list[tuple[Any, Any]]:
    """An object gives keys and values. In a list, each value is its own key."""
    if dims == 1 and isinstance(value, dict):
        return list(value.items())
    if dims == 1 and isinstance(value, list):
        return [(each, each) for each in value]
    raise ArrayError(
        "an array is needed here. Give a data file, @NAME for a project array, or, for one"
        ' dimension, JSON such as ["a", "b"] or {"a": 1, "b": 2}.'
    )
