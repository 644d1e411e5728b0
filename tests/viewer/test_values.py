"""Every storable value renders, and stays text."""

from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fxtr
from fxtr import Array, DataclassEntity, EntityID, llm
from fxtr.core.json import JSONValue
from fxtr.entity_defns.schema import struct_of
from fxtr.viewer.render.text import markdown
from fxtr.viewer.render.values import Values
from fxtr.viewer.urls import Url
from tests.viewer.site import Document, path_of, serving

MARKUP = '<b id="injected">&amp;"\'</b>{{ 7 * 7 }}'
BEHAVIORS = "org.transluce.behaviors."


@dataclass(frozen=True)
class Note(DataclassEntity, fxtr_type="tests.viewer.Note.v1"):
    body: JSONValue
    other: EntityID | None = None


class Odd(TypedDict):
    text: str | None
    blob: bytes
    lists: list[list[float | None]]
    flag: bool | None
    large: int
    note: EntityID


@fxtr.step
def keep(context: fxtr.StepContext, value: Odd | None) -> Odd | None:
    """<b id="injected">docs</b>"""
    context.log(MARKUP)
    if value and value["flag"]:
        raise ValueError(MARKUP)
    return value


@fxtr.step
def spread(value: Odd | None) -> Annotated[Array[int], "[n: int]"]:
    return Array.from_items([((n,), n) for n in range(2 if value else 0)], ("[n: int]", int))


@fxtr.workflow
async def odd(context, values, nothing, empty):
    dims = values.type.names
    context.run_step("spread", spread, {"value": values}, map_over=dims)
    return context.run_step("<i> ?&#", keep, {"value": values}, map_over=dims, on_error="null")


def test_odd_values_and_names_render_on_every_page_as_text(tmp_path):
    inner = fxtr.ref(Note({"$type": 3, MARKUP: [None, {}, [], MARKUP]}))
    plain = {"text": "", "blob": b"", "lists": [], "flag": None, "large": 0, "note": inner}
    rows = {
        "": None,
        MARKUP: {**plain, "text": MARKUP + "\0\u202e", "lists": [[], [None, 1e308, -1e-300]]},
        "null": {**plain, "text": "x" * 1_000_000, "blob": bytes(range(256)), "large": -(2**63)},
        "a\nb ": {**plain, "flag": True, "note": fxtr.ref(Note(MARKUP, inner))},
    }
    inputs = {
        "values": Array.from_items(rows.items(), ('["<b id=injected>": str]', Odd | None)),
        "nothing": Array.scalar({}, struct_of()),
        "empty": Array.from_items([], ("[i: int]", float)),
    }
    job = fxtr.run(odd, inputs, anchor=tmp_path, label=MARKUP)
    fxtr.run(odd, {**inputs, "values": inputs["values"].take([1, 2])}, anchor=tmp_path)
    with serving(tmp_path) as site:
        get = site.get

        def checked(path):
            page = get(path)
            if "download" not in path:
                assert not page.all("b", id="injected"), path
                assert len(page.body) < 200_000 or "full=1" in path, path
            return page

        site.get = checked
        assert site.crawl(path_of(job), per_kind=2) > 40
        assert MARKUP in site.get("/").text
        for href in site.page(job, "array", node="values").links(class_="open"):
            assert "values" in site.get(href).text
        for option in site.page(job, "array").all("option")[1:5]:
            assert len(site.page(job, "array", {"<b id=injected>": option["value"]}).rows) == 1
        call = site.page(job, "call", node="<i> ?&#", key='"null"')
        assert "980,000 more characters" in call.text
        assert "x" * 1_000_000 in site.get(next(h for h in call.links() if "full=1" in h)).text


def shown(data):
    return Document(Values({}, Url("/")).value(data).encode())


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.binary() | st.just(MARKUP),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["$type", "name", MARKUP]), inner)
    ),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None)
@given(json_values, st.sampled_from(["fxtr.llm.Transcript", f"{BEHAVIORS}Transcript.v1", "x"]))
def test_any_data_renders_even_under_a_transcripts_tag(value, tag):
    data = {"$type": tag, "name": "kept", "description": None, "messages": value}
    page = shown(data)
    assert "kept" in page.text
    assert not page.all("b")


@pytest.mark.parametrize(
    "text",
    [
        "![x](http://127.0.0.1/x.png)",
        "![x][a]\n\n[a]: http://127.0.0.1/x.png",
        "<img src=x> <script>1</script>",
        "[x](javascript:1) [y](/jobs) <file:///x>",
        '```"><img src=x>\n<img src=x>\n```',
        "```html\n<img src=x>\n```",
        "| a |\n| -: |\n| 1 |",
    ],
)
def test_markdown_loads_nothing_and_runs_nothing(text):
    page = Document(markdown(text).encode())
    assert not page.all("img") + page.all("script")
    assert all(href.startswith("http://") for href in page.links())
    assert not any("style" in attributes for _, attributes in page.elements)


def message(role, *content, **fields):
    return {"role": role, "content": list(content), **fields}


def text(words):
    return {"type": "text", "text": words}


USE = {"type": "tool_use", "id": "1", "name": "search", "input": {"q": "Bern"}, "parse_error": None}
ASKED = message("user", text("Where?"))
CALLED = message("assistant", {"type": "reasoning", "text": "Look it up."}, USE)
FOUND = message("tool", text("no index"), tool_call_id="1", is_error=True)
EXCHANGE = (
    'user Where? assistant Reasoning Look it up. Calls search {"q": "Bern"}'
    " tool Error from search no index"
)


def test_a_behaviors_rollout_reads_as_a_conversation():
    rollout = {
        "$type": f"{BEHAVIORS}ChatRollout.v2",
        "initialization": {"message": message("system", text("Be **brief**."))},
        "context_turns": [{"messages": [ASKED]}, {"messages": [FOUND]}],
        "model_turns": [{"messages": [CALLED]}],
        "status": {"failure": {"category": "overloaded", "description": "Try later."}},
    }
    assert shown(rollout).text == f"system Be brief. {EXCHANGE} Failed (overloaded): Try later."


def test_a_behaviors_run_shows_its_transcripts():
    transcript = {"$type": f"{BEHAVIORS}Transcript.v1", "name": None, "description": None}
    transcript["messages"] = [ASKED, CALLED, FOUND]
    assert EXCHANGE in shown({"$type": f"{BEHAVIORS}AgentRun.v1", "transcripts": [transcript]}).text


@fxtr.step
async def ask(model: llm.Model) -> str:
    return (await llm.generate(model, "Capital of Peru?")).text


@fxtr.workflow
async def quiz(context, model):
    return context.run_step("ask", ask, {"model": model})


def test_a_call_that_returns_text_still_shows_its_transcript(tmp_path):
    job = fxtr.run(quiz, {"model": llm.fake("Lima")}, anchor=tmp_path)
    with serving(tmp_path) as site:
        assert "user Capital of Peru? assistant Lima" in site.page(job, "call", node="ask").text
        assert site.crawl(path_of(job)) > 8
