import csv
import io
import statistics
from typing import Annotated

import pyarrow.parquet as pq
import pytest

import fxtr
from fxtr import stats
from tests.viewer import study
from tests.viewer.site import path_of, serving

KEY = '"small","steps","q03"'


@pytest.mark.parametrize("name", ["second", "messy", "nested"])
def test_every_link_leads_to_a_page(site, jobs, name):
    assert site.crawl(path_of(jobs[name])) > 20


def test_jobs_are_listed_newest_first_and_searched(site, jobs):
    rows = site.get("/").rows
    assert [row[1] for row in rows] == ["stopped", "succeeded", "succeeded", "succeeded"]
    assert rows[3][2] == "14 (a) to 1,854 (c)"
    [first] = site.get("/?q=TRY+first").rows
    assert first[0].startswith(f"First try {jobs['first'].short_id}")
    assert first[3:] == ["144", "$0.14", first[5]]


@pytest.mark.parametrize(
    ("values", "headline"),
    [
        ([0.0, None, None, None], "mean 0 in 1 row, 3 missing"),
        ([0.0, None, 1.0, 1.0], "mean 0 (a) to 1 (b), 1 missing"),
    ],
)
def test_a_headline_counts_what_is_missing(tmp_path, values, headline):
    @fxtr.workflow
    async def summarize(context, scores):
        return stats.mean(scores, by="model")

    keys = [(model, id) for model in "ab" for id in range(2)]
    scores = fxtr.Array.from_items(
        zip(keys, values, strict=True), ("[model: str, id: int]", float | None)
    )
    fxtr.run(summarize, {"scores": scores}, anchor=tmp_path)
    with serving(tmp_path) as site:
        assert site.get("/").rows[0][2] == headline


def test_a_job_opens_on_its_result_beside_its_graph(site, jobs):
    page = site.page(jobs["first"])
    means = [each["mean"] for each in jobs["first"].result.values()]
    assert [float(row[2]) for row in page.tables[0]] == pytest.approx(means, abs=5e-4)
    assert page.all("img")[0]["src"].startswith("data:image/svg+xml")
    for text in (
        "Does working help?",
        "Ask the model, which may use a calculator.",
        "question cases.field('question')",
        "72 done",
        "Graph built",
    ):
        assert text in page.text


def test_a_stopped_job_says_that_its_rows_are_not_the_result(site, jobs):
    text = site.page(jobs["messy"]).text
    assert "No result yet. Finished rows of grade" in text
    assert f"fxtr resume {jobs['messy'].short_id}" in text


def test_an_array_is_sliced_filtered_sorted_and_paged(site, jobs):
    job = jobs["first"]
    grades = dict(job.array("grade").items())
    pages = [site.page(job, "array", node="grade", sort="score", page=n).rows for n in (1, 2)]
    assert [tuple(row[:3]) for row in pages[0] + pages[1]] == sorted(
        grades, key=lambda key: grades[key]["score"]
    )
    wrong = site.page(job, "array", {"model": "small", "score": "<1"}, node="grade").rows
    assert [tuple(row[:3]) for row in wrong] == [
        key for key, grade in grades.items() if key[0] == "small" and not grade["score"]
    ]


def test_search_looks_inside_entities(site, jobs):
    rows = site.page(jobs["first"], "array", node="solve", q="THERE ARE 6 CRATES").rows
    assert [row[1:3] for row in rows] == [["steps", "q03"]] * 3


def test_a_bad_filter_is_explained_and_shows_no_rows(site, jobs):
    page = site.page(jobs["first"], "array", {"score": "high"}, node="grade")
    assert "'high' is not a number" in page.text
    assert page.rows == []


