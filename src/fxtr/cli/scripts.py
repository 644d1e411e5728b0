"""Running users' files as Python would, with a client of our choosing behind their launches."""

import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from fxtr.cli.exits import Mistake
from fxtr.cli.mistakes import users_code
from fxtr.experiment.workflows import WORKFLOWS, Workflow
from fxtr.project.running import MakeClient, using_clients


class StopScript(BaseException):
    """Ends a script at a launch that must not happen. Its `except Exception` lets this pass."""


@contextmanager
def launching_with(make_client: MakeClient) -> Iterator[None]:
    """Run the user's code, up to its end or to a client that raises StopScript."""
    with using_clients(make_client), users_code():
        try:
            yield
        except* StopScript:
            pass


def execute(
    file: Path, arguments: Sequence[str], make_client: MakeClient, *, name: str, as_main: bool
) -> ModuleType:
    """Run the file of the module `name`, as `python` would or as `import` would.

    Unlike either of those, this leaves the module in place if it is stopped halfway.
    """
    file = file.resolve()
    depth = name.count(".") + (file.stem == "__init__")
    sys.path.insert(0, str(file.parents[depth]))
    sys.argv = [str(file), *arguments]
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    if as_main:
        module.__name__ = "__main__"
        module.__spec__ = spec if depth else None
    with launching_with(make_client):
        if package := name.rpartition(".")[0]:
            importlib.import_module(package)
        if not as_main and (known := sys.modules.get(name)) is not None:
            if getattr(known, "__file__", None) == str(file):
                return known
            module.__name__ = "__mp_main__"  # a script named like a library must not hide it
        sys.modules[module.__name__] = module
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def choose_workflow(module: ModuleType, file: str, wanted: str | None) -> Workflow:
    """The one that is named, else the only one that no other workflow of the file mentions."""
    visible = {name: each for name, each in vars(module).items() if isinstance(each, Workflow)}
    if wanted is not None and (found := visible.get(wanted) or WORKFLOWS.get(wanted)):
        return found
    if not visible:
        raise Mistake(f"{file} launched no job and defines no workflow. Mark one with @workflow.")
    mentioned = {
        name
        for own, each in visible.items()
        for name in each.function.__code__.co_names
        if name != own
    }
    roots = {each for name, each in visible.items() if name not in mentioned}
    if wanted is None and len(roots) == 1:
        return roots.pop()
    problem = "several workflows" if wanted is None else f"no workflow named {wanted!r}"
    raise Mistake(f"{file} has {problem}. Choose with --workflow from: {', '.join(visible)}")
