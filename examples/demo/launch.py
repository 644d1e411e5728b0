"""Classifiers × data sets × folds. Add a row to models.csv, and only that model's calls run."""

import json
from pathlib import Path
from typing import Annotated, TypedDict

import sklearn.datasets
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators

import fxtr
from fxtr import Array, ArrayHandle, WorkflowContext, count, dim, value

HERE = Path(__file__).parent
FOLDS = 5
CLASSIFIERS = dict(all_estimators("classifier"))


class Model(TypedDict):
    estimator: str
    settings: str
    randomized: bool


class Predictions(TypedDict):
    predicted: list[int]
    actual: list[int]


class Summary(TypedDict):
    accuracy: float | None
    worst: float | None
    fits: int


@fxtr.step(max_concurrency=2)  # more threads would only take turns
def predict(model: Model, dataset: str, fold: int) -> Predictions:
    """Fit a model on all folds but one, and predict that one."""
    features, labels = getattr(sklearn.datasets, f"load_{dataset}")(return_X_y=True)
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(features, labels)
    train, test = list(folds)[fold]
    classifier = CLASSIFIERS[model["estimator"]](**json.loads(model["settings"]))
    fitted = make_pipeline(StandardScaler(), classifier).fit(features[train], labels[train])
    return {"predicted": fitted.predict(features[test]).tolist(), "actual": labels[test].tolist()}


@fxtr.step
def accuracy(predictions: Predictions) -> float:
    """The share of a fold that was predicted correctly."""
    pairs = zip(predictions["predicted"], predictions["actual"], strict=True)
    return sum(predicted == actual for predicted, actual in pairs) / len(predictions["actual"])


@fxtr.workflow
async def compare(
    context: WorkflowContext,
    models: Annotated[ArrayHandle[Model], "[model: str]"],
    datasets: Annotated[ArrayHandle[str], "[dataset: str]"],
    folds: Annotated[ArrayHandle[int], "[fold: int]"],
) -> Annotated[ArrayHandle[Summary], "[model: str]"]:
    """Cross-validate every model on every data set."""
    randomized = value().field("randomized")
    fits = {
        kind: context.run_step(
            f"fit_{kind}",
            predict,
            {"model": models.filter(wanted), "dataset": datasets, "fold": folds},
            map_over=["model", "dataset", "fold"],
            replicas={"sample": range(samples)},
        )
        for kind, wanted, samples in [("fixed", ~randomized, 1), ("randomized", randomized, 3)]
    }
    predictions = context.stack(fits, dim="kind")
    scores = context.run_step(
        "score", accuracy, {"predictions": predictions}, map_over=predictions.type.names
    )
    summary = scores.filter(dim("dataset") != "iris").aggregate(
        {"accuracy": value().mean(), "worst": value().min(), "fits": count()},
        group_by={"model": dim("model")},
    )
    return summary.collect()


if __name__ == "__main__":
    names = ["iris", "wine", "breast_cancer", "digits"]
    inputs = {
        "models": fxtr.read(HERE / "models.csv", ("[model: str]", Model)),
        "datasets": Array.from_items([((name,), name) for name in names], ("[dataset: str]", str)),
        "folds": Array.from_items([((fold,), fold) for fold in range(FOLDS)], ("[fold: int]", int)),
    }
    job = fxtr.run(compare, inputs, root="demo")
    print(job.result)

    # Fits of one fold share their data, so the fold is what counts as an independent sample.
    by_fold = fxtr.stats.mean(job.array("score"), by=["dataset", "model"], cluster="fold")
    by_fold.plot().save(HERE / "accuracy.svg")
    print(f"Saved a chart in {HERE / 'accuracy.svg'}")
