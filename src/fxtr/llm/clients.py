"""Sending a request through the provider's SDK, on a client shared within the event loop."""

import asyncio
import atexit
import os
import ssl
import time
from collections.abc import AsyncGenerator
from functools import cache
from typing import Any

from fxtr.core.secrets import register_secret
from fxtr.llm import anthropic_api, openai_api
from fxtr.llm.allowances import read_allowances
from fxtr.llm.errors import FatalModelError
from fxtr.llm.failures import Failure, Kind, classify
from fxtr.llm.libraries import library
from fxtr.llm.model import PROVIDERS, Model
from fxtr.llm.prices import Bill
from fxtr.llm.wire import Reply, decode_json

APIS: dict[str, Any] = {"openai": openai_api, "anthropic": anthropic_api}
CONNECT_SECONDS = 10
WORKING_SECONDS = 25  # A failure this late is likely a gateway giving up on a reply being written.
NO_KEY = "none"  # The SDKs insist on one, and would otherwise look for the user's.


def key_of(model: Model) -> str:
    """The model's key, from the environment."""
    variable = model.key_variable
    if variable is None:
        provider = PROVIDERS[model.provider]
        if model.base_url == provider.url:
            raise FatalModelError(
                f"{model.name} is at {provider.url}, but {provider.key_variable} belongs to the "
                f"server in {provider.url_variable}. Unset that, or give the model api_key_env."
            )
        return NO_KEY
    key = os.environ.get(variable, "").strip()
    if not key:
        raise FatalModelError(f"{model.name} needs a key. Set {variable}, or put it in .env.")
    if not (key.isascii() and key.isprintable()):
        raise FatalModelError(f"{variable} holds characters that no key has. Copy the key again.")
    return key


class Client:
    """One server, with one key."""

    def __init__(self, model: Model, key: str) -> None:
        self._sdk, self._api = library(model.provider), APIS[model.provider]
        self._httpx, self._aiohttp = library("httpx2"), library("aiohttp")
        if key != NO_KEY:
            register_secret(key)
        create = self._sdk.AsyncOpenAI if model.provider == "openai" else self._sdk.AsyncAnthropic
        self._client = create(
            api_key=key,
            base_url=model.base_url,
            max_retries=0,
            default_headers=self._withheld_headers(model, key),
            http_client=self._sdk.DefaultAioHttpClient(
                verify=_certificates(),
                follow_redirects=False,
                limits=self._httpx.Limits(max_connections=0),  # aiohttp's word for no limit
            ),
        )

    async def send(self, body: bytes, timeout: float) -> Reply:
        """One attempt. Raises Failure."""
        # The typed methods spend more time converting requests and replies than sending them.
        options = {"timeout": self._httpx.Timeout(timeout, connect=CONNECT_SECONDS)}
        start = time.monotonic()
        try:
            response = await self._client.post(
                self._api.PATH, content=body, cast_to=self._httpx.Response, options=options
            )
        except self._sdk.APIStatusError as error:
            failure = classify(error.status_code, error.body, error.response.headers)
        except self._sdk.APIConnectionError as error:
            failure = self._network_failure(error, timeout)
        else:
            return self._read(response)
        if failure.kind is Kind.TRANSIENT and time.monotonic() - start > WORKING_SECONDS:
            failure.kind = Kind.MAYBE_BILLED
        raise failure  # Out here, so that the SDK's error and its headers are not chained to it.

    async def close(self) -> None:
        await self._client.close()

    def _read(self, response: Any) -> Reply:
        body = None
        try:
            body = decode_json(response.content)
            message = self._api.read_message(body)
        except (ValueError, RecursionError) as error:
            if isinstance(body, dict) and body.get("error"):
                failure = classify(200, body, response.headers)
            else:
                detail = f"{error}, in {response.text}"
                failure = Failure(Kind.MAYBE_BILLED, "the reply was unreadable", detail)
            failure.bill = self._bill(body)
            raise failure from None
        bill = self._bill(body)
        return Reply(message, bill, read_allowances(response.headers, bill or Bill(0, 0)))

    def _bill(self, body: Any) -> Bill | None:
        """Counts that make no sense are unknown, and no reason to lose the reply."""
        try:
            bill: Bill = self._api.read_bill(body)
        except ValueError:
            return None
        return bill if bill.is_plausible else None

    def _network_failure(self, error: BaseException, timeout: float) -> Failure:
        # The SDKs call every lost connection a timeout, so ask aiohttp's own error.
        aiohttp = self._aiohttp
        while error.__cause__ and not isinstance(error, aiohttp.ClientError):
            error = error.__cause__
        if isinstance(error, aiohttp.SocketTimeoutError):
            return Failure(Kind.MAYBE_BILLED, f"no reply came in {timeout:g} seconds")
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return Failure(Kind.UNREACHABLE, "the server cannot be reached", str(error))
        return Failure(Kind.TRANSIENT, "the connection was lost", str(error))

    def _withheld_headers(self, model: Model, key: str) -> dict[str, Any]:
        """The SDKs add headers from the environment, which belong with the provider's own key."""
        if model.key_variable == PROVIDERS[model.provider].key_variable:
            return {}
        lines = os.environ.get(f"{model.provider.upper()}_CUSTOM_HEADERS", "").splitlines()
        names = [line.partition(":")[0].strip() for line in lines]
        return {
            name: f"Bearer {key}" if name.lower() == "authorization" else self._sdk.omit
            for name in (*names, "OpenAI-Organization", "OpenAI-Project")
        }


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them is most of the cost of a new client."""
    context: ssl.SSLContext = library("httpx2").create_ssl_context()
    return context


Clients = dict[tuple[str, str | None, str | None, str], Client]
_OPEN: dict[asyncio.AbstractEventLoop, tuple[Clients, AsyncGenerator[Clients]]] = {}


async def client_for(model: Model) -> Client:
    loop = asyncio.get_running_loop()
    if loop not in _OPEN:
        lifetime = _until_the_loop_ends(loop)
        _OPEN[loop] = (await anext(lifetime), lifetime)
    clients, _ = _OPEN[loop]
    key = key_of(model)
    identity = (model.provider, model.base_url, model.key_variable, key)
    if identity not in clients:
        clients[identity] = Client(model, key)
    return clients[identity]


async def _until_the_loop_ends(loop: asyncio.AbstractEventLoop) -> AsyncGenerator[Clients]:
    """Closing its suspended generators is the one notice that a loop gives of its end."""
    clients: Clients = {}
    try:
        yield clients
    finally:
        del _OPEN[loop]
        for client in clients.values():
            await client.close()


@atexit.register
def _close_abandoned() -> None:
    """For loops that were stopped but never shut down, as a notebook's is."""
    for loop, (_, lifetime) in list(_OPEN.items()):
        if loop.is_closed():
            asyncio.run(lifetime.aclose())
        elif not loop.is_running():
            loop.run_until_complete(lifetime.aclose())
