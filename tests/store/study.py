"""A small experiment with entities inside entities, attachments and awkward keys.

Its steps have versions, so that editing this file leaves the committed sample store current.
"""

from collections import Counter
from dataclasses import dataclass

import fxtr
from fxtr.core.entities import BoundID
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.dataclass_entity import DataclassEntity

CALLS = Counter()
TASKS = ["plain", "nul\0inside", "long" * 2500, "üñí"]


@dataclass(frozen=True)
class Note(DataclassEntity, fxtr_type="store_tests.Note"):
    text: str


@dataclass(frozen=True)
class Answer(DataclassEntity, fxtr_type="store_tests.Answer"):
    text: str
    working: BoundID[Note]


@fxtr.step(name="store_tests.answer", version="1")
async def answer(context, task: str) -> Answer:
    CALLS["answer"] += 1
    context.log(f"saw {task[:10]}")
    context.attach(Note(f"attached {task}"))
    if task == "bad":
        raise ValueError("a bad task")
    return Answer(task.upper(), await context.store(Note(f"working {task} {CALLS['draw']}")))


@fxtr.step(name="store_tests.score", version="1")
async def score(given: Answer) -> int:
    CALLS["score"] += 1
    return len(given.text)


@fxtr.workflow(name="store_tests.study")
async def study(context, tasks):
    context.log("started")
    answers = context.run_step("answer", answer, {"task": tasks}, map_over=["task"])
    return context.run_step("score", score, {"given": answers}, map_over=["task"])


def run(folder, tasks=TASKS, **options):
    array = Array.from_items([((task,), task) for task in tasks], ("[task: str]", str))
    return fxtr.run(study, {"tasks": array}, anchor=folder, **options)


def contents(job):
    """All that a reader can get from a job, with every entity loaded."""
    found = {"state": job.state, "spec": job.spec, "nodes": [node.info for node in job.nodes()]}
    for name in ("tasks", "answer", "score"):
        found[name] = list(job.array(name).items())
    for key, reference in found["answer"]:
        call = job.call("answer", key)
        attached = job.store.objects.get_many(call.notes.attachments)
        assert len(attached) == 1
        working = job.load(job.load(reference).working)
        found[key] = (working, attached, call.notes.logs, call.recipe, call.address, call.seconds)
    return found


def snapshot(store):
    """Every row of the store."""
    tables = ("objects", "recipes", "batches", "jobs", "nodes", "records", "arrays")
    return {t: sorted(store.database.execute(f"SELECT * FROM {t}"), key=repr) for t in tables}
