"""The optional libraries, imported on first use."""

from functools import cache
from importlib import import_module
from typing import Any

from fxtr.llm.errors import FatalModelError


@cache
def library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise FatalModelError(
            f"Calling a model needs {error.name}. Install it with: "
            'pip install "openai[aiohttp]" "anthropic[aiohttp]" genai-prices'
        ) from None
