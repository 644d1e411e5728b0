"""The mapping rule against brute force, and readiness against its definition."""

import asyncio
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fxtr.entity_defns.schema import INT, ArrayType, Dim
from fxtr.runner.agenda import Agenda
from fxtr.runner.alignment import JoinError, align
from fxtr.runner.readiness import when_ready
from fxtr.runner.rows import Keys, Rows

DIMS, LABELS = "pqrs", range(3)


@st.composite
def cases(draw):
    grid = draw(st.lists(st.tuples(*[st.sampled_from(LABELS)] * len(DIMS)), max_size=8))
    inputs = {}
    for name in "wxyz"[: draw(st.integers(1, 4))]:
        dims = tuple(draw(st.permutations(DIMS))[: draw(st.integers(1, 3))])
        keys = sorted({tuple(cell[DIMS.index(dim)] for dim in dims) for cell in grid})
        if keys and draw(st.integers(0, 3)) == 0:
            keys.remove(draw(st.sampled_from(keys)))
        inputs[name] = dims, keys
    present = draw(st.permutations(sorted({dim for dims, _ in inputs.values() for dim in dims})))
    over = tuple(present[: draw(st.integers(1, len(present)))])
    inputs = {name: given for name, given in inputs.items() if set(given[0]) & set(over)}
    return inputs, over, draw(st.sampled_from([(), ((0, 1),), ((5,), (0, 1))]))


def oracle(inputs, over, replicas):
    """The rows that each call reads of each input."""
    calls = {}
    for key in itertools.product(LABELS, repeat=len(over)):
        at = dict(zip(over, key, strict=True))
        reads = {
            name: [
                row
                for row, own in enumerate(keys)
                if all(at.get(dim, part) == part for dim, part in zip(dims, own, strict=True))
            ]
            for name, (dims, keys) in inputs.items()
        }
        if all(reads.values()):
            calls |= {key + tail: reads for tail in itertools.product(*replicas)}
    return calls


def aligned(inputs, over, join, replicas):
    return align(
        {n: (dims, Keys(keys)) for n, (dims, keys) in inputs.items()}, over, join, replicas
    )


@settings(derandomize=True, deadline=None, max_examples=300)
@given(cases(), st.sampled_from(["exact", "inner"]))
def test_alignment_agrees_with_brute_force(case, join):
    inputs, over, replicas = case
    expected = oracle(inputs, over, replicas)
    read = {(name, row) for reads in expected.values() for name in reads for row in reads[name]}
    if join == "exact" and len(read) < sum(len(keys) for _, keys in inputs.values()):
        with pytest.raises(JoinError):
            aligned(inputs, over, join, replicas)
        return
    alignment = aligned(inputs, over, join, replicas)
    assert alignment.keys.tuples == sorted(expected)
    for call, key in enumerate(alignment.keys.tuples):
        for name, slices in alignment.slices.items():
            index = slices.of_call[call]
            assert (slices.groups[index] if slices.groups else [index]) == expected[key][name]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(cases(), st.randoms(use_true_random=False))
def test_a_call_is_ready_once_and_exactly_when_its_rows_are(case, random):
    inputs, over, replicas = case
    expected = list(oracle(inputs, over, replicas).values())
    arrivals = [(name, row) for name, (_, keys) in inputs.items() for row in range(len(keys))]
    random.shuffle(arrivals)
    head_start = random.randint(0, len(arrivals))

    async def main():
        agenda, rows, ready = Agenda(lambda: None), {}, []
        for name, (dims, keys) in inputs.items():
            rows[name] = Rows(agenda, ArrayType(tuple(Dim(dim, int) for dim in dims), INT))
            rows[name].set_keys(Keys(keys))
        for name, row in arrivals[:head_start]:
            rows[name].fill([row], [b"\x00"])
        when_ready(rows, aligned(inputs, over, "inner", replicas), ready.extend)
        for count in range(head_start, len(arrivals) + 1):
            agenda.drain()
            have = set(arrivals[:count])
            assert sorted(ready) == [
                call
                for call, reads in enumerate(expected)
                if all((name, row) in have for name in reads for row in reads[name])
            ]
            for name, row in arrivals[count : count + 1]:
                rows[name].fill([row], [b"\x00"])

    asyncio.run(main())


def test_a_vast_cross_product_is_refused_before_it_is_built():
    keys = Keys([(n,) for n in range(10_000)])
    with pytest.raises(JoinError, match="100,000,000 rows"):
        align({"a": (("p",), keys), "b": (("q",), keys)}, ("p", "q"), "exact")
