"""Small and large inputs take different paths, and must follow the same rules."""

import enum
import subprocess
import sys
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.entity_defns.array import Array, ArrayTypeError, rows
from fxtr.entity_defns.codec import decode_entity, encode_entity
from fxtr.entity_defns.dataclass_entity import ref
from fxtr.entity_defns.display import cell_text
from fxtr.entity_defns.schema import optional, struct_of
from tests.values.strategies import Note, quick, typed_items

Level = enum.StrEnum("Level", ["hard"])


@pytest.fixture(params=["one at a time", "in bulk"])
def either_path(request, monkeypatch):
    if request.param == "in bulk":
        monkeypatch.setattr(rows, "SMALL", 0)


@quick
@given(typed_items())
def test_both_paths_build_the_same_array(pair):
    small = Array.from_items(*pair)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows, "SMALL", 0)
        assert Array.from_items(*pair).encode() == small.encode()


@pytest.mark.parametrize(
    ("schema", "good", "bad", "reason"),
    [
        (int, 1, True, "got bool"),
        (int, 1, 1.0, "got float"),
        (int, 1, 2**63, "exceeds 64"),
        (int, 1, np.timedelta64(1, "ns"), "got timedelta64"),
        (float, 1.0, np.True_, "got bool"),
        (float, 1.0, 2**53 + 1, "lose digits"),
        (float, 1.0, 10**400, "lose digits"),
        (float, 1.0, Decimal(1), "got Decimal"),
        (float | None, None, float("nan"), "use None"),
        (bool, True, 1, "got int"),
        (str, "a", "\ud83d", "surrogate"),
        (str, "a", None, "got None"),
        (bytes, b"", "YQ==", "got str"),
        (list[str], [], "abc", "got str"),
        (list[int], [], {1}, "got set"),
        (list[struct_of(n=int)], [], [{"n": 1}, {"n": "2"}], r"x\[1\]\.n"),
        (
            struct_of(n=int),
            {"n": 1},
            defaultdict(int, m=1),
            "missing field 'n'; unexpected field 'm'",
        ),
        (BoundID[Note], ref(Note("")), ref(Note("")).entity_id, "got EntityID"),
        (BoundID[Note], ref(Note("")), ref(Array.scalar(1, int)), "got id"),
        (EntityID, ref(Note("")), ref(Note("")).raw, "got bytes"),
    ],
)
def test_an_error_names_the_row_the_field_and_the_cause(either_path, schema, good, bad, reason):
    records = [{"id": "a", "x": good}, {"id": "b", "x": bad}]
    with pytest.raises(ArrayTypeError, match=reason) as caught:
        Array.from_records(records, ("[id: str]", struct_of(x=schema)))
    assert str(caught.value).startswith("row 1 (id='b'): field 'x")


def test_numpy_scalars_and_subclasses_become_python_values(either_path):
    record = {"id": np.int8(1), "x": np.float32(0.5), "ok": np.True_, "s": Level.hard, "w": 2**60}
    schema = struct_of(x=float, ok=bool, s=str, w=float)
    array = Array.from_records([record], ("[id: int]", schema))
    assert repr(array.to_records()) == repr(
        [{"id": 1, "ok": True, "s": "hard", "w": 2.0**60, "x": 0.5}]
    )


def test_floats_whose_sum_overflows_are_accepted(either_path):
    assert (
        list(Array.from_items([(1, 1e308), (2, 1e308)], ("[i: int]", float)).values())
        == [1e308] * 2
    )


def test_a_repeated_key_is_named_with_both_rows(either_path):
    items = [(("b", 1), 0), (("a", 1), 0), (("b", 1), 0)]
    with pytest.raises(ArrayTypeError, match="s='b', n=1 is repeated, at row 0 and row 2"):
        Array.from_items(items, ("[s: str, n: int]", int))


@pytest.mark.parametrize("count", [0, 2])
def test_no_dimensions_means_one_row(either_path, count):
    with pytest.raises(ArrayTypeError, match="exactly one row"):
        Array.from_items([((), 1)] * count, int)


