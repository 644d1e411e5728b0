"""The chart that `array.plot()` picks, and what it draws."""

from itertools import product
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest

from fxtr import Array, stats
from fxtr.entity_defns.array import ArrayTypeError
from fxtr.entity_defns.schema import struct_of
from tests.queries.helpers import column


def grid(dims, schema=float, cell=lambda n: n % 7):
    kinds = {name: type(keys[0]) for name, keys in dims.items()}
    items = [(key, cell(n)) for n, key in enumerate(product(*dims.values()))]
    return Array.from_items(items, (kinds, schema))


def drawn(chart):
    """The types of a chart's marks, and its rows."""
    spec = chart.to_dict()
    panel = spec.get("spec", spec)
    (data,) = spec["datasets"].values()
    return {layer["mark"]["type"] for layer in panel.get("layer", [panel])}, data


@pytest.mark.parametrize(
    ("dims", "mark", "fields"),
    [
        ({"model": "ab"}, "bar", "x y"),
        ({"model": "a"}, "bar", "x y"),
        ({"model": "ab", "task": "xyz"}, "bar", "x color y"),
        ({"model": "abcde", "task": "uvwxyz"}, "rect", "x color y"),
        ({"model": "ab", "epoch": range(50)}, "line", "x color y"),
        ({"model": "ab", "task": "xyz", "epoch": range(50)}, "line", "x color facet y"),
        ({"model": "ab", "question": range(99), "sample": range(3)}, "bar", "x y"),
        ({"doc": [f"d{n}" for n in range(99)]}, "bar", "x x2 y"),
    ],
)
def test_the_kind_follows_the_type(dims, mark, fields):
    marks, data = drawn(grid(dims).plot())
    assert mark in marks
    assert set(data[0]) == set(fields.split())


def test_statistics_show_their_intervals_and_averages_of_them_do_not():
    scores = grid({"model": "ab", "question": range(20)})
    means = stats.mean(scores, by="model")
    marks, data = drawn(means.plot())
    assert {"bar", "rule"} <= marks
    assert [(row["y"], row["low"]) for row in data] == [
        (m["mean"], m["low"]) for m in means.values()
    ]
    assert "rule" not in drawn(means.plot(field="n"))[0]
    many = grid({"model": "ab", "doc": [f"d{n}" for n in range(99)], "sample": range(2)})
    assert "rule" not in drawn(stats.mean(many, by=["model", "doc"]).plot())[0]


def test_what_was_averaged_or_left_out_is_said():
    cells = [True, None, False, True]
    chart = grid({"model": "ab", "sample": range(2)}, bool | None, cells.__getitem__).plot()
    assert drawn(chart)[1] == [{"x": "a", "y": 1.0}, {"x": "b", "y": 0.5}]
    assert chart.title.text == "Share true over sample; 1 null value left out"


def test_values_that_an_estimate_lacks_are_counted():
    cells = [True, None, None, False, True, None]
    scores = grid({"model": "ab", "sample": range(3)}, bool | None, cells.__getitem__)
    assert stats.mean(scores, by="model").plot().title.text == "3 missing from the estimates"


def test_large_arrays_are_reduced_first():
    table = pa.table({"d0": np.arange(1_000_000), "value": np.arange(1_000_000) / 7})
    steps = Array.from_table(("[step: int]", float), table)
    assert len(drawn(steps.plot())[1]) == 400
    assert sum(row["y"] for row in drawn(steps.plot(kind="histogram"))[1]) == 1_000_000


@pytest.mark.parametrize("cells", [[0.0], [5.0, 5.0], [-1e308, 1e308], [0.1, 0.2, 0.3], [1, 2**62]])
def test_histograms_hold_every_value(cells):
    _, bins = drawn(column(type(cells[0]), *cells).plot(kind="histogram"))
    assert all(any(each["x"] <= cell <= each["x2"] for each in bins) for cell in cells)


def test_odd_names_stay_text_and_long_labels_stay_distinct(tmp_path):
    long = ["x" * 50 + middle + "y" * 50 for middle in "12"]
    dims = {"a.b[0]": [*long, "<b>", "\0"], 'c\\"': ["constructor", "__proto__"], "f'": "pqr"}
    chart = grid(dims, struct_of(**{"s.1\\": float}), lambda n: {"s.1\\": n}).plot()
    assert len({row["x"] for row in drawn(chart)[1]}) == 4
    chart.save(tmp_path / "chart.svg")
    texts = set(map(str.strip, ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()))
    assert {*dims, "s.1\\", "<b>", "constructor", "__proto__"} <= texts
    chart.save(tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (column(float), {}),
        (column(float | None, None), {}),
        (column(bytes, b"a"), {}),
        (column(str, "an answer", "another"), {}),
        (Array.scalar(1, int), {}),
        (column(int, 1, 2), {"field": "score"}),
        (column(int, 1, 2), {"x": "model"}),
        (column(int, 1, 2), {"kind": "heatmap"}),
        (column(int, *range(500)), {"color": "i"}),
    ],
)
def test_nothing_to_draw_is_a_clear_error(array, options):
    with pytest.raises(ArrayTypeError):
        array.plot(**options)
