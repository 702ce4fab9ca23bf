"""Check NaturalBoostRegressor: likelihood against the paper, coverage, and speed against ngboost.

python examples/benchmarks/natural.py FOLDER [--only likelihood coverage speed]
"""

import numpy as np
from common import parser_with_data, print_row, read_index, read_splits, read_table, timed
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from skensemble import NaturalBoostRegressor
from skensemble.distributions import neg_log_likelihood

PAPER = {
    "concrete": 3.04,
    "energy": 0.60,
    "kin8nm": -0.49,
    "power": 2.79,
    "wine": 0.91,
    "yacht": 0.20,
}


def fitted(X, y, train):
    return NaturalBoostRegressor(random_state=0).fit(X.iloc[train], y[train])


def likelihood(folder):
    read_index(folder / "uci")
    print_row("test NLL, 20 splits", "ours", "std. error", "paper", first=20)
    for name, published in PAPER.items():
        X, y = read_table(folder / "uci", name)
        losses = [
            -neg_log_likelihood(fitted(X, y, train), X.iloc[test], y[test])
            for train, test in read_splits(folder / "uci", name, len(y))
        ]
        print_row(name, np.mean(losses), np.std(losses) / np.sqrt(len(losses)), published, first=20)


def covered(X, y, splits):
    hits = []
    for train, test in splits:
        low, high = fitted(X, y, train).predict_interval(X.iloc[test]).T
        hits.append(((low <= y[test]) & (y[test] <= high)).mean())
    return 100 * np.mean(hits)


def coverage(folder):
    index, rng = read_index(folder / "suite"), np.random.default_rng(0)
    print_row("% in 90% intervals", "3 folds", "15 × 200 rows", first=20)
    for name in index.index[index["task"] == "regression"]:
        X, y = read_table(folder / "suite", name)
        samples = [np.split(rng.permutation(len(y))[:2200], [200]) for _ in range(15)]
        folds = KFold(3, shuffle=True, random_state=0).split(X)
        print_row(name, covered(X, y, folds), covered(X, y, samples), first=20)


def speed(folder):
    from ngboost import NGBRegressor

    X, y = read_table(folder / "uci", "kin8nm")
    X, (train, test) = X.to_numpy(), read_splits(folder / "uci", "kin8nm", len(y))[0]
    same = {"n_estimators": 500, "learning_rate": 0.01}
    ours = NaturalBoostRegressor(max_depth=3, min_samples_leaf=1, early_stopping=False, **same)
    ours.set_params(subsample=1.0, max_features=None, splitter="best").fit(
        X[:99], y[:99]
    )  # Compile.
    peer = NGBRegressor(Base=DecisionTreeRegressor(max_depth=3), verbose=False, **same)
    seconds = [timed(model.fit, X[train], y[train]) for model in (ours, peer)]
    print_row("kin8nm, 500 rounds", "seconds", "test NLL", first=20)
    print_row("skensemble", seconds[0], -neg_log_likelihood(ours, X[test], y[test]), first=20)
    print_row("ngboost", seconds[1], -peer.pred_dist(X[test]).logpdf(y[test]).mean(), first=20)
    print(f"{seconds[1] / seconds[0]:.0f}× ngboost")


def main():
    studies = {study.__name__: study for study in (likelihood, coverage, speed)}
    parser = parser_with_data(__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=studies, default=list(studies))
    arguments = parser.parse_args()
    for name in arguments.only:
        studies[name](arguments.data)


if __name__ == "__main__":
    main()
