"""Hypothesis strategies for array types and rows."""

from dataclasses import dataclass

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID, content_id
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.dataclass_entity import DataclassEntity
from fxtr.entity_defns.schema import (
    BOOL,
    BYTES,
    FLOAT,
    INT,
    STR,
    ArrayType,
    Dim,
    ListOf,
    Nullable,
    Ref,
    Struct,
)

quick = settings(
    derandomize=True,
    max_examples=100,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@dataclass(frozen=True)
class Note(DataclassEntity, fxtr_type="test.values.Note.v1"):
    text: str


AWKWARD = [
    "",
    " ",
    "007",
    "NA",
    "None",
    "1.10",
    "=1+1",
    "'",
    "'=",
    "-5",
    "- a",
    'a,"b"\r\n',
    "a;b",
    "\0",
]
raw_ids = st.binary(max_size=2).map(content_id)
texts = st.sampled_from(AWKWARD) | st.text(max_size=6)
names = st.sampled_from(["a", "b", "A", "value", "d0", "=x", " y", "z, w: é", "1"])
LEAVES = {
    INT: st.integers(-(2**63), 2**63 - 1),
    FLOAT: st.floats(allow_nan=False, allow_infinity=False),
    BOOL: st.booleans(),
    STR: texts,
    BYTES: st.binary(max_size=4) | raw_ids,
    Ref(None): raw_ids.map(EntityID),
    Ref(Note.fxtr_type): raw_ids.map(lambda raw: BoundID(raw, Note.fxtr_type)),
}


def schemas(min_fields):
    def containers(inner):
        fields = st.dictionaries(names, inner, min_size=min_fields, max_size=3)
        return (
            inner.map(ListOf) | inner.map(Nullable) | fields.map(lambda f: Struct(tuple(f.items())))
        )

    return st.recursive(st.sampled_from(list(LEAVES)), containers, max_leaves=5)


def values(schema):
    match schema:
        case Nullable(inner):
            return st.none() | values(inner)
        case ListOf(item):
            return st.lists(values(item), max_size=3)
        case Struct(fields):
            return st.fixed_dictionaries({name: values(field) for name, field in fields})
    return LEAVES[schema]


@st.composite
def typed_items(draw, min_fields=0):
    kinds = draw(st.dictionaries(names, st.sampled_from([int, str]), max_size=2))
    array_type = ArrayType(tuple(Dim(*pair) for pair in kinds.items()), draw(schemas(min_fields)))
    keys = st.tuples(*(LEAVES[INT if kind is int else STR] for kind in kinds.values()))
    rows = st.dictionaries(keys, values(array_type.schema), min_size=0 if kinds else 1, max_size=10)
    return list(draw(rows).items()), array_type


def arrays(min_fields=0):
    return typed_items(min_fields).map(lambda pair: Array.from_items(*pair))
