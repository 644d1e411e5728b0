"""`fxtr run` and `fxtr plan`: from a script or a workflow's name to its launch."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from fxtr.cli.clients import Halting, Order, without_new_store
from fxtr.cli.exits import Mistake
from fxtr.cli.output import present
from fxtr.cli.scripts import StopScript, choose_workflow, execute, launching_with
from fxtr.experiment.workflows import WORKFLOWS, Workflow
from fxtr.project.running import MakeClient, block_on, follow
from fxtr.project.settings import Project


def launch(target: str, wanted: str | None, arguments: Sequence[str], order: Order) -> None:
    file = Path(target).absolute()
    is_script = file.is_file() or file.suffix == ".py"
    if file.suffix == ".ipynb":
        raise Mistake("A notebook launches its own jobs. Call fxtr.run or fxtr.plan in a cell.")
    if is_script and not file.is_file():
        raise Mistake(f"There is no script at {target}. To start one: fxtr new FOLDER")
    # Finding the project loads its .env, which under `python` happens no sooner than the launch.
    project = partial(Project.find, file if is_script else Path.cwd())

    def halting(*_: object) -> Halting:
        return Halting(without_new_store(project()), None)

    if not is_script:
        workflow = _registered(project(), target, halting)
    elif wanted is not None:
        module = execute(file, arguments, halting, name=file.stem, as_main=False)
        workflow = choose_workflow(module, target, wanted)
    else:
        module = execute(file, arguments, order.client, name=file.stem, as_main=True)
        if order.clients:
            return
        workflow = choose_workflow(module, target, None)
    with suppress(StopScript):
        block_on(_see_through(project(), workflow, order))


async def _see_through(project: Project, workflow: Workflow, order: Order) -> None:
    client = order.client(project)
    try:
        job = await follow(client, await client.submit(workflow))
        present(job.result, None, as_json=False)
    finally:
        await client.close()


def _registered(project: Project, name: str, halting: MakeClient) -> Workflow:
    """From the project's `modules`, or from the module that the name starts with."""
    with launching_with(halting):
        project.import_modules()
    if name not in WORKFLOWS and "." in name and Path(name).name == name:
        module = name.rpartition(".")[0]
        if file := _file_of(project, module):
            execute(file, [], halting, name=module, as_main=False)
    if name not in WORKFLOWS:
        raise Mistake(
            f"{name!r} is neither a script nor a workflow (known: "
            f"{', '.join(sorted(WORKFLOWS)) or 'none'}). Give a script's path, or list the"
            " workflow's module under `modules` in [tool.fxtr]."
        )
    return WORKFLOWS[name]


def _file_of(project: Project, module: str) -> Path | None:
    paths = (
        root.joinpath(*module.split(".")) for root in (project.directory, project.directory / "src")
    )
    files = (file for path in paths for file in (path / "__init__.py", path.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)
