"""A job's graph shows a statistic as it was called."""

import fxtr
from fxtr import Array, stats, value


@fxtr.workflow
async def statistics(context, scores):
    stats.wilson(scores, by="model", cluster="id", confidence=0.9)
    stats.pass_at_k(scores, [1, 2], by="model")
    stats.difference(scores, "model", baseline="a", cluster="id")
    stats.agreement(scores.sel({"model": "a"}), scores.sel({"model": "b"}), by="sample")
    return stats.mean(scores.select(~value()), by=["model", "id"])


def test_each_statistic_is_spelt_by_its_public_name(tmp_path):
    keys = [(model, id, sample) for model in "ab" for id in range(3) for sample in range(2)]
    items = [(key, key[1] > key[2]) for key in keys]
    scores = Array.from_items(items, ("[model: str, id: int, sample: int]", bool))
    job = fxtr.run(statistics, {"scores": scores}, anchor=tmp_path)
    assert [node.info.description for node in job.nodes() if node.info.kind == "query"] == [
        "stats.wilson(scores, by=['model'], cluster=['id'], confidence=0.9)",
        "stats.pass_at_k(scores, k=[1, 2], sample='sample', by=['model'])",
        "stats.difference(scores, between='model', baseline='a', cluster=['id'])",
        "stats.agreement(scores.sel({'model': 'a'}), second=scores.sel({'model': 'b'}),"
        " by=['sample'])",
        "stats.mean(scores.select(~value()), by=['model', 'id'])",
    ]
