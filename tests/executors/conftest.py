import pytest

from tests.engine.helpers import Script
from tests.executors.helpers import Notes

RAY = pytest.param("ray", marks=pytest.mark.ray)


@pytest.fixture(autouse=True)
def in_own_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def cluster():
    """A head and two nodes with one CPU each, of which the second also has a "licence"."""
    from tests.executors.cluster import Cluster

    cluster = Cluster()
    try:
        cluster.add_node()
        cluster.add_node('--resources={"licence": 1}')
        with pytest.MonkeyPatch.context() as patch:
            for name, value in cluster.environment.items():
                patch.setenv(name, value)
            import ray

            yield cluster
            ray.shutdown()
    finally:
        cluster.stop()


def _prepared(request):
    if request.param == "ray":
        request.getfixturevalue("cluster")
    return request.param


@pytest.fixture(params=["thread", "process", RAY])
def executor(request):
    return _prepared(request)


@pytest.fixture(params=["process", RAY])
def remote(request):
    return _prepared(request)


@pytest.fixture(params=["def", "async def"])
def kind(request):
    return request.param


@pytest.fixture
def notes(tmp_path):
    return Notes(tmp_path / "calls.log")


@pytest.fixture
def script(tmp_path):
    return lambda text: Script(tmp_path, text)
