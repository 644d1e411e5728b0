"""Finding a job, and reading its calls back."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fxtr
from fxtr import Array
from fxtr.entity_defns.query.columns import column_of
from fxtr.entity_defns.schema import INT, Nullable
from fxtr.project.columns import last_rows, numbered
from fxtr.project.errors import JobNotFoundError, ProjectClientError
from tests.reading.quiz import MODELS, cases, quiz

NAMES = ["", '"', '","', "\\", "\n", "\0", "],[", "é", "😀", "\uffff", "9", "10"]


@fxtr.step
async def spell(number: int) -> list[str]:
    if number % 7 == 0:
        raise ValueError(f"no {number}")
    return list(str(number))


@fxtr.workflow
async def spelt(context, numbers):
    over = ["name", "i"]
    return context.run_step("spell", spell, {"number": numbers}, map_over=over, on_error="null")


def test_calls_come_back_by_key_whichever_job_saved_them(run):
    keys = [(name, i) for name in NAMES for i in (-(2**63), *range(-200, 200), 2**63 - 1)]
    random.Random(0).shuffle(keys)
    numbers = {key: at for at, key in enumerate(keys)}
    for chosen in (keys[::3], keys[1::5], keys[100:]):
        given = Array.from_items([(k, numbers[k]) for k in chosen], ("[name: str, i: int]", int))
        job = run(spelt, {"numbers": given})
    wanted = {key: list(str(n)) if (n := numbers[key]) % 7 else None for key in sorted(chosen)}
    assert list(job.array("spell").items()) == list(wanted.items())
    [group] = job.failures()
    assert group.keys == [key for key, value in wanted.items() if value is None]
    for key in chosen[::97]:
        call = job.call("spell", key)
        assert (call.key, call.result and call.result.item()) == (key, wanted[key])
        assert job.call_at(str(call.address)).key == key


@fxtr.step(retries=1)
def shaky(number: int, folder: str) -> int:
    marker = Path(folder, str(number))
    if number % 3 == 0 or (number % 3 == 1 and not marker.exists()):
        marker.touch()
        raise RuntimeError("not this time")
    return number


@fxtr.workflow
async def retried(context, numbers, folder):
    inputs = {"number": numbers, "folder": folder}
    return context.run_step("shaky", shaky, inputs, map_over=["i"], on_error="null")


def test_a_retry_supersedes_its_failure_and_a_null_keeps_its_row(run, tmp_path):
    numbers = Array.from_items([((n,), n) for n in range(-4, 12)], ("[i: int]", int))
    job = run(retried, {"numbers": numbers, "folder": str(tmp_path)})
    assert list(job.array("shaky").values()) == [n if n % 3 else None for n in range(-4, 12)]
    assert job.call("shaky", np.int64(5)).result.item() == 5


def test_a_call_is_named_by_any_key_that_an_array_takes(run):
    job = run(quiz, {"models": MODELS, "cases": cases(a="x", b="boom")})
    assert job.call("answer", {"id": "a", "model": "big"}).result.item() == "X"
    with pytest.raises(ProjectClientError, match="dimension 'id'"):
        job.call("answer", ("big", 1))
    with pytest.raises(ProjectClientError, match="no finished call"):
        job.call("verdict", ("big", "b"))


def test_a_job_is_found_by_a_label_that_only_it_has(run, tmp_path):
    def launch(label):
        return run(quiz, {"models": MODELS, "cases": cases(a="x")}, label=label)

    first, twins = launch("First try"), [launch("again"), launch("again")]
    like_a_start, _, last = launch(first.job_id[:4]), launch(first.short_id), launch("latest")
    for name, job in [("First try", first), (first.short_id, first), ("latest", last)]:
        assert fxtr.job(name, anchor=tmp_path).job_id == job.job_id
    for name, jobs in [("again", twins), (first.job_id[:4], [first, like_a_start])]:
        with pytest.raises(JobNotFoundError, match="several jobs") as refusal:
            fxtr.job(name, anchor=tmp_path)
        assert all(job.short_id in str(refusal.value) for job in jobs)
    with pytest.raises(JobNotFoundError, match="no job has that label"):
        fxtr.job("First", anchor=tmp_path)


def test_reading_a_job_does_not_import_pandas(run, tmp_path):
    run(quiz, {"models": MODELS, "cases": cases(a="x", b="boom")})
    script = """
import sys, fxtr
job = fxtr.job()
assert len(job.table()) and job.failures() and job.status and job.call("answer", ("big", "a"))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.none() | st.integers(-9, 9)] * 4)))
def test_rows_are_numbered_in_order_with_nulls_last(rows):
    columns = [column_of([row[at] for row in rows], Nullable(INT)) for at in range(4)]
    distinct = sorted(set(rows), key=lambda row: [10 if x is None else x for x in row])
    numbers = numbered(columns, len(rows))
    assert numbers.tolist() == list(map(distinct.index, rows))
    last = {row: at for at, row in enumerate(rows)}
    assert last_rows(numbers).tolist() == [last[row] for row in distinct]
