"""A request to run a workflow, checked and put in the form that a job keeps."""

import inspect
import math
import os
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.array import Array, ArrayTypeError
from fxtr.entity_defns.dataclass_entity import DataclassEntity, ref
from fxtr.entity_defns.query import Query
from fxtr.entity_defns.schema import ArrayType, Ref, non_null
from fxtr.experiment.addresses import Address
from fxtr.experiment.signatures import SignatureError
from fxtr.experiment.steps import ExecutorName, check_count, check_executor
from fxtr.experiment.storage import Objects
from fxtr.experiment.wiring import argument_type, check_names
from fxtr.experiment.workflows import WORKFLOWS, Workflow
from fxtr.project.errors import ProjectClientError
from fxtr.project.settings import Project
from fxtr.runner.cells import conform
from fxtr.runner.failures import storable
from fxtr.store.records import JobOptions, JobSpec

DEFAULT_ROOT = "root"


class RunKeywords(TypedDict, total=False):
    """How an attempt runs. A resume keeps whichever of these it is not given."""

    max_concurrency: int | None
    executor: ExecutorName | None
    max_cost: float | None
    overwrite_cache_conflicts: bool


class LaunchKeywords(RunKeywords, total=False):
    root: str
    label: str | None
    limit: Mapping[str, int] | None


@dataclass(frozen=True)
class Launch:
    workflow: Workflow
    inputs: dict[str, Array[Any]]
    spec: JobSpec


def prepare(
    project: Project,
    objects: Objects,
    workflow: Workflow | str,
    inputs: Mapping[str, object],
    keywords: LaunchKeywords,
) -> Launch:
    """Raises SignatureError if the inputs do not fit."""
    if not isinstance(workflow, Workflow):
        workflow = find_workflow(project, workflow)
    if not isinstance(inputs, Mapping):
        raise SignatureError(
            f"Inputs are given by name, as in {{'cases': cases}}; got {inputs!r:.80}."
        )
    check_names(workflow, inputs)
    arrays = {name: _input(workflow, name, inputs[name], objects) for name in sorted(inputs)}
    rest: dict[str, Any] = dict(keywords)
    root, label = rest.pop("root", DEFAULT_ROOT), rest.pop("label", None)
    Address.parse(root)
    file = inspect.unwrap(workflow.function).__globals__.get("__file__")
    spec = JobSpec(
        workflow=workflow.name,
        root=root,
        created=time.time(),
        inputs={name: array.entity_id.raw for name, array in arrays.items()},
        options=with_options(JobOptions(), rest),
        label=None if label is None else storable(str(label)),
        module=workflow.function.__module__,
        file=file and _relative(Path(file), project.directory),
        commit=_git_commit(project.directory),
        notes=_notes(project.directory, file),
    )
    return Launch(workflow, arrays, spec)


def with_options(options: JobOptions, changes: Mapping[str, Any]) -> JobOptions:
    if unknown := sorted(changes.keys() - set(JobOptions.__struct_fields__)):
        known = ", ".join(sorted(LaunchKeywords.__optional_keys__))
        raise TypeError(f"Unknown option {unknown[0]!r}. The options are: {known}.")
    given = {name: value for name, value in changes.items() if value is not None}
    check_count("max_concurrency", given.get("max_concurrency"))
    check_executor(given.get("executor"))
    if "max_cost" in given:
        given["max_cost"] = float(given["max_cost"])
        if not 0 <= given["max_cost"] <= math.inf:
            raise ValueError(f"max_cost is in dollars, 0 or more; got {given['max_cost']}.")
    if "limit" in given:
        if not isinstance(given["limit"], Mapping):
            raise TypeError('limit names dimensions, as in limit={"task": 5}.')
        given["limit"] = dict(given["limit"])
        for name, count in given["limit"].items():
            check_count(f"The limit of {name!r}", count)
    if "overwrite_cache_conflicts" in given:
        given["overwrite_cache_conflicts"] = bool(given["overwrite_cache_conflicts"])
    return msgspec.structs.replace(options, **given)


def find_workflow(project: Project, name: object) -> Workflow:
    if not isinstance(name, str):
        raise TypeError(f"A job runs a function marked with @workflow; got {name!r}.")
    if name not in WORKFLOWS:
        project.import_modules()
    if name not in WORKFLOWS:
        raise ProjectClientError(
            f"No workflow is named {name!r} (known: {', '.join(sorted(WORKFLOWS)) or 'none'})."
            " Import the module that defines it, or list it under `modules` in [tool.fxtr]."
        )
    return WORKFLOWS[name]


def _input(workflow: Workflow, name: str, given: object, objects: Objects) -> Array[Any]:
    declared = workflow.signature.parameters[name].type
    try:
        array = _as_array(given, declared, objects)
    except ArrayTypeError as error:
        wanted = declared or "an Array or one value"
        raise SignatureError(
            f"Input {name!r} of {workflow.name} must be {wanted}. {error}"
        ) from None
    return conform(array, argument_type(workflow, name, array.type))


def _as_array(given: object, declared: ArrayType | None, objects: Objects) -> Array[Any]:
    if isinstance(given, Array):
        return given
    if isinstance(given, Query):
        return given.run()
    if isinstance(given, DataclassEntity):
        given = ref(given)
    elif isinstance(given, EntityID):
        is_the_value = declared and not declared.dims and isinstance(non_null(declared.schema), Ref)
        if not is_the_value and getattr(given, "tag", Array.fxtr_type) == Array.fxtr_type:
            loaded: Array[Any] = objects.load(given, Array)
            return loaded
    if (library := type(given).__module__.partition(".")[0]) in ("pandas", "polars", "xarray"):
        raise ArrayTypeError(f"Convert it with Array.from_{library}(), which gives it keys.")
    if declared is None:
        return Array.infer_scalar(given)
    if declared.dims:
        raise ArrayTypeError(f"Got {type(given).__name__}: build an Array, or use fxtr.read.")
    return Array.scalar(given, declared)


def _relative(file: Path, directory: Path) -> str | None:
    with suppress(ValueError):  # on another drive
        return Path(os.path.relpath(file.resolve(), directory)).as_posix()
    return None


def _git_commit(directory: Path) -> str | None:
    if not any((each / ".git").exists() for each in (directory, *directory.parents)):
        return None
    with suppress(OSError):
        command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
        return done.stdout.strip() or None
    return None


def _notes(directory: Path, file: str | None) -> str | None:
    for folder in [*([Path(file).parent] if file else []), directory]:
        if (path := folder / "EXPERIMENT.md").is_file():
            return storable(path.read_text("utf-8-sig", errors="replace"), limit=1_000_000)
    return None
