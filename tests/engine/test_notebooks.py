"""A real IPython kernel."""

import pytest
from jupyter_client.manager import start_new_kernel

from tests.engine.helpers import PRELUDE, wait_until

STEP = """
@fxtr.step
async def work(n: int) -> int:
    note(n)
    while n == 2 and not os.path.exists("go"):
        await asyncio.sleep(0.01)
    return n + OFFSET
"""
FLOW = """
from fxtr.project.running import open_local_client, run_job

@fxtr.workflow
async def flow(context, n):
    return context.run_step("work", work, {"n": n}, map_over=["i"])
"""
LAUNCHES = {
    "fxtr.run": 'result = fxtr.run(flow, {"n": numbers(4)}, max_concurrency=1).result',
    "run_job": """
async with open_local_client(".", max_concurrency=1) as client:
    result = await run_job(client, flow, {"n": numbers(4)})
""",
}


class Notebook:
    def __init__(self, directory):
        self.kernel, self.client = start_new_kernel(cwd=str(directory))

    def show(self, cell):
        """Run a cell that must succeed, and return what it displays."""
        messages = []
        reply = self.client.execute_interactive(cell, output_hook=messages.append, timeout=60)
        assert reply["content"]["status"] == "ok", reply["content"]
        shown = [
            each["content"]["data"] for each in messages if each["msg_type"] == "execute_result"
        ]
        return shown[0] if shown else None

    def values(self, launch):
        self.show(launch)
        return self.show("list(result.values())")["text/plain"]


@pytest.fixture
def notebook(tmp_path):
    notebook = Notebook(tmp_path)
    yield notebook
    notebook.client.stop_channels()
    notebook.kernel.shutdown_kernel(now=True)


@pytest.mark.parametrize("launch", LAUNCHES.values(), ids=LAUNCHES)
def test_jobs_run_after_an_interrupt_and_after_a_step_is_redefined(notebook, tmp_path, launch):
    log = tmp_path / "calls.log"
    for cell in (PRELUDE, STEP.replace("OFFSET", "10"), FLOW):
        notebook.show(cell)
    notebook.client.execute(launch, stop_on_error=False)
    wait_until(lambda: log.exists() and log.read_text().split() == ["0", "1", "2"])
    notebook.kernel.interrupt_kernel()
    while "Stopping" not in notebook.client.get_iopub_msg(timeout=60)["content"].get("text", ""):
        pass
    (tmp_path / "go").touch()
    assert notebook.client.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"

    assert notebook.values(launch) == "[10, 11, 12, 13]"
    notebook.show(STEP.replace("OFFSET", "20"))
    assert notebook.values(launch) == "[20, 21, 22, 23]"
    notebook.show(STEP.replace("OFFSET", "10  # as before"))
    assert notebook.values(launch) == "[10, 11, 12, 13]"
    assert len(log.read_text().split()) == 8

    assert "<td>13</td>" in notebook.show("result")["text/html"]
    assert "<td>work</td>" in notebook.show("fxtr.job()")["text/html"]
