"""Tell the project's own code from libraries."""

import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

from fxtr.experiment.code.passive import ABSENT, flags_of, instance_dict, module_of, name_of

Namespace = Mapping[str, Any]

_LIBRARY_ROOTS = tuple(
    f"{root}{os.sep}" for root in (Path(os.__file__).parent, Path(__file__).parents[2])
)
_HEAP_TYPE = 1 << 9


@cache
def is_library_file(file: str) -> bool:
    return (
        file.startswith((*_LIBRARY_ROOTS, "<frozen "))
        or f"{os.sep}site-packages{os.sep}" in file
        or f"{os.sep}dist-packages{os.sep}" in file
        or file.endswith((".so", ".pyd"))
    )


def file_of(namespace: Namespace) -> str | None:
    file = namespace.get("__file__")
    return file if type(file) is str and not file.startswith("<") else None


def namespace_of(cls: type) -> Namespace:
    return instance_dict(sys.modules.get(module_of(cls)))


def short_file(namespace: Namespace) -> str:
    """What to call a module in a message."""
    if file := file_of(namespace):
        path = Path(file)
        return f"{path.parent.name}/{path.name}" if path.stem == "__init__" else path.name
    return "the notebook" if "get_ipython" in namespace else "the interpreter"


def public_name(module: str, name: str) -> str:
    """A library's name for something, without the private modules that releases move it between."""
    return f"{module.lstrip('_').partition('._')[0]}.{name}"


class Project:
    """The code that counts for one step: its own package, and all that is not installed."""

    def __init__(self, home: Namespace, *, may_import: bool = True) -> None:
        self.imports_made = 0
        self._may_import = may_import
        self._file = file_of(home)
        module = _module_name(home)
        installed = self._file is not None and is_library_file(self._file)
        package = module.partition(".")[0]
        self.package = (module if package == "fxtr" else package) if installed else None

    @cached_property
    def directory(self) -> Path | None:
        """The checkout that holds the step, else the directory of its file."""
        if self._file is None:
            return None
        parents = Path(self._file).absolute().parents
        marked = (p for p in parents if (p / "pyproject.toml").exists() or (p / ".git").exists())
        return next(marked, parents[0])

    def owns_namespace(self, namespace: Namespace) -> bool:
        module = _module_name(namespace)
        if file := file_of(namespace):
            return self._owns(module, [file])
        if (spec := namespace.get("__spec__")) is not None:
            return self._owns(module, _locations(spec))
        # Made at run time: a notebook, `exec`, or a submodule of a compiled library.
        parent = sys.modules.get(module.partition(".")[0]) if "." in module else None
        return parent is None or self.owns_namespace(instance_dict(parent))

    def owns_function(self, function: FunctionType) -> bool:
        file = function.__code__.co_filename
        if is_library_file(file):
            return self._owns(_module_name(function.__globals__), [file])
        return self.owns_namespace(function.__globals__)

    def owns_class(self, cls: type) -> bool:
        if not flags_of(cls) & _HEAP_TYPE:
            return False
        namespace = namespace_of(cls)
        if module_of(cls) in ("abc", "builtins", "types"):  # where classes made by calls end up
            return namespace.get(name_of(cls)) is not cls
        if not namespace:
            namespace = instance_dict(sys.modules.get(module_of(cls).partition(".")[0]))
        return self.owns_namespace(namespace)

    def load(self, name: str, namespace: Namespace) -> Any:
        """The project module that an import in `namespace` names, else ABSENT.

        It is imported now if need be, as the step would import it. A library never is. If that
        fails here it may still work on a worker, so a digest of the file stands for the module.
        """
        spec = None
        try:
            name = importlib.util.resolve_name(name, namespace.get("__package__"))
            top = name.partition(".")[0]
            if top in sys.modules:
                owned = self.owns_namespace(instance_dict(sys.modules[top]))
            else:
                owned = self._owns(top, _locations(importlib.util.find_spec(top)))
            if owned and name in sys.modules:
                return sys.modules[name]
            if owned and self._may_import and (spec := importlib.util.find_spec(name)):
                module = importlib.import_module(name)
                self.imports_made += 1
                return module
        except (Exception, SystemExit):
            if spec and spec.origin:
                return hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest()
        return ABSENT

    def _owns(self, module: str, files: list[str]) -> bool:
        if self.package and f"{module}.".startswith(f"{self.package}."):
            return True
        return not all(map(is_library_file, files))


def _module_name(namespace: Namespace) -> str:
    name = getattr(namespace.get("__spec__"), "name", None) or namespace.get("__name__")
    return name if type(name) is str else ""


def _locations(spec: Any) -> list[str]:
    if getattr(spec, "has_location", False):
        return [spec.origin]
    return list(getattr(spec, "submodule_search_locations", None) or ())
