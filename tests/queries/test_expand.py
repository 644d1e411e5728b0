"""Reading referenced entities into columns."""

import enum
from dataclasses import dataclass
from typing import Literal

import pytest

from fxtr import BoundID, DataclassEntity, EntityID, dim, ref, value
from fxtr.core.entity_data import content_id
from fxtr.core.json import JSONValue
from fxtr.entity_defns.codec import bind, encode_entity
from fxtr.entity_defns.query import QueryError
from fxtr.entity_defns.schema import struct_of
from tests.queries.helpers import column, field, values


class Tone(enum.Enum):
    KIND = "kind"


@dataclass(frozen=True)
class Usage:
    tokens: int


@dataclass(frozen=True)
class Answer(DataclassEntity, fxtr_type="test.expand.Answer"):
    text: str


@dataclass(frozen=True)
class Verdict(DataclassEntity, fxtr_type="test.expand.Verdict"):
    score: float
    answer: BoundID[Answer] | None = None
    label: Literal["good", "bad"] = "good"
    tags: frozenset[int] = frozenset([10, 9])
    usage: tuple[Usage, ...] = (Usage(3),)
    tone: Tone = Tone.KIND
    raw: JSONValue = None


class Shelf:
    def __init__(self, entities):
        self.data = {content_id(data): data for data in map(encode_entity, entities)}
        self.requests = []

    def get_many(self, ids):
        self.requests.append(len(ids))
        return {raw: self.data[raw] for raw in ids if raw in self.data}


def test_all_fields_that_fit_by_default():
    verdicts = column(BoundID[Verdict] | None, ref(Verdict(1)), None)
    assert values(verdicts.expand()) == [
        {
            "answer": None,
            "label": "good",
            "score": 1.0,
            "tags": [9, 10],
            "tone": "kind",
            "usage": [{"tokens": 3}],
        },
        None,
    ]


def test_references_in_structs_and_in_other_entities():
    verdict = ref(Verdict(0.5, ref(Answer("four"))))
    table = column(struct_of(n=int, verdict=BoundID[Verdict]), {"n": 1, "verdict": verdict})
    assert values(table.expand("verdict").select(field("verdict").field("score") + field("n"))) == [
        1.5
    ]
    assert values(table.field("verdict").expand("answer").expand()) == [
        {"answer": {"text": "four"}}
    ]
    assert values(table.filter(field("verdict") == verdict).field("n")) == [1]


def test_only_needed_entities_are_read_once_and_in_bulk():
    shelf = Shelf(Verdict(100.0 + n) for n in range(50))
    verdicts = column(BoundID[Verdict], *[bind(raw, Verdict) for raw in shelf.data] * 4)
    kept = verdicts.with_entities(shelf).filter(dim("i") % 50 < 10).run()
    assert values(kept.expand("score").aggregate(field("score").mean())) == [104.5]
    assert shelf.requests == [10]
    with pytest.raises(QueryError, match="cannot find the entity"):
        verdicts.expand("score").run()
    assert len(verdicts.expand("score").evaluate([verdicts], shelf)) == 200


def test_bare_ids_need_their_class():
    ids = column(EntityID, ref(Answer("a")))
    assert values(ids.select(value().expand(as_type=Answer).field("text"))) == ["a"]
    with pytest.raises(QueryError, match="as_type"):
        ids.expand()
    with pytest.raises(QueryError, match="cannot read"):
        ids.expand(as_type=Verdict).run()


@pytest.mark.parametrize(("name", "message"), [("raw", "varies in shape"), ("scor", "no field")])
def test_fields_are_checked_when_built(name, message):
    with pytest.raises(QueryError, match=message):
        column(BoundID[Verdict]).expand(name)
