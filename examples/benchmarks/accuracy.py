"""Test loss at default settings on real tables, over default CatBoost's, with fit time beside it.

    python examples/benchmarks/accuracy.py FOLDER [--set more] [--models NAME ...] [--chart FILE]

Loss is log loss or root mean squared error: over three shuffled folds, or in the set "more" on a
quarter of up to 40,000 rows. Models that are not run take their loss and time from the set's
peers.csv, and those times are only a guide. chimeraboost and AutoGluon need their own packages.
"""

import tempfile
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import (
    geometric_mean,
    parser_with_data,
    print_row,
    read_index,
    read_table,
    test_loss,
    timed,
)
from sklearn.model_selection import KFold, StratifiedKFold

import skensemble as ske


def catboost(X, is_regression):
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = list(X.select_dtypes(exclude="number"))
    cls = CatBoostRegressor if is_regression else CatBoostClassifier
    model = cls(cat_features=text, verbose=False, allow_writing_files=False, thread_count=2)
    return model, X.fillna(dict.fromkeys(text, "missing"))


def lightgbm(X, is_regression):
    from lightgbm import LGBMClassifier, LGBMRegressor

    model = (LGBMRegressor if is_regression else LGBMClassifier)(verbose=-1, n_jobs=2)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return model, X.set_axis(range(X.shape[1]), axis=1)  # It refuses some characters in names.


def chimeraboost(X, is_regression):
    from chimeraboost import ChimeraBoostClassifier, ChimeraBoostRegressor

    text = [X.columns.get_loc(name) for name in X.select_dtypes(exclude=["number", "bool"])]
    model = (ChimeraBoostRegressor if is_regression else ChimeraBoostClassifier)(random_state=0)
    model.fit = partial(model.fit, cat_features=text or None)
    return model, X


class AutoGluon:
    """Its medium preset, on one core, for up to four minutes."""

    def __init__(self, is_regression):
        self.is_regression, self.folder = is_regression, tempfile.TemporaryDirectory()

    def fit(self, X, y):
        from autogluon.tabular import TabularPredictor

        task, metric = ("regression", "rmse") if self.is_regression else (None, "log_loss")
        self.model = TabularPredictor("target", task, metric, path=self.folder.name, verbosity=0)
        self.model.fit(X.assign(target=y), presets="medium", time_limit=240, num_cpus=1)
        self.predict, self.classes_ = self.model.predict, np.unique(y)
        if not self.is_regression:
            self.predict_proba = lambda X: self.model.predict_proba(X).sort_index(axis=1)


def ours(classifier, regressor):
    return lambda X, is_regression: (
        (regressor if is_regression else classifier)(random_state=0, n_jobs=2),
        X,
    )


MODELS = {
    "NewtonBoost": ours(ske.NewtonBoost, ske.NewtonBoostRegressor),
    "KFoldStacker": ours(ske.KFoldStacker, ske.KFoldStackerRegressor),
    "catboost": catboost,
    "lightgbm": lightgbm,
    "chimeraboost": chimeraboost,
    "autogluon": lambda X, is_regression: (AutoGluon(is_regression), X),
}
#: These played no part in the design of derived columns, of the network or of the stack's pool.
HELD_OUT = ["bank", "bikeshare", "cells", "credit_data", "hpc_jobs", "online_shoppers"]
HELD_OUT += ["wine_quality", "dry_bean", "electricity", "lecture_ratings", "protein"]
#: CatBoost cannot read the first one's dates, and did not finish the second.
NOT_IN_MEANS = ["traffic", "chess_endgame"]


