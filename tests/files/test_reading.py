"""Files as people really save them read like clean ones, or are refused with the cause."""

import datetime
import gzip
import json

import pytest
import xlsxwriter

from fxtr import Array, read
from fxtr.entity_defns.array import ArrayError
from fxtr.entity_defns.files import source
from fxtr.entity_defns.schema import struct_of

CLEAN = "id,text,score\na,café,0.5\nb,two,1.25\n"
TYPE = ("[id: str]", struct_of(text=str, score=float))
EXPECTED = Array.from_records(
    [{"id": "a", "text": "café", "score": 0.5}, {"id": "b", "text": "two", "score": 1.25}], TYPE
)


@pytest.fixture
def load(tmp_path):
    def load(content, *arguments, name="rows.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(tmp_path / name, *arguments, **options)

    return load


VARIANTS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "separator hint": "sep=|\n" + CLEAN.replace(",", "|"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Results\n" + CLEAN,
    "padded title": "Results of 2024,,\n,,\n" + CLEAN,
    "comment": "# made by a, b, c\n" + CLEAN,
    "spaced": CLEAN.replace(",", ", "),
    "untidy header": CLEAN.replace("id,text", " ID ,text "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(load, variant):
    assert load(VARIANTS[variant], TYPE) == EXPECTED
    assert load(VARIANTS[variant], dims=["id"]) == EXPECTED
    if variant != "untidy header":
        assert load(VARIANTS[variant]) == load(CLEAN)


@pytest.mark.parametrize(
    "cell", ["007", "NA", "None", "yes", "1.10", "+1", "12e3", "9" * 19, "'=1"]
)
def test_text_is_unchanged(load, cell):
    content = f"id,x\n1,1\n2,{cell}\n"
    assert load(content, dims=["id"])[2] == {"x": cell}
    assert load(content, struct_of(x=str | None), dims=["id"])[2] == {"x": cell}


def test_inference_looks_past_row_30_000(load):
    rows = "".join(f"{n},{n},{n}\n" for n in range(30_001))
    array = load(f"id,code,x\n{rows}-1,007,0.5\n", dims=["id"])
    assert (array[-1], array[7]) == ({"code": "007", "x": 0.5}, {"code": "7", "x": 7.0})


def test_a_cell_of_200_000_characters_loads(load):
    assert load(f'id,x\n1,"{"é," * 100_000}"\n', dims=["id"])[1]["x"] == "é," * 100_000


@pytest.mark.parametrize(
    ("schema", "cell", "expected"),
    [
        (int, "007", 7),
        (int, "3.0", 3),
        (int, "1,234", 1234),
        (float, "1.10", 1.1),
        (float, "1.234", 1.234),
        (float, "1.234,5", 1234.5),
        (float, " −1 234.5 ", -1234.5),
        (float | None, "NA", None),
        (bool, "Yes", True),
        (str, "", ""),
        (str | None, "", None),
        (list[float], "[1, 2.5]", [1.0, 2.5]),
    ],
)
def test_the_type_decides(load, schema, cell, expected):
    value = load(f'id,x,other\n1,"{cell}",z\n', struct_of(x=schema), dims=["id"])[1]
    assert repr(value) == repr({"x": expected})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), 'line 2 .* encoding="cp1252"'),
        (CLEAN + "c,short\n", "line 4 has 2 cells"),
        (CLEAN + "c,one, two,\n", "line 4 has 4 cells"),
        (CLEAN + 'c,"open,1\nd,x,2\n', "line 4 has a double quote"),
        ("c,x,1\n" + CLEAN, "line 1 looks like data"),
        (CLEAN + "Total,,1.75\n", "line 4 looks like a row of totals"),
        (CLEAN + "c,x,NA\n", r"line 4, column 'score'.* `float \| None`"),
        (CLEAN + CLEAN, "line 4 repeats the header"),
        (CLEAN + 'c,"x\ny",1\na,x,1\n', "id='a' is repeated, at line 2 and line 6"),
        (CLEAN + ",x,1\n", "line 4, column 'id': the key is empty"),
        (CLEAN + "c,x,\n", "line 4, column 'score': the cell is empty"),
        (CLEAN + "c,x,inf\n", "line 4, column 'score': expected float"),
        (CLEAN + 'c,x,"0,5"\n', "line 4, column 'score'"),
        ("id;text;score\na;x;1,234\n", "line 2, column 'score'.* decimal="),
        ("id;text;score\na;x;1.234\n", "line 2, column 'score'.* decimal="),
        ("id,text,score,text\n", "two columns are named 'text'"),
        ("id,Text,TEXT,score\n", "could each be 'text'"),
        ("text,score\nx,1\n", "content_key='id'"),
        ("", "empty"),
    ],
)
def test_doubtful_files_are_refused_with_the_place(load, content, message):
    with pytest.raises(ArrayError, match=rf"rows\.csv: .*{message}"):
        load(content, TYPE)


