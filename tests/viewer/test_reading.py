"""The viewer's bulk readers give what plain Python gives, and keep what they have read."""

import threading
import time

from hypothesis import given, settings
from hypothesis import strategies as st

from fxtr import Array
from fxtr.entity_defns.schema import struct_of
from fxtr.viewer.data.cache import Cache
from fxtr.viewer.data.conditions import spell_key
from fxtr.viewer.data.sheet import Selection, Sheet
from fxtr.viewer.render.figures import number_format
from fxtr.viewer.render.graph import graph_of

words = st.text(st.sampled_from('aAbÉé "\n,'), max_size=3) | st.just("null")
rows = st.dictionaries(
    st.tuples(words, st.integers(-2, 12)),
    st.fixed_dictionaries({"x": st.none() | st.integers(-3, 3), "tags": st.lists(words)}),
    max_size=25,
)
TYPE = ("[name: str, i: int]", struct_of(x=int | None, tags=list[str]))


@settings(derandomize=True, deadline=None)
@given(rows, st.sampled_from(["", "a", "é"]), st.none() | words, st.integers(-3, 3), st.booleans())
def test_a_selection_is_what_python_would_select(items, search, name, least, descending):
    sheet = Sheet.of(Array.from_items(items.items(), TYPE), Cache(), "sheet")
    filters = (("x", f">= {least}"), *[("name", spell_key(name or ""))] * (name is not None))
    found = [sheet.keys.key(at) for at in sheet.select(Selection(search, filters, "x", descending))]
    wanted = [
        key
        for key, row in sorted(items.items())
        if row["x"] is not None and row["x"] >= least and name in (None, key[0])
        if any(search in text.lower() for text in [key[0], *row["tags"]])
    ]
    assert found == sorted(wanted, key=lambda key: items[key]["x"], reverse=descending)


def test_each_edge_of_the_graph_keeps_its_lane_from_source_to_reader(jobs):
    nodes = jobs["first"].nodes()
    items = graph_of(nodes, nodes[0]).items
    rows = {item.node.info.id: row for row, item in enumerate(items)}
    assert sum(len(item.reads) for item in items) == 6
    for row, item in enumerate(items):
        assert sorted(item.arriving) == sorted(items[rows[id]].x for id in item.reads)
        assert item.x not in item.passing
        for id in item.reads:
            assert all(items[rows[id]].x in each.passing for each in items[rows[id] + 1 : row])


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
@settings(derandomize=True)
def test_rounding_never_turns_a_number_into_zero(values):
    rounded = number_format(values)
    assert [float(rounded(x).replace(",", "")) == 0 for x in values] == [x == 0 for x in values]


def test_the_cache_is_bounded_and_drops_the_oldest():
    cache = Cache(max_bytes=350_000)
    for key in "abcad":
        cache.get(key, lambda key=key: key * 100_000)
    assert cache.size <= 350_000
    assert cache.get("a", lambda: "again") != "again"
    assert cache.get("b", lambda: "again") == "again"


def test_the_cache_computes_once_for_many_threads():
    cache, calls = Cache(), []

    def slow():
        calls.append(1)
        time.sleep(0.05)

    threads = [threading.Thread(target=cache.get, args=("key", slow)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert calls == [1]


def test_an_old_value_serves_only_while_its_source_is_changing():
    cache = Cache()
    cache.get("key", lambda: time.sleep(0.3) or "old", 1, changing=True)
    assert cache.get("key", lambda: "new", 2, changing=True) == "old"
    assert cache.get("key", lambda: "new", 3) == "new"


def test_reading_ahead_spares_the_first_visit_the_store(site, jobs, monkeypatch):
    site.viewer.warmer.start()
    site.viewer.warmer.want(jobs["second"].row)
    site.viewer.warmer.wait()
    monkeypatch.delattr("fxtr.store.jobs.Jobs.records")
    assert len(site.page(jobs["second"], "rows").rows) == 50
    assert site.page(jobs["second"], "compare").rows
