"""Random workflows, launched, failed, resumed and edited at random, against a plain evaluation.

For a longer search: `FXTR_MODEL_SEEDS=1000 pytest tests/engine/test_model.py`.
"""

import os

import pytest

import fxtr
from fxtr.experiment.code import CodeIdentity, Survey
from tests.engine.helpers import resume
from tests.engine.programs import KEYS, Inventor, World, as_array, as_workflow, kind_of
from tests.engine.reference import Reference, part

INPUT_DIMS = [(), ("i",), ("s",), ("i", "s"), ("s", "i"), ("s", "j")]


class Researcher:
    def __init__(self, seed):
        self.inventor = Inventor(seed)
        self.random = self.inventor.random
        self.dims = [self.random.choice(INPUT_DIMS[1:]), self.random.choice(INPUT_DIMS)]
        self.program = self.inventor.program(self.dims)
        self.inputs = list(map(self.inventor.rows, self.dims))
        self.cache = {}
        self.job = self.limit = None

    def edit(self):
        which, choice = self.random.randrange(2), self.random.random()
        if choice < 0.2:
            self.inputs[which] = self.inventor.rows(self.dims[which])
        elif choice < 0.5 and self.inputs[which]:
            self.inputs[which][self.random.choice(list(self.inputs[which]))] ^= 1
        elif choice < 0.8 and self.inventor.functions:
            self.random.choice(self.inventor.functions).version ^= 1
        self.limit = {self.dims[0][0]: 2} if self.random.random() < 0.25 else None

    def limited_inputs(self):
        if self.limit is None:
            return self.inputs
        [(name, count)], pairs = self.limit.items(), list(zip(self.dims, self.inputs, strict=True))
        present = {part(d, key, [name]) for d, rows in pairs if name in d for key in rows}
        first = [(key,) for key in KEYS[kind_of(name)] if (key,) in present][:count]
        return [
            {k: v for k, v in rows.items() if name not in d or part(d, k, [name]) in first}
            for d, rows in pairs
        ]

    def expect(self, world=None):
        reference = Reference(self.cache, world)
        return reference, reference.run(self.program, self.limited_inputs())

    def attempt(self):
        """Launch or resume. Returns whether the cache is still known."""
        world = World(self.random.random(), self.random.choice([0, 0.1, 0.3]))
        slots = self.random.choice([1, 3, 32])
        resuming = self.job and self.job.state == "stopped" and self.random.random() < 0.7
        if not resuming:
            self.edit()
        workflow = as_workflow(self.program, world)
        if resuming:
            self.job = resume(self.job, max_concurrency=slots)
        else:
            arrays = dict(zip("ab", map(as_array, self.dims, self.inputs), strict=True))
            check_plan(fxtr.plan(workflow, arrays, limit=self.limit), self.expect()[0])
            try:
                self.job = fxtr.run(workflow, arrays, limit=self.limit, max_concurrency=slots)
            except fxtr.JobNotFinishedError as error:
                self.job = error.job
        reference, result = self.expect(world)
        check_job(self.job, world, reference, result)
        return not reference.errors


def name_of(path):
    return "/".join(op.node for op in path)


def check_plan(plan, reference):
    assert bool(plan.errors) == bool(reference.errors)
    for path, counts in reference.counts.items():
        if path[-1].kind == "step" and not plan.errors:
            node = plan.nodes[name_of(path)]
            found = {
                name: getattr(node, name) for name in ("cached", "new", "changed", "undecided")
            }
            assert found == {name: counts[name] for name in found}, node.name
            assert node.keys_known == (not counts["unaligned"]), node.name


def check_job(job, world, reference, result):
    status = job.status
    assert set(world.calls.values()) <= {1}
    assert (status.state == "succeeded") == (reference.finished and not reference.errors)
    assert bool(status.errors) == bool(reference.errors), status.errors
    if reference.errors:  # how far the job gets then depends on when it finds them
        assert reference.errors & {error.type_name for error in status.errors.values()}
        return
    assert world.calls == reference.calls
    assert set(status.step_errors) == reference.failed
    if reference.finished:
        assert dict(job.result.items()) == result
    for path, rows in reference.arrays.items():
        found = job.finished_rows(job.node(name_of(path)))
        assert ({} if found is None else dict(found.items())) == rows, name_of(path)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FXTR_MODEL_SEEDS", "16"))))
def test_jobs_do_what_a_plain_evaluation_does(seed, monkeypatch):
    # Every step has a version, and hashing the programs behind them would take most of the time.
    monkeypatch.setattr(Survey, "identify", lambda *_: CodeIdentity("", {}))
    researcher = Researcher(seed)
    for _ in range(5):
        if not researcher.attempt():
            break
