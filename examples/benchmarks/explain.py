"""Time Shapley values beside XGBoost's pred_contribs, on two threads."""

import xgboost
from common import print_row, timed
from synthetic import dense

from skensemble import NewtonBoost
from skensemble.inspection import shap_values

if __name__ == "__main__":
    X, y = dense(10_000)
    same = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 6, "n_jobs": 2}
    ours = NewtonBoost(preset="plain", **same).fit(X, y)
    peer, table = xgboost.XGBClassifier(**same).fit(X, y).get_booster(), xgboost.DMatrix(X)
    found = shap_values(ours, X)
    print_row("", "seconds", "largest gap to the raw score", width=28)
    gap = abs(found.base_values + found.values.sum(axis=1) - ours.decision_function(X)).max()
    print_row("skensemble", timed(shap_values, ours, X), gap, width=28)
    parts = peer.predict(xgboost.DMatrix(X[:500]), pred_contribs=True)
    gap = abs(parts.sum(axis=1) - peer.predict(table, output_margin=True)[:500]).max()
    print_row("XGBoost", timed(peer.predict, table, pred_contribs=True), float(gap), width=28)
