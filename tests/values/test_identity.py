"""An ID depends on content alone, and never changes."""

import pickle
from dataclasses import dataclass

import libipld
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID, content_id, referenced_ids
from fxtr.core.json import JSONValue
from fxtr.core.unsaved import UNSAVED
from fxtr.entity_defns import codec
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.array.arrow import arrow_type
from fxtr.entity_defns.codec import decode_data, decode_entity, encode_entity
from fxtr.entity_defns.dataclass_bases import ConversionError
from fxtr.entity_defns.dataclass_entity import DataclassEntity, ref
from fxtr.entity_defns.schema import struct_of
from tests.values.strategies import Note, arrays, quick, typed_items


@dataclass(frozen=True)
class Parcel(DataclassEntity, fxtr_type="test.values.Parcel.v1"):
    blob: bytes
    note: BoundID[Note]
    labels: frozenset[str] = frozenset(["bb", "a", "c"])
    extra: JSONValue = None


def test_ids_are_pinned():
    row = struct_of(n=int | None, x=float, ok=bool, tags=list[str], blob=bytes, note=BoundID[Note])
    value = {"n": None, "x": 0.5, "ok": True, "tags": ["é"], "blob": b"\1", "note": ref(Note("hi"))}
    table = Array.from_items([(("k", -1), value)], ("[a: str, b: int]", row))
    parcel = Parcel(b"\1", ref(Note("hi")), extra={"k": [1, 1.0, True]})
    assert [str(ref(each)) for each in (Note("hi"), parcel, Array.scalar(1, int), table)] == [
        "bafyreifs45p2zfs2iy7pv4f2wkyljveep2s6wp5nbbuywmmhztgf4hgofq",
        "bafyreidjou2fglmugaroytuxm7gbbcpd3ruebitoblmg2zyfphhre7uy6i",
        "bafyreieigaldop2fdm7lsqilmzqkgasjepgprchmogs3slrltbpeyerene",
        "bafyreiesksd3fb3sslgayqyjhqcqt2vbtlbt5mbkryfbuva5isd3h7lyfi",
    ]


def test_an_id_is_the_cid_of_the_dag_cbor_form():
    by_hand = b"\xa2\x64text\x62hi\x65$type\x73test.values.Note.v1"
    reference = ref(Note("hi"))
    assert UNSAVED[reference.raw] == by_hand
    assert str(reference) == libipld.encode_cid(content_id(by_hand))
    assert {EntityID.parse(str(reference)), reference.entity_id} == {reference}


def test_an_encoded_array_is_canonical_dag_cbor():
    data = encode_entity(Array.from_items([(n, "x" * n) for n in range(40)], ("[n: int]", str)))
    assert libipld.encode_dag_cbor(libipld.decode_dag_cbor(data)) == data


@pytest.mark.parametrize("text", ["", "bafyrei", "B" * 59, "bafyrei" + "z" * 52])
def test_text_that_is_no_id_is_refused(text):
    with pytest.raises(ValueError, match="not an entity ID"):
        EntityID.parse(text)


def test_values_that_python_calls_equal_have_different_ids():
    scalars = [1, 1.0, True, "1", b"1", [1], {"a": 1}, {"b": 1}, ["a", ""], ["", "a"], 0.0, -0.0]
    assert len({Array.infer_scalar(value).entity_id for value in scalars}) == len(scalars)


@quick
@given(typed_items())
def test_rows_survive_every_form(pair):
    items, array_type = pair
    array = Array.from_items(items, array_type)
    forms = [
        Array.from_items(reversed(items), array_type),
        decode_entity(encode_entity(array)),
        pickle.loads(pickle.dumps(array)),
        Array.from_table(array_type, array.table),
        Array.from_table(array_type, array.table.take(pa.array(range(len(array))[::-1], "int64"))),
    ]
    array.table.validate(full=True)
    for form in forms:
        assert form.entity_id.raw == content_id(encode_entity(array))
        assert list(form.items()) == sorted(items, key=lambda item: item[0])
        assert form == array


@quick
@given(arrays(), st.integers(0, 10), st.integers(0, 10))
def test_id_ignores_slicing_and_chunking(array, start, cut):
    start = min(start, len(array)) if array.type.dims else 0
    expected = array.take(range(start, len(array))).encode()
    # Arrow's own builder leaves other bytes under nulls than ours does.
    values = pa.array(array.plain_values(), arrow_type(array.type.schema))
    table = array.table.set_column(len(array.type.dims), "value", values)
    cut = min(cut, len(table))
    for form in (table, pa.concat_tables([table.slice(0, cut), table.slice(cut)])):
        rows = Array.from_table(array.type, form, trusted=True)
        assert rows.take(range(start, len(array))).encode() == expected
        assert rows.take(list(range(start, len(array)))).encode() == expected


def test_bytes_that_look_like_an_id_stay_bytes():
    note = ref(Note("hi"))
    for blob in (note.raw, b"\0" + note.raw, b"\x12\x20" + bytes(32), b"\1\1\0\0", b""):
        data = encode_entity(Parcel(blob, note))
        assert decode_entity(data).blob == blob
        assert (decode_data(data)["blob"], decode_data(data)["note"]) == (blob, note.entity_id)
        assert decode_entity(encode_entity(Array.scalar(blob, bytes))).item() == blob


def test_references_can_be_found_in_any_encoding():
    notes = Array.from_entities({"a": Note("a"), "b": Note("b")}, dim="note")
    wanted = {reference.raw for reference in notes.values()}
    assert referenced_ids(encode_entity(notes)) == wanted
    assert referenced_ids(b"\x01\x71\x12\x20" + min(wanted)) >= {min(wanted)}
    assert decode_entity(UNSAVED[notes["a"].raw], notes["a"].entity_type) == Note("a")


def test_an_entity_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(codec, "MAX_ENCODED_BYTES", 100)
    with pytest.raises(ConversionError, match="Split it"):
        encode_entity(Note("x" * 100))