def test_options_settle_doubts(load):
    with pytest.raises(ArrayError, match="decimal="):
        load("n\n1.000\n", struct_of(n=int), dims=[])
    assert load("n\n1.000\n", struct_of(n=int), dims=[], decimal=",").item() == {"n": 1000}
    assert load(CLEAN.encode("cp1252"), TYPE, encoding="cp1252") == EXPECTED
    assert load("id;x\n1;1,234\n", dims=["id"], decimal=",")[1] == {"x": 1.234}
    assert load("id;x;y\n1;1,234;0,5\n", dims=["id"])[1] == {"x": 1.234, "y": 0.5}
    assert load("Run,7\n" + CLEAN, header_line=2) == load(CLEAN)


@pytest.mark.parametrize(
    "rows", [["one", "two;three"], ["a; b", "c"], ["a;b", "c;d"], ["a|b", "c"]]
)
def test_stray_separators_in_a_single_column_lose_no_row(load, rows):
    array = load("\n".join(["question", *rows]))
    assert sorted(value["question"] for value in array.values()) == sorted(rows)


@pytest.mark.parametrize(
    "content", ["question\nHi,there\nOh,well\n", "score\n0,5\n0,7\n", "1,a\n2,b\n"]
)
def test_data_is_not_taken_for_a_header(load, content):
    with pytest.raises(ArrayError, match="header_line"):
        load(content)


def test_quotes_in_plain_tsv_are_text(load):
    assert load('id\tx\n1\t"Hi," she said\n', dims=["id"], name="a.tsv")[1]["x"] == '"Hi," she said'


def test_content_keys_ignore_order_and_format_and_keep_copies(load):
    array = load("q,n\na,1\nb,2\na,1\n", content_key="id")
    rows = [{"n": 2, "q": "b"}, {"q": "a", "n": 1}, {"q": "a", "n": 1}]
    assert load(json.dumps(rows), content_key="id", name="rows.json") == array
    assert [record["id"] for record in array.to_records()] == [
        "2a2b6ff4454d1bad",
        "6659e2246fd316fe",
        "6659e2246fd316fe-2",
    ]


RECORDS = EXPECTED.to_records()
LINES = "\r\n\r\n".join(map(json.dumps, RECORDS))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps({"note": "x", "tags": ["y"], "examples": RECORDS})),
        ("a.json", LINES),
        ("a.jsonl", json.dumps(RECORDS, indent=2).encode("utf-16")),
        ("a.JSONL.gz", gzip.compress(LINES.encode(), mtime=0)),
    ],
    ids=["wrapped", "lines", "list", "gzipped"],
)
def test_json_layouts(load, name, content):
    assert load(content, TYPE, name=name) == load(content, dims=["id"], name=name) == EXPECTED


def test_json_inference_widens_and_fills_gaps(load):
    array = load(
        '{"id": 1, "x": 1, "m": {"a": []}}\n{"id": 2, "x": 0.5, "m": {}, "y": "1"}',
        dims=["id"],
        name="a.jsonl",
    )
    assert array[1] == {"x": 1.0, "m": {"a": []}, "y": None}
    assert array[2] == {"x": 0.5, "m": {"a": None}, "y": "1"}


