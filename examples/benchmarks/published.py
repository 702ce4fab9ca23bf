"""Reproduce the papers' figures, and print ours beside them.

python examples/benchmarks/published.py FOLDER [--only spheres spam rank breiman]
"""

import numpy as np
from common import parser_with_data, print_row, read_index, read_splits, read_table
from sklearn.datasets import load_svmlight_files, make_hastie_10_2
from sklearn.model_selection import ShuffleSplit

import skensemble as ske

SEEDS = range(5)
BREIMAN = {
    "sonar": 15.9,
    "ionosphere": 7.1,
    "diabetes": 24.2,
    "glass": 20.6,
    "vehicle": 25.8,
    "vowel": 3.4,
    "breast_cancer": 2.9,
}


def error(model, X, y, train, test):
    return 100 * (1 - model.fit(X[train], y[train]).score(X[test], y[test]))


def spheres(_):
    print_row("Nested spheres, % error, mean of 5 samples", "ours", "published", first=46)
    samples = [make_hastie_10_2(12_000, random_state=seed) for seed in SEEDS]
    for name, model, published in [
        ("one stump", ske.AdaBoostStumps(n_estimators=1), 45.8),
        ("400 discrete stumps", ske.AdaBoostStumps(n_estimators=400), "-"),
        ("400 real stumps", ske.AdaBoostStumps(n_estimators=400, algorithm="real"), 5.8),
    ]:
        errors = [error(model, X, y, slice(2000), slice(2000, None)) for X, y in samples]
        print_row(f"  {name}", np.mean(errors), published, first=46)


def spam(folder):
    print_row("Spam, % error on the book's rows, 5 seeds", "ours", "published", first=46)
    X, y = read_table(folder / "breiman", "spam")
    (split,) = read_splits(folder / "breiman", "spam", len(y))
    # As in the book: trees of five leaves, slowly, with each seeing half of the rows.
    boosting = {"max_leaf_nodes": 5, "max_depth": None, "learning_rate": 0.02, "subsample": 0.5}
    for name, model, published in [
        ("bagging", ske.BaggingOOB(n_estimators=500), 5.4),
        ("forest", ske.RandomForestOOB(500), 4.88),
        ("boosting", ske.GradientBoostingTree(n_estimators=2500, **boosting), 4.5),
        ("NewtonBoost at its defaults", ske.NewtonBoost(), "-"),
    ]:
        errors = [error(model.set_params(random_state=s), X.to_numpy(), y, *split) for s in SEEDS]
        print_row(f"  {name}", np.mean(errors), published, first=46)


def rank(folder):
    print_row("LightGBM's ranking example, NDCG@10, 5 seeds", "ours", "LightGBM", first=46)
    paths = [folder / "rank" / f"{part}.svm.gz" for part in ("train", "test")]
    X, y, qid, X_test, y_test, qid_test = load_svmlight_files(paths, query_id=True)
    models = [ske.NewtonBoostRanker(random_state=seed).fit(X, y, qid=qid) for seed in SEEDS]
    scores = [model.score(X_test, y_test, qid=qid_test) for model in models]
    print_row("  NewtonBoostRanker at its defaults", np.mean(scores), 0.736, first=46)


def breiman(folder):
    print_row("Breiman's forests, % error, 100 hold-outs", "ours", "published", first=46)
    for name, published in BREIMAN.items():
        X, y = read_table(folder / "breiman", name)
        splits = ShuffleSplit(100, test_size=0.1, random_state=0).split(X)
        errors = [
            error(ske.RandomForestOOB(random_state=seed), X.to_numpy(), y, *split)
            for seed, split in enumerate(splits)
        ]
        print_row(f"  {name}", np.mean(errors), published, first=46)


def main():
    studies = {study.__name__: study for study in (spheres, spam, rank, breiman)}
    parser = parser_with_data(__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=studies, default=list(studies))
    arguments = parser.parse_args()
    read_index(arguments.data / "breiman")
    for name in arguments.only:
        studies[name](arguments.data)


if __name__ == "__main__":
    main()
