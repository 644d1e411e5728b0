import os
from unittest import mock

import pytest

from fxtr import llm
from fxtr.llm import exchange, limiter
from tests.llm.server import Server


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """No real key, nothing learnt from another test, and brief waits between retries."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "ANTHROPIC_"))}
    monkeypatch.setattr(limiter, "_LIMITERS", {})
    monkeypatch.setattr(exchange, "_HAS_ANSWERED", set())
    monkeypatch.setattr(exchange, "FIRST_BACKOFF", 0.002)
    with mock.patch.dict(os.environ, kept, clear=True):
        yield


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(params=["openai", "anthropic"])
def model(request, server):
    return llm.Model(f"{request.param}/small", base_url=server.url)
