import re
import subprocess
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

import fxtr
from tests.cli.conftest import FXTR
from tests.reading.quiz import MODELS, cases, quiz, strings

STEERING = "\x1b[2J\x9b1m\u202e\r\x07"


def launch(models=MODELS, label=None, **questions):
    with suppress(fxtr.JobNotFinishedError):
        inputs = {"models": models, "cases": cases(**questions)}
        fxtr.run(quiz, inputs, anchor=".", root="v1", label=label)
    return fxtr.job(anchor=".").short_id


def test_jobs_are_listed_newest_first_and_named_by_prefix(shell):
    first, second = launch(a="x", label="one"), launch(a="x", b="boom")
    listed = shell.jobs()
    assert [job["job_id"][:8] for job in listed] == [second, first]
    assert [(job["done"], job["cached"], job["failed"]) for job in listed] == [(0, 4, 2), (4, 0, 0)]
    assert "4 of 8" in shell("jobs", "list").out
    assert "'one' succeeded" in shell("jobs", "status", first[:6].upper()).out
    assert "No job ID starts with 'zz'" in shell("jobs", "status", "zz", status=2).err


def test_a_stopped_job_shows_its_errors_and_what_it_has(shell):
    job = launch(a="x", b="boom")
    status = shell("jobs", "status", status=1).out
    assert "RuntimeError: no answer" in status and f"fxtr resume {job}" in status
    [failure] = shell("jobs", "status", "--json", status=1).json["failures"]
    assert failure["keys"] == [["big", "b"], ["small", "b"]]
    assert "answer[model='big', id='b']  asked boom" in shell("jobs", "logs").out
    assert len(shell("jobs", "logs", job, "answer", "--json").json) == 6
    assert shell("show", status=1).out == ""
    partial = shell("show", job, "answer", "--json")
    assert len(partial.json) == 2 and "may be missing" in partial.err


def test_status_shows_cost_by_node_and_model(shell):
    @fxtr.step
    def ask(context: fxtr.StepContext, model: str) -> int:
        cost = 1.5 if model == "big" else None
        context.record_usage(model, input_tokens=1000, output_tokens=20, cost=cost)
        return 1

    @fxtr.workflow
    async def flow(context, models):
        return context.run_step("ask", ask, {"model": models}, map_over=["model"])

    fxtr.run(flow, {"models": MODELS}, anchor=".")
    text = " ".join(shell("jobs", "status").out.split())
    assert "ask big 1 1,000 20 $1.50" in text
    assert "total 2 2,000 40 $1.50 + unknown" in text


def test_show_prints_and_exports(shell):
    launch(a="x", b="y")
    assert shell("show", "--json").json[0] == {"model": "big", "id": "a", "value": 1.0}
    done = shell("show", "latest", "verdict", "answer", "--rows", 1)
    assert done.out.split() == [
        *["model", "id", "verdict.reason", "verdict.score", "answer"],
        *["big", "a", "X", "against", "X", "1.0", "X"],
    ]
    assert "1 of 4 rows" in done.err
    shell("show", "latest", "--table", "--output", "out/all.parquet")
    assert fxtr.read("out/all.parquet") == fxtr.job(anchor=".").table()
    assert "Try: answer" in shell("show", "latest", "anser", status=2).err
    assert ".csv" in shell("show", "-o", "out.doc", status=2).err


@pytest.mark.parametrize(
    ("name", "start"), [("a.svg", b"<svg"), ("out/a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")]
)
def test_show_writes_a_chart(shell, name, start):
    launch(a="x", b="y")
    shell("show", "-o", name)
    assert (shell.folder / name).read_bytes().startswith(start)


def test_show_says_when_the_job_was_left_out(shell):
    launch(a="x")
    assert "fxtr show latest answer" in shell("show", "answer", status=2).err
    assert "No job ID starts with 'zz'" in shell("show", "zz", status=2).err


def test_diff_compares_the_last_two_jobs_by_default(shell):
    launch(a="x")
    assert "the only one" in shell("diff", status=2).err
    old, new = launch(a="y"), launch(a="z")
    compared = shell("diff", "--json").json
    assert (compared["old"][:8], compared["new"][:8]) == (old, new)


def test_sql_reads_nodes_and_the_wide_table(shell):
    launch(a="x", b="y")
    query = "SELECT model, sum(score::INT) n FROM Verdict NATURAL JOIN cases GROUP BY 1 ORDER BY 2"
    assert shell("sql", "latest", query, "--json").json == [
        {"model": "small", "n": 0},
        {"model": "big", "n": 2},
    ]
    shell("sql", "latest", 'SELECT answer FROM job WHERE "verdict.score" = 0', "-o", "wrong.csv")
    assert [row["answer"] for row in fxtr.read("wrong.csv", dims=["row"]).values()] == ["x", "y"]
    assert "job, result, cases" in shell("sql", "latest", "FROM answers", status=2).err
    shell("sql", "latest", "COPY answer TO 'copy.csv'", status=2)
    assert not (shell.folder / "copy.csv").exists()
    odd = shell("sql", "latest", "SELECT 1 a, 2 a, 'nan'::DOUBLE b, DATE '2020-01-02' c", "--json")
    assert odd.json == [{"a": 1, "a_2": 2, "b": None, "c": "2020-01-02"}]


