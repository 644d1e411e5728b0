"""Entities that `fxtr.ref` has named, once there are too many to keep in memory."""

import random
import tracemalloc

from fxtr.core import unsaved
from fxtr.core.entity_data import content_id


def test_all_can_be_read_back_but_few_stay_in_memory(monkeypatch):
    monkeypatch.setattr(unsaved, "MEMORY_BYTES", 500_000)
    kept, draw = unsaved.Unsaved(), random.Random(0)
    tracemalloc.start()
    ids = [kept.add(draw.randbytes(draw.randrange(1, 100_000))) for _ in range(200)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_500_000
    assert [content_id(kept[raw]) for raw in ids] == ids == list(kept)


def test_references_are_followed_to_any_depth(monkeypatch):
    monkeypatch.setattr(unsaved, "MEMORY_BYTES", 0)
    kept = unsaved.Unsaved()
    leaf, other = kept.add(b"leaf"), kept.add(b"other")
    branch = kept.add(b"holds " + leaf)
    assert kept.named_in([b"x" + branch], known=()) == {branch: b"holds " + leaf, leaf: b"leaf"}
    assert kept.named_in([branch + other], known={branch}) == {other: b"other"}
