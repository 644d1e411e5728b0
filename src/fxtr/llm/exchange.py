"""Getting one reply: wait for a turn, send, repeat if that may help, and account for it."""

import asyncio
import random
from collections import Counter
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from typing import NoReturn

import msgspec

from fxtr.experiment.steps import CallDeferred, FatalStepError, current_context
from fxtr.llm import fakes
from fxtr.llm.clients import APIS, client_for
from fxtr.llm.errors import FatalModelError, ModelError
from fxtr.llm.failures import Failure, Kind
from fxtr.llm.limiter import Answered, Fatal, Permit, Throttled, Unused
from fxtr.llm.model import FAKE
from fxtr.llm.options import options_for
from fxtr.llm.prices import Bill, cost_of, is_priced
from fxtr.llm.shared_limiter import SharedLimiter
from fxtr.llm.transcript import Message, Usage
from fxtr.llm.wire import BYTES_PER_TOKEN, Reply, Request

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 60.0
SPARING_RETRIES = 2

# The allowance that Anthropic's SDK makes: ten minutes, or an hour for 128,000 tokens.
SHORTEST_TIMEOUT = 600.0
SECONDS_PER_TOKEN = 3600 / 128_000

_HAS_ANSWERED: set[str | None] = set()


class Exchange:
    """One request and its reply, on behalf of the running call, if there is one."""

    def __init__(self, request: Request) -> None:
        self._request, self._model = request, request.model
        self._options = options_for(self._model)
        self._context = current_context()
        self._limiter = SharedLimiter(self._model, self._options, self._context)
        self._failures: Counter[Kind] = Counter()

    async def reply(self) -> Message:
        if self._model.provider == FAKE:
            self._check_budget()
            message, bill = await self._pretend()
        else:
            message, bill = await self._send_until_answered()
        return replace(message, model=self._model.name, usage=self._account(bill))

    async def _pretend(self) -> Reply:
        if self._context is None or fakes.has_script(self._model):
            return await fakes.reply(self._request)
        request = self._request._replace(tools=(), schema=None)  # a script reads neither
        reply: Reply = await self._context.in_launcher(fakes.reply, request)
        return reply

    async def _send_until_answered(self) -> Reply:
        model = self._model
        client = await client_for(model)
        body = msgspec.json.encode(APIS[model.provider].write(self._request))
        timeout = self._options.timeout or max(
            SHORTEST_TIMEOUT, (model.max_tokens or 0) * SECONDS_PER_TOKEN
        )
        while True:
            permit = await self._take_turn(len(body) // BYTES_PER_TOKEN)
            try:
                reply = await client.send(body, timeout)
            except Failure as caught:
                failure = caught
            else:
                _HAS_ANSWERED.add(model.base_url)
                if reply.bill and reply.bill.is_plausible:
                    tokens = reply.bill.input + reply.bill.output
                    await self._limiter.report(permit, Answered(tokens))
                return reply
            if failure.kind is Kind.FILTERED:
                return Reply(Message("assistant", stop_reason="refusal"), Bill(0, 0))
            await self._recover(failure, permit)

    async def _take_turn(self, tokens: int) -> Permit:
        self._check_budget()
        first = bool(self._failures)
        while True:
            permit = await self._limiter.acquire_soon(tokens, first=first)
            if permit is None:
                async with self._waiting(f"{self._model.name}: rate limit"):
                    permit = await self._limiter.acquire(tokens, first=first)
            # Getting its slot back can take a call long enough for things to change.
            if not await self._limiter.is_withdrawn(permit):
                break
            await self._limiter.report(permit, Unused())
            first = True
        try:
            self._check_budget()
        except (CallDeferred, FatalStepError):
            await self._limiter.report(permit, Unused())
            raise
        return permit

    async def _recover(self, failure: Failure, permit: Permit) -> None:
        """Wait until the request may be repeated, or raise."""
        if failure.kind is Kind.THROTTLED:
            await self._limiter.report(permit, Throttled(failure.retry_after))
        self._failures[failure.kind] += 1
        count = self._failures.total()
        if count > self._options.retries or self._is_hopeless(failure.kind):
            await self._give_up(failure, permit)
        backoff = min(FIRST_BACKOFF * 2 ** min(count - 1, 30), LONGEST_BACKOFF)
        # Not the shared generator, whose sequence a seeded step may rely on.
        delay = (failure.retry_after or 0) + backoff * random.SystemRandom().uniform(0.5, 1)
        if self._context:
            self._context.log(f"{self._model.name}: retry {count} in {delay:.1f} s after {failure}")
        async with self._waiting(f"{self._model.name}: retry after {failure.cause}"):
            await asyncio.sleep(delay)

    def _is_hopeless(self, kind: Kind) -> bool:
        never_reached = kind is Kind.UNREACHABLE and self._model.base_url not in _HAS_ANSWERED
        if never_reached or kind is Kind.MAYBE_BILLED:
            return self._failures[kind] > SPARING_RETRIES
        return kind in (Kind.REJECTED, Kind.FATAL)

    async def _give_up(self, failure: Failure, permit: Permit) -> NoReturn:
        model, attempts = self._model, self._failures.total()
        message = f"{model.name} at {model.base_url}: {failure}"
        if attempts > 1:
            message += f" ({attempts} attempts)"
        if failure.kind not in (Kind.FATAL, Kind.UNREACHABLE):
            raise ModelError(message)
        if "key" in failure.cause:
            message += (
                f"\nThe key came from {model.key_variable}."
                if model.key_variable
                else '\nNo key was sent. Name its variable, as in Model(..., api_key_env="MY_KEY").'
            )
        await self._limiter.report(permit, Fatal(message))
        raise FatalModelError(message)

    def _check_budget(self) -> None:
        if self._context:
            priced = is_priced(self._model, self._options.price)
            self._context.check_budget(self._model.name, priced=priced)

    def _account(self, bill: Bill | None) -> Usage:
        usage = Usage(0, 0, None)
        if bill is not None and bill.is_plausible:
            usage = Usage(bill.input, bill.output, cost_of(bill, self._model, self._options.price))
        if self._context:
            self._context.record_usage(self._model.name, **vars(usage))
        return usage

    def _waiting(self, reason: str) -> AbstractAsyncContextManager[None]:
        return self._context.waiting(reason) if self._context else nullcontext()