def splits_of(name, y, is_regression):
    if name == "suite":
        folds = (KFold if is_regression else StratifiedKFold)(3, shuffle=True, random_state=0)
        return [*folds.split(y, y)]
    rows = np.random.default_rng(0).permutation(len(y))[:40_000]
    return [(rows[len(rows) // 4 :], rows[: len(rows) // 4])]


def measure(make, X, y, is_regression, splits):
    """Return the mean test loss, the time of all fits, and the loss of a stack's best member."""
    losses, seconds = [], 0
    for train, test in splits:
        model, table = make(X, is_regression)
        seconds += timed(model.fit, table.iloc[train], y[train])
        members = getattr(model, "named_estimators_", {}).values()
        losses.append([test_loss(own, table.iloc[test], y[test]) for own in (model, *members)])
    loss, *of_members = np.mean(losses, axis=0)
    return loss, seconds, min(of_members, default=np.nan)


def draw(summary, path):
    _, axes = plt.subplots(layout="constrained")
    for name, (loss, seconds) in summary.iterrows():
        colour, side, shift = (
            ("tab:blue", "right", -7) if hasattr(ske, name) else ("0.5", "left", 7)
        )
        axes.plot(seconds, loss, "o", color=colour)
        axes.annotate(name, (seconds, loss), (shift, -3), textcoords="offset points", ha=side)
    axes.set(xscale="log", xlabel="fit time over CatBoost's", ylabel="test loss over CatBoost's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.2, 0.08)
    plt.savefig(path, dpi=110)


def main():
    parser = parser_with_data(__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS)[:4])
    parser.add_argument("--set", choices=["suite", "more"], default="suite")
    parser.add_argument("--tables", nargs="+", help="run only these")
    parser.add_argument("--chart", default="accuracy.png", help="where to draw the chart")
    arguments = parser.parse_args()
    folder = arguments.data / arguments.set
    tasks = read_index(folder)["task"][arguments.tables or slice(None)]
    results = (
        pd.read_csv(folder / "peers.csv", index_col=["name", "peer"])
        .loc[tasks.index]
        .T.to_dict("list")
    )

    X, y = read_table(arguments.data / "suite", "hpc_jobs")
    for labels in (y, y == y[0]):  # Compile.
        ske.KFoldStacker(cv=2).fit(X[::10], labels[::10])
    ske.KFoldStackerRegressor(cv=2).fit(X[::10], (y[::10] == y[0]).astype(float))
    print_row(
        "table", *(f"{m[:9]} {what}" for m in arguments.models for what in ("loss", "s")), width=15
    )
    over_best = {}
    for name, task in tasks.items():
        X, y = read_table(folder, name)
        splits = splits_of(arguments.set, y, task == "regression")
        for model in arguments.models:
            *results[name, model], best = measure(MODELS[model], X, y, task == "regression", splits)
            if model == "KFoldStacker":
                over_best[name] = results[name, model][0] / best
        print_row(
            name, *(value for model in arguments.models for value in results[name, model]), width=15
        )

    table = pd.DataFrame(results, index=["loss", "time"]).T
    ratios = table.div(table.xs("catboost", level=1), level=0)
    losses = ratios["loss"].unstack().assign(**{"stack over its best member": pd.Series(over_best)})
    print("\nLoss over CatBoost's", losses.round(3).to_string(), sep="\n")
    ratios = ratios.drop(NOT_IN_MEANS, level=0, errors="ignore")
    ratios = ratios.groupby(level=1).filter(lambda own: len(own) == len(ratios.index.unique(0)))
    summary = ratios.groupby(level=1).agg(geometric_mean).sort_values("loss")
    is_held_out = ratios.index.isin(HELD_OUT, level=0)
    parts = {"tuned on": ratios["loss"][~is_held_out], "held out": ratios["loss"][is_held_out]}
    parts = {name: own.groupby(level=1).agg(geometric_mean) for name, own in parts.items()}
    print("\nGeometric means over CatBoost's", summary.assign(**parts).round(4), sep="\n")
    if "lightgbm" in arguments.models:
        times = summary["time"][arguments.models] / summary["time"]["lightgbm"]
        print("\nTime over LightGBM's, in this run", times.round(2).to_string(), sep="\n")
    draw(summary, arguments.chart)


if __name__ == "__main__":
    main()
