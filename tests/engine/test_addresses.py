import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fxtr.entity_defns.schema import Dim
from fxtr.experiment.addresses import Address, AddressPattern, key_texts, parse_keys, slots

KEYS = st.lists(st.integers(-(2**63), 2**63 - 1) | st.text(), min_size=1, max_size=3).map(tuple)


def address(*levels):
    site = "root" + "".join(
        f"/node{slots([Dim(f'd{i}', type(part)) for i, part in enumerate(key)])}" for key in levels
    )
    return Address(site, key_texts([sum(levels, ())])[0])


def covers(pattern, text):
    found, pattern = Address.parse(text), AddressPattern(pattern)
    return pattern.covers_site(found.site) and pattern.covers_key(parse_keys([found.key])[0])


@settings(derandomize=True, deadline=None)
@given(KEYS, KEYS)
def test_any_keys_survive_being_written_and_read(outer, inner):
    written = str(address(outer, inner))
    assert Address.parse(written) == address(outer, inner)
    assert covers(written, written)
    assert covers(str(address(outer)), written)


@pytest.mark.parametrize(
    ("pattern", "covered"),
    [
        ("r", True),
        ("r/", True),
        ("r/each", True),
        ("r/eac", False),
        ('r/each[city:"a*]/",take:2]', True),
        ("r/each[city:*,take:2]/leaf", True),
        ("r/each[city:*,take:3]", False),
        ('r/each[city:*,take:"2"]', False),
        ("r/each[city:*]", False),
    ],
)
def test_patterns_match_whole_names_and_keys(pattern, covered):
    assert covers(pattern, 'r/each[city:"a*]/",take:2]/leaf') is covered


@pytest.mark.parametrize("text", ["", "r/*", "r/a*", "r[*:1]", "r[a:1", "r]", "r[a:b]", "r\0"])
def test_what_is_no_pattern_is_refused(text):
    with pytest.raises(ValueError, match="is not an address"):
        AddressPattern(text)


def test_damaged_addresses_are_parsed_or_refused_but_never_crash():
    rng, sound = random.Random(7), 'r/each[city:"b\\u00e9rn",take:-2]/leaf[n:*]'
    parsed = 0
    for _ in range(20_000):
        characters = list(sound)
        for _ in range(rng.randint(1, 3)):
            position = rng.randrange(len(characters))
            characters[position : position + rng.randint(0, 2)] = rng.choice(
                '[]:,"*\\/09-\0é\ud800'
            )
        try:
            AddressPattern("".join(characters))
            parsed += 1
        except ValueError as error:
            assert "is not an address" in str(error)
    assert 0 < parsed < 20_000


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    "text", ["[" * 10**6, 'r[a:"' + "\\" * 10**6, "r[" + "a:1," * 10**5], ids=len
)
def test_huge_patterns_are_refused_in_linear_time(text):
    with pytest.raises(ValueError, match="is not an address"):
        AddressPattern(text)
