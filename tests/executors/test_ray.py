"""What only a cluster has: resources, and nodes that die."""

import os
import subprocess

import pytest

import fxtr
from tests.engine.helpers import numbers, wait_until
from tests.executors.cluster import Cluster, require_loopback_only

pytestmark = pytest.mark.ray


def test_steps_go_where_their_resources_are(cluster):
    @fxtr.step(resources={"CPU": 1, "licence": 1})
    def licensed(n: str) -> str:
        return os.environ["TEST_NODE"]

    @fxtr.step
    def anywhere(n: int) -> str:
        return os.environ["TEST_NODE"]

    @fxtr.workflow
    async def flow(context, n):
        first = context.run_step("anywhere", anywhere, {"n": n}, map_over=["i"])
        return context.run_step("licensed", licensed, {"n": first}, map_over=["i"])

    job = fxtr.run(flow, {"n": numbers(range(50))}, root="r", executor="ray")
    assert set(job.result.values()) == {"2"} and set(job.array("anywhere").values()) <= {"1", "2"}


NEEDY = """
    @fxtr.step(executor="ray", resources=eval(sys.argv[1]))
    def needy(n: int) -> int:
        return n + 1

    @fxtr.workflow
    async def flow(context, n):
        return context.run_step("needy", needy, {"n": n}, map_over=["i"])

    print(list(fxtr.run(flow, {"n": numbers(2)}, root=sys.argv[2]).result.values()))
"""


def test_a_missing_resource_is_shown_until_a_node_brings_it(cluster, script):
    with script(NEEDY).start("{'scope': 2}", "r") as launcher:
        said = next(line for line in launcher.stderr if "waiting for" in line)
        assert "2 calls waiting for a Ray node with scope: 2 (the most on any is scope: 0)" in said
        node = cluster.add_node('--resources={"scope": 2}', "--num-cpus=0")
        try:
            assert launcher.communicate()[0] == "[1, 2]\n"
        finally:
            cluster.kill(node)


def test_a_local_ray_starts_by_itself_and_refuses_what_it_lacks(script, monkeypatch):
    require_loopback_only()
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    launch = script(NEEDY)
    assert launch.run("None", "a")[0] == "[1, 2]\n"
    assert "needs a Ray node with GPU: 64" in launch.run("{'GPU': 64}", "b", status=1)[1]


def test_a_job_survives_the_loss_of_a_node(script, notes, monkeypatch, tmp_path):
    launch = script(
        f"""
    @fxtr.step(executor="ray")
    def work(n: int) -> int:
        time.sleep(0.02)
        with open({str(tmp_path / "calls.log")!r}, "a") as log:
            log.write(f"{{n}} {{os.environ['TEST_NODE']}}\\n")
        return n * n

    @fxtr.workflow
    async def flow(context, n):
        return context.run_step("work", work, {{"n": n}}, map_over=["i"])

    print(list(fxtr.run(flow, {{"n": numbers(600)}}, root="r").result.values()))
    """
    )
    cluster = Cluster()
    try:
        cluster.add_node()
        doomed = cluster.add_node()
        for name, value in cluster.environment.items():
            monkeypatch.setenv(name, value)
        with launch.start(stderr=subprocess.DEVNULL) as launcher:
            wait_until(lambda: sum(line.endswith(" 2") for line in notes.lines()) > 40, 120)
            saved = {key for (key,), _ in fxtr.job().array("work").items()}
            cluster.kill(doomed)
            assert launcher.communicate()[0].splitlines()[-1] == str([n * n for n in range(600)])
    finally:
        cluster.stop()
    made = [int(line.split()[0]) for line in notes.lines()]
    assert saved and all(made.count(n) == 1 for n in saved) and len(made) <= 610
