"""What a request cost, from the user's price or the table that ships with genai-prices."""

from dataclasses import dataclass
from functools import cache

from fxtr.llm.libraries import library
from fxtr.llm.model import FAKE, Model
from fxtr.llm.options import Price


@dataclass(frozen=True)
class Bill:
    """A request's tokens, as providers count them. `input` includes those cached."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    service_tier: str | None = None

    @property
    def is_plausible(self) -> bool:
        cached = self.cache_read + self.cache_write
        return (
            0 <= self.cache_write_1h <= self.cache_write <= cached <= self.input < 2**31
            and 0 <= self.output < 2**31
        )


def is_priced(model: Model, price: Price | None) -> bool:
    return price is not None or model.provider == FAKE or _listed(model.base_url, model.served_name)


def cost_of(bill: Bill, model: Model, price: Price | None) -> float | None:
    """US dollars, or None if the price is unknown."""
    if price is not None:
        cached = price.input if price.cached_input is None else price.cached_input
        fresh = (bill.input - bill.cache_read) * price.input
        return (fresh + bill.cache_read * cached + bill.output * price.output) / 1e6
    if model.provider == FAKE:
        return 0.0
    if not _listed(model.base_url, model.served_name):
        return None
    return _listed_cost(bill, model.base_url, model.served_name)


@cache
def _listed(url: str, name: str) -> bool:
    try:
        _listed_cost(Bill(0, 0), url, name)
    except LookupError:
        return False
    return True


def _listed_cost(bill: Bill, url: str | None, name: str) -> float:
    prices = library("genai_prices")
    usage = prices.Usage(
        input_tokens=bill.input,
        output_tokens=bill.output,
        cache_read_tokens=bill.cache_read,
        cache_write_tokens=bill.cache_write,
        cache_write_1h_tokens=bill.cache_write_1h,
    )
    # By address, since the same name costs something else, or nothing, on another server.
    context = {"service_tier": bill.service_tier} if bill.service_tier else None
    found = prices.calc_price(usage, name, provider_api_url=url, price_context=context)
    return float(found.total_price)