def test_sql_gives_references_as_text(shell):
    @fxtr.workflow
    async def flow(context, models):
        return models

    models = fxtr.llm.models(fxtr.llm.fake("1"))
    fxtr.run(flow, {"models": models}, anchor=".")
    [row] = shell("sql", "latest", "SELECT value FROM result", "--json").json
    assert row["value"] == str(*models.values()) == shell("show", "--json").json[0]["value"]


def test_why_names_the_cause(shell):
    first, _ = launch(a="x", b="y"), launch(a="x", b="z")
    assert f"Reused from job {first}" in shell("why", "latest", 'v1/answer[model:"big",id:"a"]').out
    assert "input question" in shell("why", "latest", 'answer[model:"big",id:"b"]').out
    assert shell("why", "latest", "answer").out.count("Result:") == 4
    assert "answer, verdict" in shell("why", "latest", "anser", status=2).err
    assert "no finished call" in shell("why", "latest", "answer[id:1]", status=2).err


def test_diff_shows_where_long_values_differ(shell):
    start = "a long shared start " * 10
    first, _ = launch(a=f"{start}cat", b="y"), launch(a=f"{start}dog", c="y")
    text = shell("diff", first, "latest").out
    assert "Changed inputs: cases" in text and "start cat" in text and "start dog" in text
    answer = shell("diff", first, "--json").json["nodes"]["answer"]
    assert [answer[kind]["count"] for kind in ("changed", "added", "removed")] == [2, 2, 2]
    assert "Both of these" in shell("diff", "latest", status=2).err


def test_users_text_cannot_steer_the_terminal(shell):
    first = launch(a="x")
    launch(strings("model", "big", STEERING), STEERING, **{"a": STEERING, STEERING: "boom"})
    for command, status in [
        (["jobs", "list"], 0),
        (["jobs", "status"], 1),
        (["jobs", "logs"], 0),
        (["show", "latest", "--table"], 0),
        (["sql", "latest", "FROM job"], 0),
        (["diff", first], 0),
        (["cache", "list"], 0),
    ]:
        for done in shell(*command, status=status), shell(*command, "--json", status=status):
            assert not set(done.out + done.err) & set("\x1b\x9b\u202e\r\x07"), command
    assert "\x1b" not in shell("why", "latest", "answer").out
    assert shell.jobs()[0]["label"] == STEERING


@pytest.mark.parametrize("options", ["--rows 0", "--json"])
def test_a_closed_pipe_ends_a_command_quietly(shell, options):
    launch(**{f"question{number}": "x" * 50 for number in range(2000)})
    command = f"{FXTR} show latest --table {options} | head -1"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (done.stdout.count("\n"), done.stderr) == (1, "")


def test_commands_that_read_create_no_store(shell):
    for listing in ("jobs", "cache", "arrays"):
        assert shell(listing, "list", "--json").json == []
    for command in [
        *["show", "why latest a", "sql latest x", "diff a b", "jobs status", "jobs logs", "gc"],
        *["resume", "report", "arrays show a", "cache clear a", "jobs export latest a"],
    ]:
        assert "No job has run" in shell(*command.split(), status=2).err
    assert list(shell.folder.iterdir()) == []


def test_bad_settings_are_not_taken_for_an_empty_project(shell):
    shell.write("fxtr.local.toml", "[databse]")
    assert "fxtr.local.toml" in shell("jobs", "list", status=2).err


def test_the_viewer_serves_and_a_report_is_written(shell):
    job = launch(a="x", label="my label")
    shell("report", job, "-o", "report.html")
    assert "my label" in (shell.folder / "report.html").read_text()
    command = [FXTR, "view", "--no-open", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as viewer:
        try:
            url = re.search(r"http://127\S+", viewer.stderr.readline())[0]
            with build_opener(ProxyHandler({})).open(f"{url}jobs/{job}") as page:
                assert b"my label" in page.read()
        finally:
            viewer.terminate()


def test_results_beside_a_script_are_pointed_to(shell):
    (shell.folder / "study").mkdir()
    fxtr.run(quiz, {"models": MODELS, "cases": cases(a="x")}, anchor="study")
    assert "fxtr -C" in shell("show", status=2).err
    assert len(shell("-C", "study", "show", "--json").json) == 2
    assert "absent" in shell("-C", "absent", "show", status=2).err
