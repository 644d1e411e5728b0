"""What a failed request means, and whether to repeat it. Pure."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from fxtr.core.secrets import redact
from fxtr.llm.prices import Bill

LONGEST_RETRY_AFTER = 15 * 60
LONGEST_MESSAGE = 500

# Providers report spent money under 400, 402 and 429, so the status alone does not tell.
SPENT = re.compile(
    r"insufficient_quota|credit.balance|(spend|usage)_limit_(exceeded|reached)"
    r"|billing_(error|hard_limit)|reached your specified (workspace )?API usage limits"
)
UNKNOWN_MODEL = re.compile(r"model_not_found|invalid.model|not a valid model", re.IGNORECASE)
BAD_KEY = re.compile(r"invalid_api_key|API_KEY_INVALID|(incorrect|valid) API key", re.IGNORECASE)
FILTERED = ("content_filter", "content_policy_violation")


class Kind(Enum):
    THROTTLED = auto()  # slow down, and repeat
    TRANSIENT = auto()  # repeat
    UNREACHABLE = auto()  # repeat, if the server has ever answered
    MAYBE_BILLED = auto()  # repeat, but sparingly
    FILTERED = auto()  # a refusal, in the form of an error
    REJECTED = auto()  # this request will never succeed
    FATAL = auto()  # nor will any other


class Failure(Exception):
    """`cause` is a few words of ours, and `detail` is what the server or the network said."""

    bill: Bill | None = None  # what the server says it charged all the same

    def __init__(
        self, kind: Kind, cause: str, detail: str = "", retry_after: float | None = None
    ) -> None:
        self.kind, self.cause, self.retry_after = kind, cause, retry_after
        self.detail = " ".join(redact(detail).split())[:LONGEST_MESSAGE]
        super().__init__(f"{cause}: {self.detail}" if self.detail else cause)


def classify(status: int, body: Any, headers: Mapping[str, str]) -> Failure:
    """The failure that an error response stands for. `body` is its JSON, or else its text."""
    error = body.get("error", body) if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {}
    if status == 200:  # Gateways answer before they know, and put the status in the body.
        status = fields["code"] if isinstance(fields.get("code"), int) else 502
    delay = retry_after(headers)
    kind, cause = _diagnose(status, str(error), fields.get("code"))
    if kind in (Kind.THROTTLED, Kind.TRANSIENT) and (delay or 0) > LONGEST_RETRY_AFTER:
        kind, cause = Kind.FATAL, f"the server asks for a wait of {(delay or 0) / 60:.0f} minutes"
    return Failure(kind, f"{cause} (HTTP {status})", str(fields.get("message") or error), delay)


def _diagnose(status: int, text: str, code: object) -> tuple[Kind, str]:
    if status in (503, 529):
        return Kind.TRANSIENT, "the server is overloaded"
    if status >= 500 or status in (408, 409):
        return Kind.TRANSIENT, "server error"
    if status == 402 or SPENT.search(text):
        return Kind.FATAL, "the account's quota or credit is spent"
    if status == 429:
        if "Request too large" in text:
            return Kind.REJECTED, "the request exceeds the account's tokens per minute"
        return Kind.THROTTLED, "rate limit"
    if code in FILTERED or (status == 403 and "flagged" in text):
        return Kind.FILTERED, "the prompt was filtered"
    if status == 401 or BAD_KEY.search(text):
        return Kind.FATAL, "the key was rejected"
    if status == 404 or UNKNOWN_MODEL.search(text):
        return Kind.FATAL, "the model's name or base_url is unknown to the server"
    if status == 403:
        return Kind.FATAL, "the key may not use this model"
    if status < 400 or status == 405:
        return Kind.FATAL, "base_url is not the address of the API"
    return Kind.REJECTED, "the request was rejected"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait, in any of the three forms in use."""
    seconds = math.nan
    text = headers.get("retry-after", "")
    with suppress(ValueError):
        seconds = parsedate_to_datetime(text).timestamp() - time.time()
    with suppress(ValueError):
        seconds = float(text)
    with suppress(ValueError):
        seconds = float(headers.get("retry-after-ms", "")) / 1000
    return max(seconds, 0.0) if math.isfinite(seconds) else None
