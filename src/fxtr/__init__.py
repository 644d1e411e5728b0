"""Run sweeps over typed arrays, and keep every result."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fxtr import llm as llm
    from fxtr import stats as stats
    from fxtr.core.entities import BoundID as BoundID
    from fxtr.core.entity_data import EntityID as EntityID
    from fxtr.entity_defns.array import Array as Array
    from fxtr.entity_defns.dataclass_entity import DataclassEntity as DataclassEntity
    from fxtr.entity_defns.dataclass_entity import ref as ref
    from fxtr.entity_defns.files import read as read
    from fxtr.entity_defns.query import asc as asc
    from fxtr.entity_defns.query import count as count
    from fxtr.entity_defns.query import desc as desc
    from fxtr.entity_defns.query import dim as dim
    from fxtr.entity_defns.query import literal as literal
    from fxtr.entity_defns.query import sql as sql
    from fxtr.entity_defns.query import value as value
    from fxtr.entity_defns.query import when as when
    from fxtr.experiment.handles import ArrayHandle as ArrayHandle
    from fxtr.experiment.handles import ScalarHandle as ScalarHandle
    from fxtr.experiment.steps import StepContext as StepContext
    from fxtr.experiment.steps import step as step
    from fxtr.experiment.workflows import WorkflowContext as WorkflowContext
    from fxtr.experiment.workflows import workflow as workflow
    from fxtr.project.errors import JobNotFinishedError as JobNotFinishedError
    from fxtr.project.jobs import Job as Job
    from fxtr.project.short_way import job as job
    from fxtr.project.short_way import plan as plan
    from fxtr.project.short_way import run as run

# Names load on first use, so that `import fxtr` and `fxtr --help` stay quick.
_EXPORTS = {
    "core.entities": ["BoundID"],
    "core.entity_data": ["EntityID"],
    "entity_defns.array": ["Array"],
    "entity_defns.dataclass_entity": ["DataclassEntity", "ref"],
    "entity_defns.files": ["read"],
    "entity_defns.query": ["asc", "count", "desc", "dim", "literal", "sql", "value", "when"],
    "experiment.handles": ["ArrayHandle", "ScalarHandle"],
    "experiment.steps": ["StepContext", "step"],
    "experiment.workflows": ["WorkflowContext", "workflow"],
    "project.errors": ["JobNotFinishedError"],
    "project.jobs": ["Job"],
    "project.short_way": ["job", "plan", "run"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
_PACKAGES = ["llm", "stats"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return import_module(f"fxtr.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'fxtr' has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(f"fxtr.{_HOMES[name]}"), name)
        return found


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_PACKAGES])
