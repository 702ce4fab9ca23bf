"""Time us beside the peers: one run, two threads, equal settings, test loss beside each time.

    python examples/benchmarks/speed.py [--data FOLDER] [--only TEXT ...] [--chart FILE]

Each time is the best of several turns, which all take alike, so that a slow spell hits all.
Compiling is left out. The rows on real tables need --data, and the rows against
scikit-learn-intelex need that package.
"""

import argparse
import importlib.util
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import DATA_HELP, print_row, read_table, test_loss, timed
from hessboost.sklearn import HessboostClassifier
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from synthetic import categorical, dense, mostly_zero
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import skensemble as ske

THREADS, TEST_ROWS = 2, 200_000
BY_GRADIENT = {"subsample": 0.1, "sampling_method": "gradient_based"}
ENOUGH_SECONDS = 20  # A race has no more turns once it has taken this long.


@dataclass
class Race:
    name: str
    data: Callable
    ours: object
    peers: dict
    work: str = "fit"


def newton(**params):
    shape = params if "max_depth" in params else {"max_leaf_nodes": 63, **params}
    return ske.NewtonBoost(
        preset="plain", n_estimators=100, learning_rate=0.1, random_state=0, n_jobs=THREADS, **shape
    )


def boosters(depth=None, skip=(), n_classes=2, **xgboost):
    """Return the peers with 100 trees of 63 leaves, or of a depth, and XGBoost's penalties."""

    def same(hessian=2):
        # With several classes each library has its own multiple of p(1 − p) as the Hessian. The
        # same steps need the rate and the penalty in proportion.
        factor = hessian / 2 if n_classes > 2 else 1
        return {"learning_rate": 0.1 * factor, "reg_lambda": factor}

    leaves, size = 2**depth if depth else 63, {"n_estimators": 100, "n_jobs": THREADS}
    light = {"num_leaves": leaves, "max_depth": depth or -1, "verbose": -1, **size}
    light |= same(n_classes / (n_classes - 1))
    light |= {"min_child_weight": light["reg_lambda"], "min_child_samples": 1}
    shape = (
        {"max_depth": depth}
        if depth
        else {"max_depth": 0, "max_leaves": 63, "grow_policy": "lossguide"}
    )
    histogram = {"max_leaf_nodes": leaves, "max_depth": depth, **same(1)}
    histogram["l2_regularization"] = histogram.pop("reg_lambda")
    peers = {
        "LightGBM": LGBMClassifier(force_col_wise=True, **light),
        "LightGBM row-wise": LGBMClassifier(force_row_wise=True, **light),
        "LightGBM quantised": LGBMClassifier(force_row_wise=True, use_quantized_grad=True, **light),
        "XGBoost": XGBClassifier(
            enable_categorical=not xgboost, **shape, **size, **same(), **xgboost
        ),
        "hessboost": HessboostClassifier(**shape, **size, **same()),
        "scikit-learn": ensemble.HistGradientBoostingClassifier(
            early_stopping=False, min_samples_leaf=5, **histogram
        ),
    }
    return {name: peer for name, peer in peers.items() if not name.startswith(skip)}


def samplers():
    """Return the peers that can grow each tree on a tenth of the rows, chosen by gradient."""
    peers, goss = boosters(), {"data_sample_strategy": "goss", "top_rate": 0.05, "other_rate": 0.05}
    return {
        "LightGBM GOSS": peers["LightGBM row-wise"].set_params(**goss),
        "hessboost sampling": peers["hessboost"].set_params(**BY_GRADIENT),
    }


def forests(task):
    settings = {"oob_score": True, "n_jobs": THREADS, "random_state": 0}
    peers = {"scikit-learn": getattr(ensemble, f"RandomForest{task}")(**settings)}
    if importlib.util.find_spec("sklearnex"):
        intel = importlib.import_module("sklearnex.ensemble")
        peers["intelex"] = getattr(intel, f"RandomForest{task}")(**settings)
    return peers


def synthetic(make, n_rows, **params):
    return lambda: (*make(n_rows, **params), *make(TEST_ROWS, seed=1, **params))


def as_frames(data):
    return lambda: [
        pd.DataFrame(part).add_prefix("x") if part.ndim == 2 else part for part in data()
    ]


def real(folder, name):
    X, y = read_table(folder / "suite", name)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    X, X_test, y, y_test = train_test_split(X, pd.factorize(y)[0], random_state=0)
    return X, y, X_test, y_test


