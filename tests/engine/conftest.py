import pytest

from tests.engine.helpers import Script


@pytest.fixture(autouse=True)
def in_own_project(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    getattr(request.module, "CALLS", {}).clear()


@pytest.fixture
def script(tmp_path):
    return lambda text: Script(tmp_path, text)


@pytest.fixture
def settings(tmp_path):
    return lambda text: (tmp_path / "pyproject.toml").write_text(f"[tool.fxtr]\n{text}\n")
