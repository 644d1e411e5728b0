import asyncio
import dataclasses
import logging
import os
import subprocess
import sys
import traceback

import pytest

from fxtr import llm
from fxtr.entity_defns.codec import encode_entity
from fxtr.llm.clients import key_of
from tests.llm.server import Error, Say

KEY = "an-odd-key-0123456789-of-no-known-shape"


def ask(model, **options):
    return asyncio.run(llm.generate(model, "Hi", **options))


def test_another_server_gets_nothing_meant_for_the_provider(server, model):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        os.environ[f"{model.provider.upper()}_{name}"] = KEY
    os.environ[f"{model.provider.upper()}_CUSTOM_HEADERS"] = f"X-Pass: {KEY}\nauthorization: {KEY}"
    ask(model)
    ask(dataclasses.replace(llm.Model(model.name), base_url=server.url))
    assert len(server.requests) == 2
    assert KEY not in repr(server.requests)


def test_a_named_key_is_sent_and_can_change(server, model):
    model = dataclasses.replace(model, api_key_env="LAB")
    for key in (KEY, f" {KEY}2\n"):
        os.environ["LAB"] = key
        ask(model)
        assert any(value.endswith(key.strip()) for value in server.requests[-1].headers.values())


def test_the_sdks_address_variable_is_honoured_and_is_part_of_the_model(server, model):
    prefix = model.provider.upper()
    official = llm.Model(model.name)
    os.environ.update({f"{prefix}_BASE_URL": server.url, f"{prefix}_API_KEY": KEY})
    assert llm.Model(model.name) == model != official
    ask(model.name)
    assert KEY in repr(server.requests[0].headers)


def test_a_proxys_key_is_not_sent_to_the_provider(server, model):
    official = llm.Model(model.name)
    os.environ[f"{model.provider.upper()}_BASE_URL"] = server.url
    with pytest.raises(llm.FatalModelError, match="belongs to the server in"):
        key_of(official)


def test_a_model_made_before_any_job_sees_dotenv(server, tmp_path):
    (tmp_path / ".env").write_text(f"OPENAI_BASE_URL={server.url}\nOPENAI_API_KEY={KEY}\n")
    script = "from fxtr import llm; m = llm.Model('openai/a'); print(m.base_url, m.key_variable)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == [server.url, "OPENAI_API_KEY"]


def test_a_missing_key_names_its_variable(server, model):
    os.environ[f"{model.provider.upper()}_BASE_URL"] = server.url
    with pytest.raises(llm.FatalModelError, match=f"Set {model.provider.upper()}_API_KEY"):
        ask(model.name)
    assert not server.requests


def test_a_key_that_the_server_echoes_is_not_shown(server, model):
    os.environ["LAB"] = KEY
    server.script(Error(401, f"Incorrect API key provided: {KEY}"))
    with pytest.raises(llm.FatalModelError, match="came from LAB") as caught:
        ask(dataclasses.replace(model, api_key_env="LAB"))
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_a_key_that_a_tool_prints_is_not_stored(server, model):
    def shell(command: str) -> str:
        return f"LAB={KEY}"

    os.environ["LAB"] = KEY
    server.script(Say("", (("shell", {"command": f"echo {KEY}"}),)), Say(f"It is {KEY}."))
    transcript = ask(dataclasses.replace(model, api_key_env="LAB"), tools=[shell])
    assert KEY.encode() not in encode_entity(transcript)


def test_nor_is_another_services_key_though_a_lookalike_is_kept(server, model):
    def shell() -> str:
        return KEY

    os.environ["OPENROUTER_API_KEY"] = KEY
    example = "A key looks like sk-" + "a1" * 20
    server.script(Say("", (("shell", {}),)), Say(example))
    transcript = ask(model, tools=[shell])
    assert KEY.encode() not in encode_entity(transcript)
    assert transcript.text == example


def test_the_sdks_debug_log_holds_no_key(server, model, caplog):
    os.environ["LAB"] = KEY
    server.script(Error(500))
    with caplog.at_level(logging.DEBUG):
        ask(dataclasses.replace(model, api_key_env="LAB"))
    assert caplog.text
    assert KEY not in caplog.text


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": f"http://me:{KEY}@localhost/v1"},
        {"base_url": f"http://localhost/v1?code={KEY}"},
        {"api_key_env": KEY},
        {"api_key_env": "gsk_" + "a1" * 20},
        {"extra": {"api_key": KEY}},
        {"extra": {"headers": [{"Authorization": KEY}]}},
        {"extra": {"user": "sk-" + "a1" * 20}},
    ],
)
def test_a_credential_in_the_settings_is_refused(settings):
    with pytest.raises(ValueError, match="environment variable") as caught:
        llm.Model("openai/small", **settings)
    assert KEY not in str(caught.value)
