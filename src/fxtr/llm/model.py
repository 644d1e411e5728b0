"""A model and its settings, as an entity."""

import os
from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from fxtr.core.json import JSONObject
from fxtr.core.secrets import may_be_credential, redact
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.dataclass_entity import DataclassEntity
from fxtr.project.settings import Project


class Provider(NamedTuple):
    url: str
    key_variable: str
    url_variable: str
    added_by_sdk: str = ""

    def root(self, url: str | None) -> str:
        """An address as the SDK wants it. None is the provider's, unless the environment says."""
        if url is None:
            _load_dotenv()
            url = os.environ.get(self.url_variable) or self.url
        return url.strip().rstrip("/").removesuffix(self.added_by_sdk)


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "anthropic": Provider(
        "https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1"
    ),
}
FAKE = "fake"
ANTHROPIC_MAX_TOKENS = 8192  # that API has no default
RESERVED_EXTRAS = frozenset({"model", "messages", "stream", "n"})
KEEP_KEYS_OUT = (
    "A model is stored with the job, so keep the key in an environment variable "
    'and give its name, as in api_key_env="OPENROUTER_API_KEY".'
)


@dataclass(frozen=True)
class Model(DataclassEntity, fxtr_type="fxtr.llm.Model"):
    """A model with its settings. A setting left as None is not sent.

    name: "openai/NAME" or "anthropic/NAME". The prefix names the API, not the company.
    base_url: another server that speaks that API. It is sent no key but `api_key_env`'s.
    api_key_env: the name of the environment variable that holds the key.
    extra: further fields for the request's body, which override ours.
    """

    name: str
    base_url: str | None = None
    _: KW_ONLY
    api_key_env: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()
    reasoning_effort: str | None = None
    extra: JSONObject = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.provider not in (*PROVIDERS, FAKE) or not self.served_name:
            raise ValueError(
                f'A model is named "openai/NAME" or "anthropic/NAME"; got {redact(self.name)!r}. '
                'For any OpenAI-compatible server, use Model("openai/NAME", base_url=...).'
            )
        # Defaults are filled in here so that they are part of the model's identity.
        self._set("stop", (self.stop,) if isinstance(self.stop, str) else tuple(self.stop or ()))
        self._set("extra", deepcopy(self.extra))
        if self.provider == "anthropic" and self.max_tokens is None:
            self._set("max_tokens", ANTHROPIC_MAX_TOKENS)
        if self.provider != FAKE:
            url = PROVIDERS[self.provider].root(self.base_url)
            self._set("base_url", url)
            _check_url(url)
            _check_variable(self.api_key_env)
            _check_extra(self.extra)

    @property
    def provider(self) -> str:
        return self.name.partition("/")[0]

    @property
    def served_name(self) -> str:
        """What the server calls the model."""
        return self.name.partition("/")[2]

    @property
    def key_variable(self) -> str | None:
        """Where the key comes from. The default key goes only to the default address."""
        provider = PROVIDERS.get(self.provider)
        if self.api_key_env is not None or provider is None:
            return self.api_key_env
        return provider.key_variable if self.base_url == provider.root(None) else None

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


def models(*listed: str | Model | Mapping[str, str | Model], **settings: Any) -> Array[Any]:
    """A `[model: str]` array to pass to a job, with `settings` applied to each model.

    Models are keyed by their names, or by the keys of a mapping, as in
    `models({"cold": Model(name, temperature=0), "hot": Model(name, temperature=1)})`.
    """
    rows = []
    for entry in listed:
        if isinstance(entry, Mapping):
            rows += [(key, _with(model, settings)) for key, model in entry.items()]
        else:
            model = _with(entry, settings)
            rows.append((model.name, model))
    for key, count in Counter(key for key, _ in rows).items():
        if count > 1:
            raise ValueError(
                f"{count} models would have the key {key!r}. "
                'Give each its own, as in models({"cold": ..., "hot": ...}).'
            )
    return Array.from_entities(dict(rows), dim="model")


def _with(model: str | Model, settings: Mapping[str, Any]) -> Model:
    if isinstance(model, str):
        return Model(model, **settings)
    if not isinstance(model, Model):
        raise TypeError(
            f"Expected a model or its name; got a {type(model).__name__}. "
            "For a list of them, write models(*names)."
        )
    if "base_url" in settings:  # The old server's key must not follow the model to a new one.
        settings = {"api_key_env": None, **settings}
    return replace(model, **settings)


@cache
def _load_dotenv() -> None:
    """Models are made before a job starts, and must already see the address that .env gives."""
    Project.find()


def _check_url(url: str) -> None:
    if "@" in url or "?" in url or redact(url) != url:
        raise ValueError(f"base_url must hold no password, key or query. {KEEP_KEYS_OUT}")
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole:
        raise ValueError('base_url must be a whole address, such as "http://localhost:8000/v1".')


def _check_variable(name: str | None) -> None:
    # Some keys are valid identifiers too, but variables are named in capitals.
    if name is not None and not (name.isidentifier() and name.isupper() and redact(name) == name):
        raise ValueError(f"api_key_env takes a variable's name, in capitals. {KEEP_KEYS_OUT}")


def _check_extra(extra: JSONObject) -> None:
    if reserved := RESERVED_EXTRAS.intersection(extra):
        raise ValueError(
            f"extra cannot set {', '.join(sorted(reserved))}: each request gets one whole reply. "
            "For several samples, give run_step replicas."
        )
    for name, value in extra.items():
        if _holds_credential(name, value):
            raise ValueError(f"extra[{name!r}] holds a credential. {KEEP_KEYS_OUT}")


def _holds_credential(name: str, value: object) -> bool:
    if isinstance(value, dict):
        return any(_holds_credential(*item) for item in value.items())
    if isinstance(value, list):
        return any(_holds_credential(name, item) for item in value)
    return isinstance(value, str) and (may_be_credential(name, value) or redact(value) != value)
