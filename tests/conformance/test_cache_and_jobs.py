"""The step cache, stopped and resumed jobs, project arrays, and the client."""

import uuid
from collections import Counter
from typing import Annotated

import pytest
from fxtr.entity_defns.array import Array
from fxtr.experiment.handles import ArrayHandle, ScalarHandle
from fxtr.experiment.steps import StepContext, step
from fxtr.experiment.workflows import WorkflowContext, workflow
from fxtr.project.client import JobID, JobNotFinishedError, JobNotFoundError, ProjectClientError
from fxtr.project.running import launch_cli

CALLS = Counter()
CITY_TYPE = ("[city: str]", int)


def cities(**heights):
    return Array.from_items([((city,), n) for city, n in heights.items()], CITY_TYPE)


def by_city(array):
    return {city: v for (city,), v in array.items()}


@step(name="cache.measure")
async def measure(context: StepContext, height: int) -> int:
    """Return a different number each time, so that a reused result can be told from a new one."""
    CALLS["measure"] += 1
    return 100 * height + CALLS["measure"]


@step(name="cache.add_up")
async def add_up(context: StepContext, parts: Annotated[Array[int], "[city: str]"]) -> int:
    CALLS["add_up"] += 1
    return sum(parts.values())


@step(name="cache.flaky")
async def flaky(context: StepContext, height: int) -> int:
    """Fail the first time it is given a negative height."""
    CALLS["flaky", height] += 1
    if height < 0 and CALLS["flaky", height] == 1:
        raise ConnectionError("try again")
    return abs(height)


@step()
async def own_address(context: StepContext, height: int) -> str:
    return context.cache_address


@workflow(name="cache.survey")
async def survey(
    context: WorkflowContext, heights: Annotated[ArrayHandle[int], "[city: str]"]
) -> Annotated[ArrayHandle[int], "[city: str]"]:
    return context.run_step("measure", measure, {"height": heights}, map_over=["city"])


@workflow(name="cache.flaky_total")
async def flaky_total(
    context: WorkflowContext, heights: Annotated[ArrayHandle[int], "[city: str]"]
) -> ScalarHandle[int]:
    parts = context.run_step("fetch", flaky, {"height": heights}, map_over=["city"])
    return context.run_step("total", add_up, {"parts": parts})


# Reuse across jobs


def test_same_root_reuses_and_new_root_recomputes(lab):
    inputs = {"heights": cities(bern=5, quito=28)}
    first = by_city(lab.run(survey, inputs))
    assert by_city(lab.run(survey, inputs)) == first
    assert CALLS["measure"] == 2
    assert by_city(lab.run(survey, inputs, root=f"{lab.root}-b")) != first
    assert CALLS["measure"] == 4


def test_widened_and_reordered_sweep_runs_only_new_keys(lab):
    first = by_city(lab.run(survey, {"heights": cities(bern=5, quito=28)}))
    second = by_city(lab.run(survey, {"heights": cities(quito=28, accra=1, bern=5)}))
    assert second == {**first, "accra": 103}
    assert CALLS["measure"] == 3


def test_overwriting_reruns_only_keys_whose_input_changed(lab):
    first = by_city(lab.run(survey, {"heights": cities(bern=5, quito=28)}))
    changed = {"heights": cities(bern=6, quito=28)}
    second = by_city(lab.run(survey, changed, overwrite_cache_conflicts=True))
    assert second == {"bern": 603, "quito": first["quito"]}


def test_override_prefix_shares_results_between_roots(lab):
    shared = f"{lab.root}-shared/heights"

    @workflow(name="cache.shared_survey")
    async def flow(
        context: WorkflowContext, heights: Annotated[ArrayHandle[int], "[city: str]"]
    ) -> Annotated[ArrayHandle[int], "[city: str]"]:
        return context.run_step(
            "measure",
            measure,
            {"height": heights},
            map_over=["city"],
            override_cache_address_prefix=shared,
        )

    inputs = {"heights": cities(bern=5)}
    assert by_city(lab.run(flow, inputs)) == {"bern": 501}
    assert by_city(lab.run(flow, inputs, root=f"{lab.root}-b")) == {"bern": 501}
    assert lab.addresses(shared) == [f'{shared}[city:"bern"]']
    assert lab.addresses() == []


def test_cache_addresses_spell_out_names_and_keys(lab):
    @workflow(name="cache.inner")
    async def inner(context: WorkflowContext, height: ScalarHandle[int]) -> ScalarHandle[str]:
        return context.run_step("leaf", own_address, {"height": height})

    def build(context, heights):
        inputs = {"height": heights}
        direct = context.run_step(
            "direct", own_address, inputs, map_over=["city"], replicas={"take": [2]}
        )
        nested = context.run_child_workflow("child", inner, inputs, map_over=["city"])
        return context.combine({"direct": direct, "nested": nested})

    expected = {
        "direct": f'{lab.root}/direct[city:"bern",take:2]',
        "nested": f'{lab.root}/child[city:"bern"]/leaf',
    }
    assert lab.evaluate(build, heights=cities(bern=5))[("bern", 2)] == expected
    default_name = f"{__name__}.own_address"
    assert lab.addresses(step=default_name) == sorted(expected.values())


