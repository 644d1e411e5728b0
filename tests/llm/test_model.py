import dataclasses

import pytest

from fxtr import llm
from fxtr.entity_defns.dataclass_entity import ref
from fxtr.llm import openai_api
from fxtr.llm.prices import Bill, cost_of, is_priced
from fxtr.llm.wire import Request

MODEL = llm.Model("openai/gpt-4o-mini", temperature=1, extra={"a": {"b": 1}})


@pytest.mark.parametrize(
    "change",
    [
        {"name": "openai/gpt-4o"},
        {"base_url": "http://localhost/v1"},
        {"temperature": 0.5},
        {"max_tokens": 9},
        {"top_p": 0.9},
        {"seed": 0},
        {"stop": ["\n"]},
        {"reasoning_effort": "low"},
        {"extra": {"a": {"b": 2}}},
    ],
)
def test_every_setting_is_part_of_the_identity(change):
    assert ref(dataclasses.replace(MODEL, **change)) != ref(MODEL)


def test_the_stored_form_of_a_model_is_fixed():
    """Another ID would make every user's cached model calls run again."""
    assert str(ref(MODEL)) == "bafyreierbogde65ljqlkles5w6jicja5i5tz2whhtnvwhikiwkijt2riza"


@pytest.mark.parametrize("name", ["gpt-4o", "openai/", "meta-llama/Llama-3"])
def test_a_name_must_say_which_api(name):
    with pytest.raises(ValueError, match="openai/NAME"):
        llm.Model(name)


@pytest.mark.parametrize("url", ["localhost:8000", "http://localhost:PORT/v1", ""])
def test_an_address_must_be_whole(url):
    with pytest.raises(ValueError, match="http://"):
        llm.Model("openai/small", url)


def test_several_samples_are_replicas():
    with pytest.raises(ValueError, match="replicas"):
        llm.Model("openai/small", extra={"n": 4})


def test_models_makes_an_array():
    array = llm.models("openai/a", {"b": llm.Model("anthropic/b", seed=1)}, temperature=0)
    assert str(array.type) == "[model: str]: id[fxtr.llm.Model]"
    assert array["openai/a"] == ref(llm.Model("openai/a", temperature=0.0))
    assert array["b"] == ref(llm.Model("anthropic/b", seed=1, temperature=0))


def test_models_that_share_a_name_need_keys():
    with pytest.raises(ValueError, match="2 models would have the key 'openai/a'"):
        llm.models("openai/a", llm.Model("openai/a", temperature=1))


def test_openai_itself_is_sent_its_newer_token_limit():
    body = openai_api.write(Request(llm.Model("openai/o3", max_tokens=9), [], [], None))
    assert body == {"model": "o3", "messages": [], "max_completion_tokens": 9}


def test_listed_prices_count_cached_tokens_and_tiers():
    million = 1_000_000
    assert cost_of(Bill(million, million), MODEL, None) == pytest.approx(0.15 + 0.60)
    assert cost_of(Bill(million, 0, cache_read=million), MODEL, None) == pytest.approx(0.075)
    haiku = llm.Model("anthropic/claude-haiku-4-5")
    assert cost_of(Bill(million, 0, cache_write=million), haiku, None) == pytest.approx(1.25)
    mini = llm.Model("openai/o4-mini")
    flex = cost_of(Bill(1000, 0, service_tier="flex"), mini, None)
    assert flex < cost_of(Bill(1000, 0), mini, None)


@pytest.mark.parametrize(
    "model", [llm.Model("openai/gpt-4o", "http://localhost/v1"), llm.Model("openai/unheard-of")]
)
def test_a_price_is_never_guessed(model):
    assert not is_priced(model, None)
    assert cost_of(Bill(10, 10), model, None) is None


def test_the_users_price_wins():
    price = llm.Price(input=2, output=10, cached_input=1)
    assert cost_of(Bill(300, 10, cache_read=100), MODEL, price) == pytest.approx(600e-6)


@pytest.mark.parametrize("bad", [{"price": (1, 2)}, {"requests_per_minute": 0}, {"retries": -1}])
def test_bad_options_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        llm.configure(MODEL, **bad)