def races(folder):
    sizes = {f"{n:,}": synthetic(dense, n) for n in (1_000_000, 100_000, 10_000, 1000)}
    large, medium, small, _ = sizes.values()
    for size, data in sizes.items():
        yield Race(f"fit {size} × 28", data, newton(), boosters())
        yield Race(f"fit {size} × 28, depth 6", data, newton(max_depth=6), boosters(6))
    for size, data in [("1,000,000", large), ("10,000,000", synthetic(dense, 10_000_000))]:
        yield Race(f"fit {size} × 28, sampled", data, newton(**BY_GRADIENT), samplers())
    yield Race("fit 300 categorical columns", synthetic(categorical, 20_000), newton(), boosters())
    yield Race("fit wide", synthetic(dense, 20_000, n_columns=1000), newton(), boosters())
    peers = boosters(skip=("scikit", "hess"))  # One refuses it, and the other trails LightGBM.
    yield Race("fit sparse", synthetic(mostly_zero, 200_000), newton(), peers)
    for name, n_classes in [("adult", 2), ("letter", 26)] if folder else ():
        peers = boosters(n_classes=n_classes)
        yield Race(f"fit {name}", partial(real, folder, name), newton(), peers)
    yield Race("predict 200,000 rows", medium, newton(), boosters(), "predict")
    yield Race("predict 200,000 rows, depth 6", medium, newton(max_depth=6), boosters(6), "predict")
    yield Race("predict one row, array", small, newton(), boosters(), "one row")
    yield Race("predict one row, frame", as_frames(small), newton(), boosters(), "one row")
    for method in ("exact", "approx"):
        ours = newton(max_depth=6, tree_method=method, sketch_eps=0.01)
        peer = boosters(
            6, ("Light", "hess", "scikit"), tree_method=method, max_bin=115
        )  # As many cuts.
        yield Race(f"fit {method}", medium, ours, peer)

    numbers = synthetic(dense, 100_000, classes=False)
    forest = ske.RandomForestOOB(n_jobs=THREADS, random_state=0)
    for name, ours, data, task in [
        ("forest fit, classes", forest, medium, "Classifier"),
        (
            "forest fit, regression",
            ske.RandomForestOOBRegressor(n_jobs=THREADS, random_state=0),
            numbers,
            "Regressor",
        ),
    ]:
        for peer, model in forests(task).items():
            yield Race(f"{name}, {peer}", data, ours, {peer: model})
    plain = {"scikit-learn": forests("Classifier")["scikit-learn"]}
    yield Race("forest predict", medium, forest, plain, "predict")
    peer = {"scikit-learn": ensemble.AdaBoostClassifier()}
    yield Race("AdaBoost fit", medium, ske.AdaBoostStumps(n_jobs=THREADS), peer)
    peer = {"scikit-learn": ensemble.GradientBoostingClassifier()}
    for name, max_bins in [("binned", 255), ("exact", None)]:
        ours = ske.GradientBoostingTree(max_bins=max_bins, n_jobs=THREADS)
        yield Race(f"GradientBoostingTree fit, {name}", medium, ours, peer)


def run(race, fitted):
    """Return each contestant's best time and test loss. `fitted` keeps models for later races."""
    X, y, X_test, y_test = race.data()
    clone(race.ours).fit(X[:3000], y[:3000]).predict(X[:3000])  # Compile.
    models = {"skensemble": race.ours, **race.peers}
    times = {name: [] for name in models}
    for name, model in models.items():
        key = race.data, repr(model.get_params()), type(model)
        if race.work == "fit" or key not in fitted:
            fitted[key] = clone(model)
            if race.work != "fit":
                fitted[key].fit(X, y)
        models[name] = fitted[key]
    rows, began = X_test[:1] if race.work == "one row" else X_test, time.perf_counter()
    for _ in range(300 if race.work == "one row" else 7):
        for name, model in models.items():
            call = partial(model.fit, X, y) if race.work == "fit" else predictor(model, rows)
            times[name].append(timed(call))
        if time.perf_counter() - began > ENOUGH_SECONDS:
            break
    return {n: (min(times[n]), test_loss(m, X_test, y_test)) for n, m in models.items()}


def predictor(model, rows):
    if isinstance(model, HessboostClassifier):  # Its own interface is the quicker.
        return partial(model.get_booster().predict, rows)
    return partial(model.predict_proba, rows)


def draw(results, path):
    _, axes = plt.subplots(figsize=(8, 0.3 * len(results) + 1.2), layout="constrained")
    names, ratios = ([row[k] for row in results] for k in (0, 3))
    bars = axes.barh(names, np.array(ratios) - 1, left=1, color="tab:blue")
    axes.bar_label(bars, [f"{ratio:.1f}×" for ratio in ratios], padding=3)
    axes.set(xscale="log", xlabel="the fastest peer's time over ours", xlim=(0.5, 2 * max(ratios)))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.invert_yaxis()
    plt.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help=DATA_HELP)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="run the rows whose names hold these"
    )
    parser.add_argument("--chart", default="speed.png", help="where to draw the chart")
    arguments = parser.parse_args()
    results, fitted = [], {}
    for race in races(arguments.data):
        if any(text in race.name for text in arguments.only):
            with threadpool_limits(THREADS):
                found = run(race, fitted)
            print_row(f"\n{race.name}", "seconds", "test loss", first=41)
            for name, (seconds, loss) in found.items():
                print_row(f"  {name}", seconds, f"{loss:.5f}", first=40)
            ours = found.pop("skensemble")
            fastest = min(found, key=found.get)
            ratio, change = found[fastest][0] / ours[0], ours[1] / found[fastest][1] - 1
            results.append((race.name, ours[0], fastest, ratio, f"{change:+.2%}"))
    print_row("\nwork", "seconds", "fastest peer", "its time over ours", "loss", first=41, width=20)
    for row in results:
        print_row(*row, first=40, width=20)
    draw(results, arguments.chart)


if __name__ == "__main__":
    main()
