"""One model for several targets, classes or quantiles, beside a model each and the peers.

    python examples/benchmarks/several.py FOLDER [--only targets classes quantiles]

All are at default settings on two threads, over three shuffled folds. Times are of the three fits.
"""

import numpy as np
import pandas as pd
import xgboost
from common import parser_with_data, print_row, read_index, read_table, test_loss, timed
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.model_selection import KFold
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

import skensemble as ske

OURS, VECTOR = {"n_jobs": 2, "random_state": 0}, {"multi_strategy": "multi_output_tree"}
FOLDS, LEVELS = KFold(3, shuffle=True, random_state=0), np.array([0.1, 0.5, 0.9])


def mean_loss(model, X, Y):
    """Return the targets' mean log loss, or their mean RMSE over their standard deviation."""
    if not is_classifier(model):
        return np.mean(np.sqrt(np.square(model.predict(X) - Y).mean(axis=0)) / Y.std(axis=0))
    p = model.predict_proba(X)
    p = np.array(p)[:, :, -1].T if isinstance(p, list) else p
    return -np.log(np.where(Y, p, 1 - p).clip(1e-3)).mean()  # Or a forest's 0 would be infinite.


def race(name, models, X, y, loss):
    results = {label: [] for label in models}
    for model in models.values():
        if type(model).__module__.startswith("skensemble"):  # Compile.
            model.fit(X[:2500], y[:2500])
    for train, test in FOLDS.split(X):
        for label, model in models.items():
            seconds = timed(model.fit, X.iloc[train], y[train])
            results[label].append((loss(model, X.iloc[test], y[test]) / 3, seconds))
    print_row(f"\n{name}", "test loss", "seconds", first=31)
    for label, found in results.items():
        print_row(f"  {label}", *np.sum(found, axis=0), first=30)


def targets(folder):
    for name, task in read_index(folder / "multi")["task"].items():
        table = pd.read_csv(folder / "multi" / f"{name}.csv.gz")
        Y, kind = table.filter(regex="^target_"), task == "multilabel"
        booster = (ske.NewtonBoost if kind else ske.NewtonBoostRegressor)(**OURS)
        peer = ensemble.RandomForestClassifier if kind else ensemble.RandomForestRegressor
        models = {
            "NewtonBoost": booster,
            "a NewtonBoost each": (MultiOutputClassifier if kind else MultiOutputRegressor)(
                booster
            ),
            "XGBoost, vector leaves": (xgboost.XGBClassifier if kind else xgboost.XGBRegressor)(
                **VECTOR, **OURS
            ),
            "RandomForestOOB": (ske.RandomForestOOB if kind else ske.RandomForestOOBRegressor)(
                **OURS
            ),
            "scikit-learn's forest": peer(oob_score=True, **OURS),
        }
        race(name, models, table.drop(columns=Y.columns), Y.to_numpy(), mean_loss)


def classes(folder):
    for part, name in [("suite", "letter"), ("more", "chess_endgame")]:
        models = {
            "NewtonBoost": ske.NewtonBoost(**OURS),
            "with a tree per class": ske.NewtonBoost(multi_strategy="one_output_per_tree", **OURS),
        }
        race(name, models, *read_table(folder / part, name), test_loss)


def quantiles(folder):
    print_row(
        "\nquantiles", "pinball", "time", *(f"below {q}" for q in LEVELS), "crossing", first=19
    )
    for name in read_index(folder / "suite", False).query("task == 'regression'").index:
        X, y = read_table(folder / "suite", name)
        predicted, seconds = np.empty((2, len(y), 3)), np.zeros(2)
        for train, test in FOLDS.split(X):
            for way, column, level in [
                (0, slice(None), LEVELS),
                *((1, *k) for k in enumerate(LEVELS)),
            ]:
                model = ske.NewtonBoostRegressor(loss="quantile", quantile=level, **OURS)
                seconds[way] += timed(model.fit, X.iloc[train], y[train])
                predicted[way, test, column] = model.predict(X.iloc[test])
        errors = y[:, None] - predicted
        losses = (errors * (LEVELS - (errors < 0))).mean(axis=(1, 2))
        for way, label in enumerate([name, "  a fit each"]):
            ratios, shares = (
                (losses[way] / losses[1], seconds[way] / seconds[1]),
                (errors[way] <= 0).mean(axis=0),
            )
            print_row(label, *ratios, *shares, (np.diff(predicted[way]) < 0).any(axis=1).mean())


def main():
    parts = {"targets": targets, "classes": classes, "quantiles": quantiles}
    parser = parser_with_data(__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
