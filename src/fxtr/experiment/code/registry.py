"""What is recorded when a step is defined, before files are edited or steps have run."""

import re
import sys
import threading
from collections.abc import Container
from types import FunctionType, ModuleType
from weakref import WeakSet

from fxtr.experiment.code import sources
from fxtr.experiment.code.ownership import Namespace, file_of, is_library_file
from fxtr.experiment.code.passive import ABSENT, cell_contents, cells, functions_in, instance_dict
from fxtr.experiment.code.state import is_current, note_blanks

_lock = threading.RLock()
_steps: WeakSet[FunctionType] = WeakSet()
_workflows: WeakSet[FunctionType] = WeakSet()
_seen_modules: dict[str, object] = {}
_project_modules: dict[str, Namespace] = {}
_specs: dict[str, object] = {}


def capture(function: object) -> None:
    """Keep the source of a new step or workflow, and of the project's modules imported so far."""
    with _lock:
        capture_new_modules()
        for layer in functions_in(function):
            _steps.add(layer)
            _capture_module(layer.__code__.co_filename, layer.__globals__)
            note_blanks((c, name, cell_contents(c)) for name, c in cells(layer).items())


def mark_workflow(function: object) -> None:
    with _lock:
        _workflows.update(functions_in(function))


def is_workflow(function: object) -> bool:
    return any(layer in _workflows for layer in functions_in(function))


def current_steps(home: Namespace, known: Container[FunctionType]) -> list[FunctionType]:
    """The steps and workflows of this module and all imported ones, unless since redefined."""
    with _lock:
        steps = [step for step in _steps if step not in known]
    return [
        step
        for step in steps
        if is_current(step)
        and (step.__globals__ is home or step.__globals__ is _imported(step.__globals__))
    ]


def defining_module(name: str, reader: Namespace) -> Namespace:
    """The module that assigns a constant, which the one that reads it may only have imported."""
    value = reader.get(name, object())
    holders = [m for m in list(_project_modules.values()) if m.get(name, ABSENT) is value]
    if any(module is not reader for module in holders):
        assignment = re.compile(rf"^[ \t]*{re.escape(name)} *[:=]", re.MULTILINE)
        for module in [reader, *holders]:
            if any(assignment.search(s.text) for s in sources.versions(file_of(module) or "")):
                return module
    return reader


def _imported(namespace: Namespace) -> Namespace:
    return instance_dict(sys.modules.get(namespace.get("__name__", "")))


def capture_new_modules() -> None:
    with _lock:
        for name, module in sys.modules.copy().items():
            known = _project_modules.get(name)
            is_reloaded = known is not None and known.get("__spec__") is not _specs[name]
            if is_reloaded or _seen_modules.get(name) is not module:
                _seen_modules[name] = module
                namespace = vars(module) if type(module) is ModuleType else instance_dict(module)
                if (file := file_of(namespace)) and not is_library_file(file):
                    _project_modules[name], _specs[name] = namespace, namespace.get("__spec__")
                    _capture_module(file, namespace)


def _capture_module(file: str, namespace: Namespace) -> None:
    sources.remember(file, namespace)
    note_blanks((namespace, name, value) for name, value in list(namespace.items()))
