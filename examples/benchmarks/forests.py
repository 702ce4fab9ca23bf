"""Check the forest on real tables: against scikit-learn's, OOB against folds, and intervals.

    python examples/benchmarks/forests.py FOLDER

Error is the error rate or the root mean squared error, over 10 shuffled folds. Our forest gets
each table as it is read; scikit-learn's gets text columns as codes.
"""

import numpy as np
from common import as_codes, geometric_mean, parser_with_data, print_row, read_index, read_table
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import KFold, cross_val_predict

from skensemble import RandomForestOOB, RandomForestOOBRegressor

FOLDS = KFold(10, shuffle=True, random_state=0)


def compare(X, y, is_regression):
    ours = (RandomForestOOBRegressor if is_regression else RandomForestOOB)(random_state=0)
    peer = (RandomForestRegressor if is_regression else RandomForestClassifier)(
        n_jobs=-1, random_state=0
    )

    def error(predicted):
        return np.sqrt(np.mean((predicted - y) ** 2)) if is_regression else np.mean(predicted != y)

    predicted, covered = np.empty(len(y), float if is_regression else object), np.zeros(len(y))
    for train, test in FOLDS.split(X):
        predicted[test] = ours.fit(X.iloc[train], y[train]).predict(X.iloc[test])
        if is_regression:
            low, high = ours.predict_interval(X.iloc[test]).T
            covered[test] = (low <= y[test]) & (y[test] <= high)
    oob = ours.fit(X, y).oob_error_curve_[-1] ** (0.5 if is_regression else 1)
    theirs = error(cross_val_predict(peer, as_codes(X), y, cv=FOLDS))
    return error(predicted), theirs, oob, 100 * covered.mean() if is_regression else "-"


def main():
    folder = parser_with_data(__doc__.splitlines()[0]).parse_args().data / "suite"
    index, ratios = read_index(folder), []
    print_row("table", "ours", "scikit-learn", "ours, OOB", "% covered")
    for name, task in index["task"].items():
        row = compare(*read_table(folder, name), task == "regression")
        ratios.append([row[0] / row[1], row[2] / row[0]])
        print_row(name, *row)
    against_peer, against_folds = map(geometric_mean, zip(*ratios))
    print(
        f"\nGeometric means: over the peer {against_peer:.3f}, OOB over folds {against_folds:.3f}"
    )


if __name__ == "__main__":
    main()
