"""Peak resident memory of a fit, above that of the input, beside LightGBM's. Linux only.

    python examples/benchmarks/memory.py [--rows N] [--trees N | --defaults]

Each fit has a fresh process, which has made its table and fitted a small one before the count.
"""

import argparse

from common import Peak, in_fresh_process, print_row, test_loss, timed
from lightgbm import LGBMClassifier
from sklearn.base import clone
from speed import boosters, newton
from synthetic import dense

from skensemble import NewtonBoost


def measure(model, n_rows):
    X, y = dense(n_rows)
    clone(model).fit(X[:3000], y[:3000])
    peak = Peak()
    seconds = timed(model.fit, X, y)
    return peak.megabytes(), seconds, test_loss(model, *dense(200_000, seed=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--trees", type=int, default=10, help="more add nothing to the peak")
    parser.add_argument("--defaults", action="store_true", help="leave all settings as they are")
    arguments = parser.parse_args()
    peers = boosters(skip=("XGBoost", "scikit", "LightGBM quantised"))
    either = clone(peers["LightGBM"]).set_params(force_col_wise=False)
    models = {"skensemble": newton(), "LightGBM, own choice": either, **peers}
    for model in models.values():
        model.set_params(n_estimators=arguments.trees)
    if arguments.defaults:
        models = {"skensemble": NewtonBoost(random_state=0), "LightGBM": LGBMClassifier(verbose=-1)}
    print_row("", "MB", "seconds", "test loss", first=22)
    for name, model in models.items():
        print_row(name, *in_fresh_process(measure, model, arguments.rows), first=22)


if __name__ == "__main__":
    main()
