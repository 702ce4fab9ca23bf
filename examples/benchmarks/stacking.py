"""Time our stacker beside scikit-learn's, with the same members and folds."""

import numpy as np
from common import print_row, timed
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from synthetic import dense

from skensemble import KFoldStacker

LIGHT = [("linear", LogisticRegression()), ("bayes", GaussianNB())]
HEAVY = [
    ("forest", RandomForestClassifier(30, random_state=0)),
    ("boosting", HistGradientBoostingClassifier(max_iter=30, random_state=0)),
]

if __name__ == "__main__":
    X, y = dense(5000)
    X = X.astype(float)
    print_row("members, n_jobs", "ours, s", "theirs, s", "largest gap")
    for name, members in (("light", LIGHT), ("all", LIGHT + HEAVY)):
        for n_jobs in (None, 1, 2):
            settings = {"cv": StratifiedKFold(5), "n_jobs": n_jobs}
            pair = [
                c(members, LogisticRegression(), **settings)
                for c in (KFoldStacker, StackingClassifier)
            ]
            seconds = np.min([[timed(model.fit, X, y) for model in pair] for _ in range(3)], axis=0)
            gap = abs(pair[0].predict_proba(X) - pair[1].predict_proba(X)).max()
            print_row(f"{name}, {n_jobs}", *seconds, gap)
