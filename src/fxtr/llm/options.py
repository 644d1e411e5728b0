"""What changes how a model is called or billed, but not what it says."""

import os
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from fxtr.llm.model import Model

# In the environment, so that worker processes inherit them.
VARIABLE = "FXTR_MODEL_OPTIONS"

Dollars = Annotated[float, msgspec.Meta(ge=0)]
Positive = Annotated[float, msgspec.Meta(gt=0)]


class Price(msgspec.Struct, frozen=True):
    """US dollars for a million tokens. Cached input costs the same as other input unless given."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None


class Options(msgspec.Struct, frozen=True):
    price: Price | None = None
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    retries: Annotated[int, msgspec.Meta(ge=0)] = 10
    timeout: Positive | None = None


def configure(
    model: str | Model,
    *,
    price: Price | None = None,
    requests_per_minute: float | None = None,
    tokens_per_minute: float | None = None,
    retries: int | None = None,
    timeout: float | None = None,
) -> None:
    """Set options for a name on every server, or for a Model's name on its own server.

    None of them affects the cache. Those for one server override those for all.

    Call it at the top of a module, so that a job resumed from the command line runs it too.
    retries: how often to repeat a request that may succeed later.
    timeout: seconds to wait for one reply.
    """
    name = Model(model).name if isinstance(model, str) else _name_on_server(model)
    given = {
        "price": price,
        "requests_per_minute": requests_per_minute,
        "tokens_per_minute": tokens_per_minute,
        "retries": retries,
        "timeout": timeout,
    }
    configured: dict[str, dict[str, Any]] = msgspec.json.decode(os.environ.get(VARIABLE, "{}"))
    configured.setdefault(name, {}).update({k: v for k, v in given.items() if v is not None})
    text = msgspec.json.encode(configured).decode()
    try:
        msgspec.json.decode(msgspec.json.encode(configured[name]), type=Options)
    except msgspec.ValidationError as error:
        raise ValueError(
            f"Cannot configure {name}: {error}. A price is written Price(input=3, output=15), "
            "and limits are positive numbers."
        ) from None
    os.environ[VARIABLE] = text


def options_for(model: Model) -> Options:
    return _options(os.environ.get(VARIABLE, "{}"), model.name, _name_on_server(model))


def _name_on_server(model: Model) -> str:
    return f"{model.name} at {model.base_url}"


@lru_cache(maxsize=256)
def _options(text: str, name: str, name_on_server: str) -> Options:
    configured = msgspec.json.decode(text)
    return msgspec.convert(configured.get(name, {}) | configured.get(name_on_server, {}), Options)
