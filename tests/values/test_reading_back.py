"""Looking rows up and showing them, whichever form an array's rows take."""

import pytest
from hypothesis import given
from rich.cells import cell_len

from fxtr import Array, stats
from fxtr.entity_defns.array import ArrayTypeError, flat
from fxtr.entity_defns.schema import struct_of
from tests.values.strategies import arrays, quick

SCORES = Array.infer_from_items([((m, n), n / 3) for m in "ab" for n in range(4)], ["model", "n_"])
INTERVAL = ["low", "high", "se", "n", "missing"]


def in_arrow(array):
    return Array.from_table(array.type, array.table, trusted=True)


@quick
@given(arrays())
def test_a_table_reads_like_lists(array):
    rest = in_arrow(array.take(range(0, len(array), 2)))
    for position, (key, value) in enumerate(array.items()):
        assert in_arrow(array)[key] == value
        assert (key in rest) == (position % 2 == 0)
    records, text = array.to_records(), repr(array)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flat, "SMALL", -1)
        assert (in_arrow(array).to_records(), repr(in_arrow(array))) == (records, text)


def test_an_estimate_leads_its_interval_everywhere(tmp_path):
    result, names = stats.mean(SCORES, by="model"), ["model", "mean", *INTERVAL]
    result.write(tmp_path / "means.csv")
    assert (tmp_path / "means.csv").read_text().splitlines()[0].split(",") == names
    assert repr(result).splitlines()[1].split() == names
    assert "".join(f"<th>{name}</th>" for name in names) in result._repr_html_()
    assert result.to_arrow().to_pylist() == result.to_records()
    assert result.to_records()[0] == {"model": "a", **result["a"]}
    assert list(result.to_pandas()) == list(result.to_records()[0]) == names
    gain = stats.difference(SCORES, "model", baseline="a")
    assert list(gain.to_records()[0]) == ["model", "difference", *INTERVAL, "p_value"]


def test_other_fields_stay_sorted():
    assert flat.shown_order(["n", "mean", "low"]) == ["low", "mean", "n"]
    names = ["z", "b.high", "b.low", "b.mean", "a"]
    assert flat.shown_order(names) == ["a", "b.mean", "b.low", "b.high", "z"]


def test_a_wide_table_fits_the_terminal_and_hides_no_column(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    record = {"id": "first", "n": 2**62, **{f"text{n}": "日本語 words " * 50 for n in range(8)}}
    text = repr(Array.infer_from_records([record], ["id"]))
    assert max(map(cell_len, text.splitlines())) <= 80
    assert {*record, str(2**62)} <= set(text.split())
    assert all(block.splitlines()[-1].startswith("first") for block in text.split("\n\n"))


def test_very_many_columns_are_counted():
    assert "the first 40 of 1,000 columns" in repr(
        Array.infer_scalar({f"f{n}": n for n in range(1000)})
    )


def test_reversing_is_refused_like_iterating():
    with pytest.raises(TypeError, match="values"):
        reversed(Array.infer_from_items([(0, 1)], ["n"]))


def test_a_list_that_contains_itself_twice_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(ArrayTypeError, match="contain themselves"):
        Array.infer_scalar(loop)


@pytest.mark.parametrize(
    "mistake",
    [lambda: Array.scalar("1", int), lambda: Array.infer_scalar([]), lambda: struct_of(x=dict)],
)
def test_errors_have_the_documented_name(mistake):
    with pytest.raises(ArrayTypeError) as caught:
        mistake()
    assert caught.type is ArrayTypeError


def test_a_slice_says_how_to_take_the_first_rows():
    array = Array.from_items([(1, "a"), (2, "b")], ("[id: int]", str))
    with pytest.raises(TypeError, match=r"\.limit\(n\)\.run\(\)"):
        array[:1]
    assert list(array.limit(1).run().values()) == ["a"]
