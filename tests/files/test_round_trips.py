"""What `write` saves, `read` gives back; and the same for data frames."""

import csv
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given

from fxtr import Array, read
from fxtr.entity_defns.array import ArrayError
from fxtr.entity_defns.array.rows import SMALL
from fxtr.entity_defns.schema import optional, struct_of
from tests.values.strategies import arrays, quick

SUFFIXES = ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"]
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "-1+1"]
SPARSE = Array.from_items([(("a", 1), 3), (("b", 2), 4)], ("[model: str, seed: int]", int))


@pytest.mark.parametrize("suffix", SUFFIXES)
@quick
@given(array=arrays(min_fields=1))
def test_files(tmp_path, suffix, array):
    path = tmp_path / f"rows.{suffix}"
    array.write(path)
    assert read(path, array.type) == array


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_ordinary_files_need_only_their_dimensions(tmp_path, suffix):
    records = [{"id": n, "text": f"é{n}", "p": 0.1 + 0.2, "ok": n > 1 or None} for n in range(3)]
    for array in (SPARSE, Array.infer_from_records(records, ["id"])):
        array.write(tmp_path / f"rows.{suffix}")
        assert read(tmp_path / f"rows.{suffix}", dims=array.type.names) == array


def test_parquet_remembers_the_type(tmp_path):
    array = Array.from_items([], ("[id: str]", struct_of(n=list[int | None])))
    array.write(tmp_path / "rows.parquet")
    assert read(tmp_path / "rows.parquet") == array


def test_text_never_becomes_a_formula(tmp_path):
    array = Array.from_items([(text, text) for text in FORMULAS], ("[=key: str]", str))
    array.write(tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert cells == {"value", *(f"'{text}" for text in [*FORMULAS, "=key"])}
    array.write(tmp_path / "rows.xlsx")
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "rows.xlsx").read("xl/worksheets/sheet1.xml")


