"""Save a small model of each estimator in the current format: `python -m tests.io.write_fixtures`.

Run it once for each new format. The files of released formats must never be written again.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

import skensemble as ske
from skensemble._model.serialisation import FORMAT
from tests.common import (
    PUBLIC,
    STACKS,
    SUPERVISED,
    UNSUPERVISED,
    many_categories,
    output,
    raw_frame,
    several_targets,
    target_for,
)

FOLDER = Path(__file__).parent / "fixtures"


def table():
    X = raw_frame(ske.NewtonBoost, 120)[0].assign(
        shop=many_categories(ske.NewtonBoost, 120)[0]["shop"]
    )
    X["note"] = [f"order {k} came {'late' if k % 3 else 'early'}" for k in range(120)]
    return X.set_axis(X.columns.astype(object), axis=1)


def small_models():
    def tiny(cls, **params):
        return cls(n_estimators=3, random_state=0, **params)

    for cls in PUBLIC:
        if cls in STACKS:
            member = tiny(
                ske.NewtonBoostRegressor if "Regressor" in cls.__name__ else ske.NewtonBoost
            )
            yield (
                cls.__name__,
                cls([("only", member), ("gone", "drop")], cv=2, refit=cls in STACKS[::2]),
            )
        elif cls is ske.GridSearchOOB:
            yield cls.__name__, cls(tiny(ske.RandomForestOOB), {"max_depth": [1, 2]})
        elif cls is ske.ConsensusClustering:
            yield cls.__name__, tiny(cls, n_clusters=3)
        else:
            yield cls.__name__, tiny(cls)
    for cls in (ske.KFoldStacker, ske.KFoldStackerRegressor):
        dropped = dict.fromkeys(["booster", "forest", "extra_trees", "network"], "drop")
        yield f"{cls.__name__}-smoother", cls(cv=2).set_params(smoother__n_landmarks=5, **dropped)
    tree = tiny(ske.RandomForestOOBRegressor, max_depth=2)
    for cls in (ske.AdaBoostStumpsRegressor, ske.BaggingOOBRegressor):
        yield f"{cls.__name__}-hosting", tiny(cls, estimator=tree)
    yield (
        "NaturalBoostRegressor-hosting",
        tiny(ske.NaturalBoostRegressor, estimator=tree, n_folds=1),
    )


def later_models():
    """Yield fitted models that between them hold every record which `small_models` lack."""
    X, tiny = table(), {"n_estimators": 3, "random_state": 0}
    Y = several_targets(ske.NewtonBoostRegressor, 2, 120)[1]
    booster = ske.NewtonBoost(multi_strategy="multi_output_tree", **tiny)
    quantiles = ske.NewtonBoostRegressor(loss="quantile", quantile=[0.1, 0.9], **tiny)
    stack = ske.KFoldStacker([("joint", booster), ("apart", ske.AdaBoostStumps(**tiny))], cv=2)
    yield "several-quantiles", quantiles.fit(X, Y[:, 0])
    yield (
        "encoded",
        make_pipeline(ske.TableEncoder(), ske.AdaBoostStumps(**tiny)).fit(X, Y[:, 0] > 0),
    )
    started = ske.GradientBoostingTreeRegressor(init=ske.AdaBoostStumpsRegressor(**tiny), **tiny)
    yield "started", started.fit(X, Y[:, 0])
    yield "words", ske.RandomForestOOBRegressor(**tiny).fit(X, 1.0 * X["note"].str.contains("late"))
    name, network = ske.default_members(regression=True)[-1]
    alone = ske.KFoldBlenderRegressor([(name, network.set_params(n_folds=2))], random_state=0)
    yield "network", alone.fit(X, Y[:, 0])
    yield "several-targets", ske.RandomForestOOBRegressor(**tiny).fit(X, Y)
    yield "several-labels", stack.fit(X, Y > 0)


def responses(model, X):
    intervals = [model.predict_interval(X).ravel()] if hasattr(model, "predict_interval") else []
    return np.concatenate([np.ravel(output(model, X)), *intervals])


def fit(model, X):
    signal = np.exp(raw_frame(ske.NewtonBoostRegressor, 120)[1] / 3)
    if type(model) in UNSUPERVISED:
        return model.fit(X)
    if type(model) in SUPERVISED:
        return model.fit(X, target_for(type(model), signal, 3))
    return model.fit(X, signal.round(), qid=np.arange(120) % 9)


if __name__ == "__main__":
    folder, X = FOLDER / f"format{FORMAT}", table()
    folder.mkdir(parents=True)
    X.to_parquet(folder / "table.parquet")
    models = {name: fit(model, X) for name, model in small_models()} | dict(later_models())
    for name, model in models.items():
        ske.io.save(model, folder / f"{name}.skops")
    (folder / "all.pickle.gz").write_bytes(gzip.compress(pickle.dumps(models)))
    np.savez_compressed(
        folder / "answers.npz", **{name: responses(m, X) for name, m in models.items()}
    )
