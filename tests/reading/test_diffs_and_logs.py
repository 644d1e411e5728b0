import fxtr
from fxtr.project.diffs import compare, compare_rows
from fxtr.project.job_logs import read_logs
from tests.reading.quiz import MODELS, cases, quiz, strings


def test_equal_jobs_do_not_differ(run):
    inputs = {"models": MODELS, "cases": cases(a="x")}
    diff = compare(run(quiz, inputs), run(quiz, inputs))
    assert not diff.differs
    assert {name: node.unchanged for name, node in diff.nodes.items()} == {
        "cases": 1,
        "models": 2,
        "answer": 2,
        "verdict": 2,
        "result": 2,
    }


def test_changed_inputs_options_and_rows(run):
    old = run(quiz, {"models": MODELS, "cases": cases(a="x", b="y", c="z")})
    new = run(quiz, {"models": MODELS, "cases": cases(b="Y", c="z", d="w")}, max_concurrency=2)
    diff = compare(old, new)
    assert (diff.inputs, diff.options, diff.code) == (["cases"], {"max_concurrency": (None, 2)}, {})
    result = diff.nodes["result"]
    assert result.changed.to_pylist() == [{"model": "small", "id": "b", "old": 0.0, "new": 1.0}]
    assert result.added["id"].to_pylist() == ["d", "d"]
    assert result.removed["id"].to_pylist() == ["a", "a"]
    assert result.unchanged == 3
    assert diff.nodes["verdict"].changed["new"].to_pylist() == [
        {"reason": "Y against Y", "score": 1.0}
    ]


def test_changed_code_comes_with_its_source(run):
    def flow_with(suffix):
        @fxtr.step
        def mark(text: str) -> str:
            return text + suffix

        @fxtr.workflow
        async def flow(context, texts):
            return context.run_step("mark", mark, {"text": texts}, map_over=["id"])

        return flow

    inputs = {"texts": strings("id", "a")}
    diff = compare(run(flow_with("!"), inputs), run(flow_with("?"), inputs))
    assert list(diff.code) == ["mark"]
    [change] = diff.code["mark"]
    assert "!" in change.old and "?" in change.new
    assert {line[0] for line in change.lines()} >= {"-", "+"}


def test_rows_of_other_types():
    assert compare_rows(strings("x", "a"), strings("y", "a")).added.num_rows == 1
    numbers = fxtr.Array.infer_from_items([(("a",), [1])], ["x"])
    changed = compare_rows(strings("x", "a"), numbers).changed
    assert changed.to_pylist() == [{"x": "a", "old": "a", "new": [1]}]
    assert compare_rows(None, fxtr.Array.scalar(1, int)).added.to_pylist() == [{"value": 1}]


def test_logs_of_workflows_calls_and_failures(run):
    inputs = {"models": strings("model", "big"), "cases": cases(a="x", b="boom")}
    first = run(quiz, inputs)
    lines = read_logs(first)
    assert lines[0].text == "starting"
    assert {(line.key, line.text) for line in lines[1:] if not line.failure} == {
        (("big", "a"), "asked x"),
        (("big", "b"), "asked boom"),
    }
    assert [line.failure.message for line in lines if line.failure] == ["no answer"]
    second = run(quiz, inputs)
    again = {line.text: line.job for line in read_logs(second, "answer")}
    assert (again["asked x"], again["asked boom"]) == (first.job_id, second.job_id)