@pytest.mark.parametrize(
    ("aggregate", "function"),
    [("mean", statistics.mean), ("median", statistics.median), ("sum", sum), ("count", len)],
)
def test_a_pivot_aggregates_and_leads_to_its_rows(site, jobs, aggregate, function):
    options = {"down": "model", "across": "prompt", "aggregate": aggregate}
    page = site.page(jobs["first"], "array", node="grade", show="pivot", **options)
    grades = jobs["first"].array("grade").items()
    scores = [grade["score"] for key, grade in grades if key[:2] == ("small", "steps")]
    assert page.rows[2][0] == "small"
    assert float(page.rows[2][2]) == pytest.approx(function(scores), abs=5e-4)
    behind = site.get(page.links(title="12 rows")[-1]).rows
    assert [row[:2] for row in behind] == [["small", "steps"]] * 12


def test_a_pivots_interval_is_that_of_stats(site, jobs):
    scores = jobs["first"].array("grade").field("score").run()
    wanted = stats.mean(scores, by="model", cluster="case", confidence=0.9)[("small",)]
    page = site.page(
        jobs["first"], "array", node="grade", show="pivot", down="model", across="-", interval=90
    )
    assert page.rows[2] == ["small", "{mean:.3f} {low:.3f} to {high:.3f}".format(**wanted)]


def test_a_download_holds_every_selected_row_unrounded(site, jobs):
    job = jobs["first"]
    body = site.page(job, "array", {"prompt": "steps"}, download="parquet").body
    wanted = [row for row in job.result.to_records() if row["prompt"] == "steps"]
    assert pq.read_table(io.BytesIO(body)).to_pylist() == wanted
    text = site.page(job, "rows", download="csv").body.decode("utf-8-sig")
    assert len(list(csv.DictReader(io.StringIO(text)))) == 72


def test_a_chart_downloads_as_it_would_be_printed(site, jobs):
    whole = site.page(jobs["first"], "array", download="svg").body
    assert b">direct<" in whole and b"prefers-color-scheme" not in whole
    part = site.page(jobs["first"], "array", {"prompt": "steps"}, download="svg").body
    assert b">small<" in part and b">direct<" not in part
    assert site.page(jobs["first"], "array", download="pdf").body.startswith(b"%PDF")


def test_rows_are_reviewed_worst_first(site, jobs):
    table = site.page(jobs["first"], "rows")
    worst = site.get(table.links(title="Lowest grade.score first")[0])
    assert worst.rows[0][3] == "0"
    first, second = worst.links(class_="open")[:2]
    row = site.get(first)
    for text in ("1 of 72", "How many jars", "assistant", "but the reference is"):
        assert text in row.text
    assert row.links(rel="next") == [second]


def test_failed_calls_are_marked_among_the_rows(site, jobs):
    [row] = site.page(
        jobs["messy"], "rows", {"model": "large", "prompt": "direct", "case": "q00"}
    ).rows
    assert (row.count("failed"), row.count("–")) == (1, 2)
    text = site.page(jobs["messy"], "row", key='"large","direct","q00"').text
    assert "TimeoutError: The server did not answer" in text


def test_a_call_shows_all_that_is_known_of_it(site, jobs):
    page = site.page(jobs["second"], "call", node="solve", key=KEY)
    for text in (
        "Think step by step.",
        "A lorry has 6 crates of 33 jars",
        "Reasoning There are 6 crates",
        "Calls multiply",
        "5 messages",
        f"Ran because of a change since job {jobs['first'].short_id}",
        "$0.0020 for fake/small",
        "async def solve(",
    ):
        assert text in page.text
    assert page.all("code", class_="language-python")
    assert "q04" in page.links(rel="next")[0]
    assert "q02" in page.links(rel="prev")[0]
    assert "tool_call_id" in site.page(jobs["second"], "call", node="solve", key=KEY, raw=1).text


def test_a_reused_call_links_to_the_job_that_made_it(site, jobs):
    page = site.page(jobs["second"], "call", node="grade", key='"small","direct","q03"')
    assert "Reused from job" in page.text
    assert path_of(jobs["first"]) in page.links()


def test_a_child_workflow_opens_by_key(site, jobs):
    page = site.page(jobs["nested"], "call", node="each", key='"b"')
    squares, given = ([row[1] for row in table] for table in page.tables)
    assert given == ["10", "11", "12", "13"]
    assert squares == ["100", "121", "144", "169"]
    assert "result 534" in page.text
    assert page.text.count("Squaring") == 1


