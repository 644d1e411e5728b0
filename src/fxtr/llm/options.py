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


class Options(msgspec.Struct, frozen=True, omit_defaults=True):
    price: Price | None = None
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    retries: Annotated[int, msgspec.Meta(ge=0)] = 10
    timeout: Positive | None = None


DEFAULTS = Options()


def configure(
    model: str | Model,
    *,
    price: Price | None = None,
    requests_per_minute: float | None = None,
    tokens_per_minute: float | None = None,
    retries: int | None = None,
    timeout: float | None = None,
) -> None:
    """Set options for every model of this name. None of them affects the cache.

    Call it at the top of a module, so that a job resumed from the command line runs it too.
    retries: how often to repeat a request that may succeed later.
    timeout: seconds to wait for one reply.
    """
    name = (Model(model) if isinstance(model, str) else model).name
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
    return _parse(os.environ.get(VARIABLE, "{}")).get(model.name, DEFAULTS)


@lru_cache(maxsize=1)
def _parse(text: str) -> dict[str, Options]:
    return msgspec.json.decode(text, type=dict[str, Options])