def test_the_type_decides_in_json_too(load):
    array = load('{"id": 7, "text": 1.10, "score": "0.5"}', TYPE, name="a.jsonl")
    assert array["7"] == {"text": "1.10", "score": 0.5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"x": 1}\n{"x": \n', "line 3, column 1"),
        ('{"x": 1}\n\n{"x": 1}\n{"x": "a"}\n{"x": 2}', "line 4, column 'x': .*mix int and str"),
        ('{"x": 1.5}\n{"x": NaN}', "line 2, column 'x': nan"),
        ('{"x": "\\ud83d"}\n{"x": ""}', "line 1, column 'x': .*surrogate"),
        ('[{"x": 1, "x": 2}]', "'x' twice"),
        ('[{"x": 1}, null]', "record 2 is not an object"),
        ('{"train": [{"x": 1}], "test": [{"x": 2}]}', r"table= one of \['train', 'test'\]"),
        ('{"a": {"x": 1}}', "Expected a list of rows"),
        ("[" * 100_000, "nests too deeply"),
        ("", "is empty"),
    ],
    ids=range(10),
)
def test_doubtful_json_is_refused_with_the_place(load, content, message):
    with pytest.raises(ArrayError, match=message):
        load(content, name="a.json")


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index + 1, 1, row)
    return path


def test_workbooks(tmp_path):
    rows = [["Results"], [], ["ID", "code", "day"], [1, "007", datetime.date(2024, 1, 2)]]
    path = workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=rows)
    assert read(path, dims=["id"])[1] == {"code": "007", "day": "2024-01-02"}
    assert len(read(path, table="data")) == 1
    with pytest.raises(ArrayError, match="which sheet"):
        read(path)
    with pytest.raises(ArrayError, match="row 5, column 'day'"):
        read(path, struct_of(day=int), dims=["id"])


def test_a_sheet_with_a_far_stray_cell_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "id")
        sheet.write("XFD1048576", "oops")
    with pytest.raises(ArrayError, match="XFD1048576"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.doc"])
def test_a_file_that_is_not_what_its_name_says(load, name):
    with pytest.raises(ArrayError, match=name):
        load(CLEAN, name=name)


def test_size_is_limited_after_decompression(load, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 1000)
    with pytest.raises(ArrayError, match="over 1,000 bytes"):
        load(gzip.compress(b"x\n" * 1000), name="a.csv.gz")


@pytest.mark.parametrize("header", ["#,city", "#id,city", "question,"])
def test_a_header_that_looks_like_a_title_loses_no_row(load, header):
    assert len(load(f"{header}\nq1,Paris\nq2,Rome\nq3,Oslo\n")) == 3


def test_stray_quotes_in_plain_tsv_hide_no_row(load):
    with pytest.raises(ArrayError, match="line 2 spans lines"):
        load('id\tx\n1\t"open\n2\tclose"\n', name="a.tsv")
    assert load('id\tx\n1\t"two\nlines"\n', dims=["id"], name="a.tsv")[1] == {"x": "two\nlines"}


def test_spaces_and_typeset_minus_signs_leave_numbers_numbers(load):
    assert list(load("id,value\n1, \n2,−3\n", dims=["id"]).values()) == [None, -3]


@pytest.mark.parametrize("rows", [1, 2])
def test_a_bare_schema_gets_content_keys(load, rows):
    array = load("x\n" + "7\n" * rows, struct_of(x=str))
    assert (str(array.type), len(array)) == ("[row: str]: struct{x: str}", rows)


def test_json_numbers_declared_as_text_keep_their_spelling(load):
    array = load('{"id": 1, "value": [1e3, 0.0000001]}', ("[id: int]", list[str]), name="a.jsonl")
    assert array[1] == ["1e3", "0.0000001"] and type(array[1][0]) is str


def test_json_nan_is_none_where_the_type_allows(load):
    assert load('{"id": 1, "value": NaN}', ("[id: int]", float | None), name="a.jsonl")[1] is None


def test_a_json_key_spelled_two_ways_is_not_read_as_none(load):
    with pytest.raises(ArrayError, match="line 2 has the key 'X'"):
        load('{"x": 1}\n{"X": 2}', struct_of(x=int | None), name="a.jsonl")


def test_json_rows_with_keys_of_their_own_need_a_type(load):
    content = "\n".join(json.dumps({"id": n, f"k{n}": n}) for n in range(5000))
    with pytest.raises(ArrayError, match="5,001 field names"):
        load(content, name="a.jsonl")
    assert load(content, struct_of(k7=int | None), dims=["id"], name="a.jsonl")[7] == {"k7": 7}


def test_a_header_in_two_rows_is_not_taken_for_data(load):
    content = "Case,,Result\n" + CLEAN
    with pytest.raises(ArrayError, match="line 1 seems to group the names on line 2"):
        load(content)
    assert load(content, dims=["id"]) == EXPECTED
