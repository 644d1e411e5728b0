import pytest

from fxtr.core.secrets import HIDDEN, is_credential_name, redact, register_secret
from tests.code_identity.test_edits import constant, kind, label, version

KEY = "'«first-9f8e7d6c5b4a|second-1a2b3c4d5e6f»'"
SHAPED = "sk-proj-" + "a1B2" * 8


@pytest.mark.parametrize(
    "name",
    [
        "API_KEY",
        "OPENAI_API_KEY",
        "apiKey",
        "x-api-key",
        "HF_TOKEN",
        "token",
        "Authorization",
        "DB_PASSWORD",
        "PGPASSWORD",
        "AWS_SECRET_ACCESS_KEY",
        "client_secret",
        "OPENAI_KEY",
        "API_KEY_2",
        "API_KEYS",
        "_api_key",
    ],
)
def test_credential_names(name):
    assert is_credential_name(name)


@pytest.mark.parametrize(
    "name",
    [
        "MAX_TOKENS",
        "TOKEN_LIMIT",
        "ANSWER_KEY",
        "SORT_KEY",
        "KEY",
        "EOS_TOKEN",
        "tokens",
        "tokenizer",
        "SECRET_WORD",
        "AUTHOR",
        "PASSWORD_PROMPT",
        "API_KEY_ENV",
        "api_key_name",
        "PWD",
        "KEYWORDS",
        "cost_per_token",
    ],
)
def test_ordinary_names(name):
    assert not is_credential_name(name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Incorrect key: {SHAPED}.", f"Incorrect key: {HIDDEN}."),
        ("postgresql://ana:p@ss:1@db/x", f"postgresql://ana:{HIDDEN}@db/x"),
        ("redis://:pw@db", f"redis://:{HIDDEN}@db"),
        ("host=db password=swordfish1 user=ana", f"host=db password={HIDDEN} user=ana"),
        ("GET /v1?key=abcd1234efgh&x=1", f"GET /v1?key={HIDDEN}&x=1"),
        ("Bearer " + "abc123" * 4, f"Bearer {HIDDEN}"),
        ("hf_" + "a" * 34, HIDDEN),
        ("task-with-a-long-hyphenated-name", None),
        ("http://localhost:8000/a@b", None),
        ('{"url":"http://localhost:8000","by":"a@b.org"}', None),
        ("Client(api_key=settings.api_key)", None),
    ],
)
def test_redact(text, expected):
    assert redact(text) == (expected or text)


def test_redact_follows_the_environment_and_registered_values(monkeypatch):
    text = "alpha-value beta0123456789abcd gamma-value 12345678 no"
    assert redact(text) == text
    monkeypatch.setenv("LAB_API_KEY", "alpha-value\n")
    monkeypatch.setenv("LAB_TOKEN", "beta0123456789abcd")
    monkeypatch.setenv("MAX_TOKENS", "12345678")
    monkeypatch.setenv("LAB_PASSWORD", "no")
    register_secret("gamma-value")
    assert redact(text) == f"{HIDDEN} {HIDDEN} {HIDDEN} 12345678 no"


@pytest.mark.parametrize(
    "text",
    [
        f"API_KEY = {KEY}\ndef step(): return API_KEY",
        f"API_KEYS = [{KEY}]\ndef step(): return API_KEYS",
        f"import itertools\nAPI_KEYS = itertools.cycle([{KEY}])\ndef step(): return next(API_KEYS)",
        f"PASSWORD = {KEY}\ndef step(): return f'postgresql://ana:{{PASSWORD}}@db'",
        f"PASSWORD = {KEY}\ndef step(): return f'host=db user=ana password={{PASSWORD}}'",
        f"PASSWORD = {KEY}\ndef step(): return PASSWORD == '' or dict(password=PASSWORD)",
        f"TOKEN = {KEY}\ndef step(): return TOKEN",
        "HF_TOKEN = «None|'second-1a2b3c4d5e6f'»\ndef step(): return HF_TOKEN",
        f"X = {{'api_key': {KEY}}}\ndef step(): return X['api_key']",
        constant(f"[{{'headers': {{'Authorization': {KEY}}}}}]"),
        constant(f"functools.partial(print, api_key={KEY})", "functools"),
        constant(f"argparse.Namespace(password={KEY})", "argparse"),
        constant(f"pydantic.SecretStr({KEY})", "pydantic"),
        kind(f"class K:\n api_key = {KEY}"),
        kind(f"@dataclass\nclass K:\n api_key: str = {KEY}", "from dataclasses import dataclass"),
        kind(f"class K(BaseModel):\n api_key: str = {KEY}", "from pydantic import BaseModel"),
        "import typing\nclass A(typing.NamedTuple):\n api_key: str\n" + constant(f"A({KEY})"),
        f"def step(é, api_key={KEY}): pass",
        f"def step(): return dict(é='é', api_key={KEY})",
        f"def step():\n password = {KEY}\n return {{'x-api-key': {KEY}}}",
        f"import os\ndef step(): return os.environ.get('LAB_API_KEY', {KEY})",
        f"def make(api_key): return lambda: api_key\nstep = make({KEY})",
    ],
    ids=label,
)
def test_a_credential_is_neither_counted_nor_shown(project, text):
    old, new = (project.identify(version(text, number)) for number in (1, 2))
    assert old.digest == new.digest
    assert "9f8e7d" not in repr(old)
    assert "1a2b3c" not in repr(new)


def test_a_key_under_an_ordinary_name_is_not_shown(project):
    identity = project.identify(
        f"A = '{SHAPED}'\nLAB_KEY = 'a1B2a1B2a1B2a1B2'\nURL = 'postgresql://ana:a1B2@db'\n"
        f"def step():\n return A, LAB_KEY, URL, '{SHAPED}'  # was {SHAPED}\n"
    )
    assert len(identity.symbols) == 4
    assert "a1B2" not in repr(identity)


def test_what_counts_but_may_be_a_credential_is_not_shown(project):
    identity = project.identify(
        "import itertools\nPASSWORDS = ['a1B2']\nPOOL = itertools.cycle(['a1B2'])\n"
        "def step(x): return PASSWORDS[0] in x, POOL"
    )
    assert "a1B2" not in repr(identity)