def test_a_plain_array_gives_a_plain_csv(tmp_path):
    SPARSE.write(tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_bytes() == b"model,seed,value\r\na,1,3\r\nb,2,4\r\n"


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "rows.xlsx"
    SPARSE.write(path)
    with pytest.raises(ArrayError, match="32,767 characters"):
        Array.scalar("x" * 40_000, str).write(path)
    assert list(tmp_path.iterdir()) == [path]
    assert read(path, SPARSE.type) == SPARSE


@quick
@given(arrays(min_fields=1))
def test_data_frames(array):
    assert Array.from_arrow(array.to_arrow()) == array
    assert Array.from_arrow(pa.table(array), array.type) == array
    assert Array.from_polars(array.to_polars(), array.type) == array
    assert Array.from_pandas(array.to_pandas(), array.type) == array


def test_changing_a_frame_leaves_the_array_alone():
    scores = np.array([0.5, 1.5])
    columns = {"id": [1, 2], "value": scores}
    built = [
        Array.from_pandas(pd.DataFrame(columns, copy=False), dims=["id"]),
        Array.from_arrow(pa.table(columns), dims=["id"]),
    ]
    scores[0] = 9
    frame = built[0].to_pandas()
    frame.loc[0, "value"] = 9
    assert [array[1] for array in built] == [0.5, 0.5]


def test_frame_constructors_never_give_keys_alone():
    assert pl.DataFrame(SPARSE).to_dicts() == SPARSE.to_records()
    with pytest.raises(TypeError, match="to_pandas"):
        pd.DataFrame(SPARSE)


def test_pandas_index_missing_values_categories_and_dates():
    frame = pd.DataFrame(
        {
            "score": [np.nan, 2.0],
            "kind": pd.Categorical(["x", "y"]),
            "day": pd.to_datetime(["2024-01-02", "2024-01-03"]).date,
            "tags": [np.array(["a"]), np.nan],
        },
        index=pd.Index(["b", "a"], name="id"),
    )
    array = Array.from_pandas(frame)
    assert array["b"] == {"score": None, "kind": "x", "day": "2024-01-02", "tags": ["a"]}
    assert repr(Array.from_pandas(frame["score"], ("[id: str]", int | None))["a"]) == "2"


def test_xarray_keeps_sparse_keys():
    grid = SPARSE.to_xarray()
    assert grid.dims == ("model", "seed")
    assert grid.sel(model="b", seed=2) == 4 and grid.sel(model="a", seed=2).isnull()
    assert Array.from_xarray(grid, SPARSE.type) == SPARSE


@pytest.mark.parametrize(
    "array",
    [
        Array.infer_scalar(1.5),
        Array.infer_from_items([((1, "a"), 2**60 + 1), ((2, "b"), 0)], ["n", "k"]),
        Array.infer_from_items([((1, "a"), [1]), ((2, "b"), [2])], ["n", "k"]),
        Array.infer_from_records(
            [{"a": n, "b": n, "s": "x", "ok": True} for n in (1, 2)], ["b", "a"]
        ),
        Array.infer_from_items([(1, True), (2, False)], ["n"]),
    ],
    ids=lambda array: str(array.type),
)
def test_xarray_round_trips(array):
    assert Array.from_xarray(array.to_xarray()) == array


def test_xarray_dimensions_without_coordinates_count_from_zero():
    assert dict(Array.from_xarray(xr.DataArray([5, 6], dims="n")).items()) == {(0,): 5, (1,): 6}


def test_a_grid_too_sparse_for_xarray_is_refused():
    diagonal = Array.infer_from_items([((n, n, n), 0) for n in range(1000)], ["a", "b", "c"])
    with pytest.raises(ArrayError, match="1,000,000,000 cells"):
        diagonal.to_xarray()


def test_tabs_and_line_breaks_in_a_tsv_cell(tmp_path):
    array = Array.from_items([(1, "a\n2\tb")], ("[id: int]", str))
    array.write(tmp_path / "rows.tsv")
    assert read(tmp_path / "rows.tsv", array.type) == array


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("count", [SMALL, SMALL + 1])
def test_both_sides_of_the_size_threshold(tmp_path, suffix, count):
    rows = [{"mean": 0.5, "low": None, "high": 1.0, "tags": ["=", ""], "text": "-x"}, None]
    fields = struct_of(mean=float, low=float | None, high=float, tags=list[str], text=str)
    for schema, kinds in ((fields, 1), (optional(fields), 2)):
        array = Array.from_items(
            [(-n, rows[n % kinds]) for n in range(count)], ("[n: int]", schema)
        )
        array.write(tmp_path / f"rows.{suffix}")
        assert read(tmp_path / f"rows.{suffix}", array.type).entity_id == array.entity_id


@pytest.mark.parametrize(
    ("index", "dims"),
    [
        (pd.Index(["a", "b", "c"]), ("index",)),
        (pd.Index([7, 2, 4]), ("row",)),
        (pd.Index([7, 2, 4], name="id"), ("id",)),
        (pd.RangeIndex(3, name="id"), ("id",)),
        (pd.MultiIndex.from_arrays([["a", "a", "b"], [1, 2, 1]]), ("level_0", "level_1")),
    ],
)
def test_a_pandas_index_gives_the_keys_in_parquet_too(tmp_path, index, dims):
    frame = pd.DataFrame({"x": [1, 2, 3]}, index)
    array = Array.from_pandas(frame)
    assert (array.type.names, array.type.schema) == (dims, struct_of(x=int))
    frame.to_parquet(tmp_path / "rows.parquet")
    assert read(tmp_path / "rows.parquet") == array


def test_a_pandas_column_that_the_type_leaves_out_may_hold_anything():
    frame = pd.DataFrame({"id": [1], "value": [2], "other": [1j]})
    assert Array.from_pandas(frame, ("[id: int]", int))[1] == 2


def test_polars_nulls_around_text_and_nan():
    frame = pl.DataFrame({"id": [1, 2], "s": [{"a": "x"}, None], "x": [0.5, float("nan")]})
    schema = struct_of(s=optional(struct_of(a=str)), x=float | None)
    assert Array.from_polars(frame, schema, dims=["id"])[2] == {"s": None, "x": None}
    assert Array.from_polars(frame.drop("x"), dims=["id"])[1] == {"s": {"a": "x"}}


def test_content_keys_depend_on_the_values_alone(tmp_path):
    (tmp_path / "rows.json").write_text('[{"s": {"b": 1, "a": 2}, "at": "2024-01-02 03:04:05.5"}]')
    schema = struct_of(s=struct_of(a=float, b=int), at=str)
    for unit in ("ms", "ns"):
        moment = pa.array(["2024-01-02 03:04:05.5"]).cast(pa.timestamp(unit))
        table = pa.table({"s": [{"b": 1, "a": 2}], "at": moment})
        assert Array.from_arrow(table, schema) == read(tmp_path / "rows.json", schema)