def test_strings_sort_by_code_point(either_path):
    keys = ["\U0001f600", "\uffff", "é", "a\0", "a", "Z", "k" * 10_000]
    array = Array.from_items([(key, 0) for key in keys], ("[k: str]", int))
    assert list(array.keys()) == [(key,) for key in sorted(keys)]
    assert all(key in array for key in keys)
    assert "b" not in array and 1 not in array


def test_a_large_array_decodes_and_slices():
    array = Array.from_items(
        [(n, [n] if n % 3 else None) for n in range(20_000)], ("[n: int]", list[int] | None)
    )
    loaded = decode_entity(encode_entity(array))
    assert loaded == array
    assert list(loaded.take(range(9, 11)).items()) == [((9,), None), ((10,), [10])]


def test_nested_values_are_copied_out():
    array = Array.infer_scalar({"rows": [{"n": [1]}]})
    array.item()["rows"][0]["n"].append(2)
    assert array[()] == {"rows": [{"n": [1]}]}


@pytest.mark.parametrize(
    "values", [[1, 2.5], [1, True], [[], []], [{"a": 1}, {"b": 1}], [{"a": None}]]
)
def test_inference_refuses_conflicting_or_undetermined_values(values):
    with pytest.raises(ArrayTypeError):
        Array.infer_from_items(enumerate(values), ["n"])


def test_inference_looks_at_every_row():
    array = Array.infer_from_items(enumerate([[], None, [None], [ref(Note(""))]]), ["n"])
    assert str(array.type) == "[n: int]: list[id[test.values.Note.v1]?]?"


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ArrayTypeError, match="contain themselves"):
        Array.infer_scalar(loop)


@pytest.mark.parametrize(
    ("schema", "values", "reason"),
    [
        (float, [1.0, float("inf")], "row 1: inf"),
        (float, [1, 2**53 + 1], "lose digits"),
        (int, [1, None], "row 1: .*None"),
        (int, ["1", "2"], "expected int, got str"),
        (list[struct_of(x=float)] | None, [None, [{"x": 1.0}, {"x": None}]], "row 1: field 'x'"),
        (struct_of(x=int), [{"y": 1}] * 2, "missing field 'x'"),
        (EntityID, [ref(Note("")).raw, b"short"], "row 1: .*not an entity ID"),
    ],
)
def test_tables_are_checked(schema, values, reason):
    with pytest.raises(ArrayTypeError, match=reason):
        Array.from_table(("[n: int]", schema), pa.table({"d0": [1, 2], "value": values}))


def test_tables_are_cast_by_field_name():
    values = pa.array([None, [{"b": 9, "a": "z"}], None, [{"b": 1, "a": "x"}, None]])[1:]
    table = pa.table({"value": values, "d0": pa.array(["c", "b", "a"]).dictionary_encode()})
    array = Array.from_table(("[k: str]", list[optional(struct_of(a=str, b=float))] | None), table)
    assert list(array.values()) == [[{"a": "x", "b": 1.0}, None], None, [{"a": "z", "b": 9.0}]]


def test_small_arrays_need_no_arrow(tmp_path):
    script = """
import sys, fxtr
array = fxtr.Array.infer_from_records([{"id": 1, "x": [0.5]}], ["id"])
array.write("a.csv")
assert fxtr.read("a.csv", array.type) == array and str(array) and fxtr.ref(array)
assert not {"pyarrow", "duckdb", "numpy", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_display_is_short_and_inert():
    array = Array.from_items(
        [(n, "<b>\x1b[2J\n" + "x" * 1000) for n in range(100)], ("[n: int]", str)
    )
    assert len(str(array).splitlines()) == 43
    assert r"99  <b>\x1b[2J\nxxx" in str(array)
    assert "<b>" not in array._repr_html_()
    assert cell_text({"p": 1 / 3, "xs": [1e-9, None, "a"]}) == '{p: 0.3333, xs: [1e-09, None, "a"]}'
    assert len(cell_text([[0] * 1000] * 1000, 20)) == 20