def test_cache_entries_can_be_listed_and_cleared(lab):
    inputs = {"heights": cities(bern=5, quito=28)}
    first = by_city(lab.run(survey, inputs))
    bern, quito = (f'{lab.root}/measure[city:"{city}"]' for city in ("bern", "quito"))

    async def action(client):
        entries = await client.list_cache_entries(prefix=f"{lab.root}/measure")
        assert sorted((e.cache_address, e.step_name, e.state) for e in entries) == [
            (bern, "cache.measure", "completed"),
            (quito, "cache.measure", "completed"),
        ]
        return await client.clear_cache_entries(addresses=[bern])

    assert lab.with_client(action) == 1
    assert by_city(lab.run(survey, inputs)) == {"bern": 503, "quito": first["quito"]}
    assert lab.with_client(lambda client: client.clear_cache_entries(prefix=lab.root)) == 2
    assert lab.addresses() == []


# Stopped jobs


def test_failed_step_stops_the_job_and_resume_finishes_it(lab):
    stopped = lab.attempt(flaky_total, {"heights": cities(baku=-28, bern=5, quito=30)})
    assert (stopped.state, stopped.failed, stopped.result) == ("stopped", True, None)
    assert {address: error.type_name for address, error in stopped.step_errors.items()} == {
        f'{lab.root}/fetch[city:"baku"]': "ConnectionError"
    }
    assert CALLS == {("flaky", -28): 1, ("flaky", 5): 1, ("flaky", 30): 1}
    with pytest.raises(JobNotFinishedError):
        lab.result(stopped.job_id)

    finished = lab.resume(stopped.job_id)
    assert (finished.job_id, finished.state) == (stopped.job_id, "succeeded")
    assert lab.result(stopped.job_id).item() == 63
    assert CALLS == {("flaky", -28): 2, ("flaky", 5): 1, ("flaky", 30): 1, "add_up": 1}


def test_run_job_raises_on_failure_and_a_new_job_retries_only_that_call(lab):
    inputs = {"heights": cities(baku=-28, bern=5)}
    with pytest.raises(JobNotFinishedError):
        lab.run(flaky_total, inputs)
    assert lab.run(flaky_total, inputs).item() == 33
    assert CALLS == {("flaky", -28): 2, ("flaky", 5): 1, "add_up": 1}


def test_workflow_that_differs_between_replays_is_a_determinism_error(lab):
    @workflow(name="cache.unstable")
    async def flow(context: WorkflowContext) -> ScalarHandle[str]:
        return context.add_source_array("token", Array.scalar(uuid.uuid4().hex, str))

    status = lab.attempt(flow)
    assert status.state == "stopped"
    assert status.errors[lab.root].type_name == "DeterminismError"


# The client


def test_jobs_can_be_submitted_by_name_listed_and_reopened(lab):
    async def submit_two(client):
        statuses = []
        for flow in (survey, "cache.flaky_total"):
            handle = await client.submit(flow, {"heights": cities(bern=5)}, root=lab.root)
            statuses.append(await handle.wait())
            assert statuses[-1].job_id == handle.job_id
        return statuses

    older, newer = lab.with_client(submit_two)

    async def look_again(client):
        jobs = [job for job in await client.list_jobs() if job.root == lab.root]
        assert [(job.job_id, job.workflow_name, job.state) for job in jobs] == [
            (newer.job_id, "cache.flaky_total", "succeeded"),
            (older.job_id, "cache.survey", "succeeded"),
        ]
        handle = await client.job(older.job_id)
        status = await handle.status()
        assert not (status.failed or status.errors or status.step_errors or status.cache_conflicts)
        assert by_city(await handle.result()) == {"bern": 501}
        assert by_city(await client.load(status.result)) == {"bern": 501}

    lab.with_client(look_again)


def test_unknown_and_finished_jobs_are_refused(lab):
    with pytest.raises(JobNotFoundError):
        lab.with_client(lambda client: client.job(JobID(uuid.uuid4())))
    finished = lab.attempt(survey, {"heights": cities(bern=5)})
    with pytest.raises(ProjectClientError):
        lab.resume(finished.job_id)


def test_run_job_hands_the_result_to_on_result(lab):
    received = []

    async def on_result(storage, result):
        received.append(by_city(result))

    result = lab.run(survey, {"heights": cities(bern=5)}, on_result=on_result)
    assert received == [by_city(result)] == [{"bern": 501}]


def test_launch_cli_exits_with_status_1_only_when_the_job_stops(lab):
    @workflow(name="cache.insist")
    async def flow(context: WorkflowContext, ok: bool) -> bool:
        if not ok:
            raise ValueError("not ok")
        return ok

    launch_cli(flow, {"ok": Array.scalar(True, bool)}, anchor=lab.anchor, open_browser=False)
    with pytest.raises(SystemExit) as stopped:
        launch_cli(flow, {"ok": Array.scalar(False, bool)}, anchor=lab.anchor, open_browser=False)
    assert stopped.value.code == 1


def test_project_array_snapshots_are_frozen_job_inputs(lab):
    name = f"{lab.root}_heights"

    async def edit(client):
        await client.create_array(name, CITY_TYPE)
        await client.replace_array(name, cities(bern=5, quito=28))
        before = await client.snapshot_array(name)
        await client.upsert_rows(name, cities(bern=6, accra=1))
        upserted = await client.snapshot_array(name)
        await client.replace_array(name, cities(lhasa=36))
        return before, upserted, await client.snapshot_array(name)

    before, upserted, replaced = lab.with_client(edit)
    assert by_city(lab.load(upserted.array)) == {"accra": 1, "bern": 6, "quito": 28}
    assert by_city(lab.load(replaced.array)) == {"lhasa": 36}
    assert lab.run(flaky_total, {"heights": before.array}).item() == 33