@fxtr.workflow
async def fussy(context, number: fxtr.ScalarHandle[int]) -> fxtr.ScalarHandle[int]:
    if await number.item() < 0:
        raise ValueError("it is negative")
    return number


@fxtr.workflow
async def side(
    context, numbers: Annotated[fxtr.ArrayHandle[int], "[i: int]"]
) -> Annotated[fxtr.ArrayHandle[int], "[i: int]"]:
    return context.run_child_workflow("each", fussy, {"number": numbers}, map_over=["i"])


@fxtr.workflow
async def two_sides(context, good, bad):
    context.run_child_workflow("left", side, {"numbers": good})
    return context.run_child_workflow("right", side, {"numbers": bad})


@pytest.mark.parametrize("root", ["v1", "study[fold:2]"])
def test_a_run_that_added_no_node_opens_with_its_own_error_and_not_a_namesakes(tmp_path, root):
    good, bad = (fxtr.Array.from_items([(0, 1), (1, n)], ("[i: int]", int)) for n in (1, -1))
    with pytest.raises(fxtr.JobNotFinishedError) as stopped:
        fxtr.run(two_sides, {"good": good, "bad": bad}, anchor=tmp_path, root=root)
    runs = [("left/each", 1), ("right/each", 0), ("right/each", 1)]
    with serving(tmp_path) as site:
        pages = [site.page(stopped.value.job, "call", node=node, key=key) for node, key in runs]
    assert ["ValueError" in page.text for page in pages] == [False, False, True]


def test_failures_are_grouped_by_cause(site, jobs):
    page = site.page(jobs["messy"], "failures")
    assert "TimeoutError in 8 calls of solve" in page.text
    assert "ValueError in 12 calls of grade" in page.text
    call = site.get(page.links(class_="chip")[0])
    assert "invalid literal" in call.text
    assert "1 of 12" in call.text


def test_two_jobs_are_compared(site, jobs):
    old, new = (dict(jobs[name].array("grade").items()) for name in ("first", "second"))
    page = site.page(jobs["second"], "compare")
    assert "Input prompts: 1 row changed" in page.text
    assert "Input cases: 2 rows added" in page.text
    flipped = [key for key in old if old[key] != new[key]]
    assert [tuple(row[:3]) for row in page.rows] == flipped
    assert [float(row[-1]) for row in page.rows] == [
        new[key]["score"] - old[key]["score"] for key in flipped
    ]
    assert f"In {jobs['first'].short_id}" in site.get(page.links(class_="open")[0]).text


def test_a_comparison_shows_the_edit_to_the_code(tmp_path, monkeypatch):
    fxtr.run(study.nested, study.nested_inputs(), anchor=tmp_path)
    monkeypatch.setattr(study, "POWER", 3)
    job = fxtr.run(study.nested, study.nested_inputs(), anchor=tmp_path)
    with serving(tmp_path) as site:
        page = site.page(job, "compare")
    assert "POWER in" in page.text
    assert page.all("span", class_="plus")
    assert ["a", "14", "36", "22"] in page.tables[1]


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/jobs/zzz", 404, "No job ID starts with"),
        ("/jobs/latest/array?node=slove", 404, "solve"),
        ("/jobs/latest/call?node=solve&key=1", 400, "is not a key"),
        ("/jobs/latest/call?node=solve&key=1],[2", 400, "is not a key"),
        ("/jobs/latest/call?node=solve&key=%22a%22,%22b%22,%22c%22", 404, "no finished call"),
        ("/jobs/latest/array?node=solve&download=exe", 400, "The formats are"),
        ("/jobs/latest/array?node=solve&is.nope=1&download=csv", 400, "no column"),
        ("/entities/abc", 404, "not an entity ID"),
        ("/elsewhere", 404, "no such page"),
    ],
)
def test_a_wrong_address_is_explained(site, path, status, message):
    page = site.request(path)
    assert (page.status, message in page.text) == (status, True)
