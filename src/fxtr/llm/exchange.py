"""Getting one reply: wait for a turn, send, repeat if that may help, and account for it."""

import asyncio
import random
import time
from collections import Counter
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

import msgspec

from fxtr.experiment.steps import CallDeferred, current_context
from fxtr.llm import fakes
from fxtr.llm.clients import APIS, client_for
from fxtr.llm.errors import FatalModelError, ModelError
from fxtr.llm.failures import Failure, Kind
from fxtr.llm.limiter import Ended, Fatal, Permit, Throttled, Unused
from fxtr.llm.model import FAKE
from fxtr.llm.options import options_for
from fxtr.llm.prices import Bill, cost_of, is_priced
from fxtr.llm.shared_limiter import SharedLimiter
from fxtr.llm.transcript import Message, Usage, total_usage
from fxtr.llm.wire import BYTES_PER_TOKEN, Reply, Request

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 60.0
SPARING_RETRIES = 2

# The allowance that Anthropic's SDK makes: ten minutes, or an hour for 128,000 tokens.
SHORTEST_TIMEOUT = 600.0
SECONDS_PER_TOKEN = 3600 / 128_000

# A request that got no reply is taken to have been answered at a fast model's speed.
TOKENS_PER_SECOND = 100

_HAS_ANSWERED: set[str | None] = set()


class Exchange:
    """One request and its reply, on behalf of the running call, if there is one."""

    def __init__(self, request: Request) -> None:
        self._request, self._model = request, request.model
        self._options = options_for(self._model)
        self._context = current_context()
        self._limiter = SharedLimiter(self._model, self._options, self._context)
        self._failures: Counter[Kind] = Counter()
        self._used: list[Usage] = []

    async def add_reply(self, messages: list[Message]) -> None:
        """Append the reply as soon as it is paid for, so that an interruption cannot lose it."""
        if self._model.provider == FAKE:
            self._check_budget()
            messages.append(self._accept(await self._pretend()))
            return
        async with self._context.requesting() if self._context else nullcontext():
            permit, reply = await self._send_until_answered()
            messages.append(self._accept(reply))
            tokens = reply.bill.input + reply.bill.output if reply.bill else None
            await self._limiter.report(permit, Ended(tokens, reply.stated))

    async def _pretend(self) -> Reply:
        if self._context is None or fakes.has_script(self._model):
            return await fakes.reply(self._request)
        request = self._request._replace(tools=(), schema=None)  # a script reads neither
        reply: Reply = await self._context.in_launcher(fakes.reply, request)
        return reply

    async def _send_until_answered(self) -> tuple[Permit, Reply]:
        model = self._model
        client = await client_for(model)
        body = msgspec.json.encode(APIS[model.provider].write(self._request))
        timeout = self._options.timeout or max(
            SHORTEST_TIMEOUT, (model.max_tokens or 0) * SECONDS_PER_TOKEN
        )
        tokens = len(body) // BYTES_PER_TOKEN
        while True:
            permit, sent_at = await self._take_turn(tokens), time.monotonic()
            try:
                reply = await client.send(body, timeout)
            except Failure as caught:
                failure = caught
            except asyncio.CancelledError:
                self._estimate_bill(tokens, sent_at)
                await self._limiter.report(permit, Ended())
                raise
            else:
                _HAS_ANSWERED.add(model.base_url)
                return permit, reply
            if failure.kind is Kind.FILTERED:
                refusal = Message("assistant", stop_reason="refusal")
                return permit, Reply(refusal, failure.bill or Bill(0, 0))
            if failure.kind is Kind.MAYBE_BILLED and failure.bill is None:
                self._estimate_bill(tokens, sent_at)
            await self._recover(failure, permit)

    async def _take_turn(self, tokens: int) -> Permit:
        self._check_budget()
        first = bool(self._failures)
        while True:
            permit, is_valid = await self._limiter.acquire_soon(tokens, first=first), True
            try:
                if permit is None:
                    async with self._waiting(f"{self._model.name}: rate limit"):
                        permit = await self._limiter.acquire(tokens, first=first)
                    # Getting its slot back can take a call long enough for things to change.
                    is_valid = not await self._limiter.is_withdrawn(permit)
                self._check_budget()
            except (Exception, CallDeferred, asyncio.CancelledError):
                if permit is not None:
                    await self._limiter.report(permit, Unused())
                raise
            if is_valid:
                return permit
            await self._limiter.report(permit, Unused())
            first = True

    async def _recover(self, failure: Failure, permit: Permit) -> None:
        """Wait until the request may be repeated, or raise."""
        if failure.bill:
            self._account(failure.bill)
        self._failures[failure.kind] += 1
        count = self._failures.total()
        is_last = count > self._options.retries or self._is_hopeless(failure.kind)
        if is_last and failure.kind in (Kind.FATAL, Kind.UNREACHABLE):
            await self._limiter.report(permit, Fatal(self._explain(failure)))
            raise FatalModelError(self._explain(failure))
        is_throttled = failure.kind is Kind.THROTTLED
        await self._limiter.report(
            permit, Throttled(failure.retry_after) if is_throttled else Ended()
        )
        if is_last:
            raise ModelError(self._explain(failure))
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

    def _explain(self, failure: Failure) -> str:
        model, attempts = self._model, self._failures.total()
        message = f"{model.name} at {model.base_url}: {failure}"
        if attempts > 1:
            message += f" ({attempts} attempts)"
        if "key" in failure.cause:
            message += (
                f"\nThe key came from {model.key_variable}."
                if model.key_variable
                else '\nNo key was sent. Name its variable, as in Model(..., api_key_env="MY_KEY").'
            )
        return message

    def _check_budget(self) -> None:
        if self._context:
            priced = is_priced(self._model, self._options.price)
            self._context.check_budget(self._model.name, priced=priced)

    def _accept(self, reply: Reply) -> Message:
        """The reply's message, with the usage of every attempt that was billed."""
        self._account(reply.bill)
        return replace(reply.message, model=self._model.name, usage=total_usage(self._used))

    def _account(self, bill: Bill | None) -> None:
        usage = Usage(0, 0, None)
        if bill is not None:
            usage = Usage(bill.input, bill.output, cost_of(bill, self._model, self._options.price))
        self._used.append(usage)
        if self._context:
            self._context.record_usage(self._model.name, **vars(usage))

    def _estimate_bill(self, input_tokens: int, sent_at: float) -> None:
        written = int((time.monotonic() - sent_at) * TOKENS_PER_SECOND)
        bill = Bill(input_tokens, min(written, self._model.max_tokens or written))
        if self._context and (cost := cost_of(bill, self._model, self._options.price)):
            self._context.record_possible_cost(cost)

    def _waiting(self, reason: str) -> AbstractAsyncContextManager[None]:
        return self._context.waiting(reason) if self._context else nullcontext()
