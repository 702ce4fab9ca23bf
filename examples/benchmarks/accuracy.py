"""Test loss at default settings on real tables, over default CatBoost's, with fit time beside it.

    python examples/benchmarks/accuracy.py FOLDER [--models NAME ...] [--chart FILE]

Loss is log loss or root mean squared error, over three shuffled folds. Models that are not run
take their loss and time from the folder's peers.csv, and those times are only a guide.
"""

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
}


def measure(make, X, y, is_regression):
    """Return the mean test loss, and the time of the three fits together."""
    folds = (KFold if is_regression else StratifiedKFold)(3, shuffle=True, random_state=0)
    losses, seconds = [], 0
    for train, test in folds.split(X, y):
        model, table = make(X, is_regression)
        seconds += timed(model.fit, table.iloc[train], y[train])
        losses.append(test_loss(model, table.iloc[test], y[test]))
    return np.mean(losses), seconds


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
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--tables", nargs="+", help="run only these")
    parser.add_argument("--chart", default="accuracy.png", help="where to draw the chart")
    arguments = parser.parse_args()
    folder = arguments.data / "suite"
    tasks = read_index(folder)["task"][arguments.tables or slice(None)]
    results = (
        pd.read_csv(folder / "peers.csv", index_col=["name", "peer"])
        .loc[tasks.index]
        .T.to_dict("list")
    )

    X, y = read_table(folder, "hpc_jobs")
    for labels in (y, y == y[0]):  # Compile.
        ske.KFoldStacker(cv=2).fit(X[::10], labels[::10])
    ske.KFoldStackerRegressor(cv=2).fit(X[::10], (y[::10] == y[0]).astype(float))
    print_row(
        "table", *(f"{m[:9]} {what}" for m in arguments.models for what in ("loss", "s")), width=15
    )
    for name, task in tasks.items():
        X, y = read_table(folder, name)
        for model in arguments.models:
            results[name, model] = measure(MODELS[model], X, y, task == "regression")
        print_row(
            name, *(value for model in arguments.models for value in results[name, model]), width=15
        )

    table = pd.DataFrame(results, index=["loss", "time"]).T
    ratios = table.div(table.xs("catboost", level=1), level=0)
    summary = ratios.groupby(level=1).agg(geometric_mean).sort_values("loss")
    print("\nLoss over CatBoost's", ratios["loss"].unstack().round(3).to_string(), sep="\n")
    print("\nGeometric means over CatBoost's", summary.round(4), sep="\n")
    if "lightgbm" in arguments.models:
        times = summary["time"][arguments.models] / summary["time"]["lightgbm"]
        print("\nTime over LightGBM's, in this run", times.round(2).to_string(), sep="\n")
    draw(summary, arguments.chart)


if __name__ == "__main__":
    main()
