"""scikit-learn's own tools, on raw frames."""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import TunedThresholdClassifierCV

import skensemble as ske
from tests.common import each, quick, raw_frame

CLASSIFIERS = [ske.NewtonBoost, ske.AdaBoostStumps, ske.RandomForestOOB, ske.KFoldStacker]


@each([*CLASSIFIERS, ske.NewtonBoostRegressor])
def test_partial_dependence_and_permutation_importance(cls):
    X, y = raw_frame(cls)
    model = quick(cls).fit(X, y)
    by_size = partial_dependence(model, X, ["size"], custom_values={"size": [-1.5, 0, 1.5]})
    assert (np.diff(by_size.average[0]) > 0).all()
    by_city = partial_dependence(
        model, X.dropna(subset="city"), ["city"], categorical_features=["city"]
    )
    assert set(by_city.grid_values[0][by_city.average[0].argsort()[2:]]) == {"Oslo", "Pune"}
    importances = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert set(X.columns[importances.argsort()[3:]]) == {"city", "size", "when"}


@each(CLASSIFIERS)
def test_calibration_and_threshold_tuning(cls):
    for wrapper in (CalibratedClassifierCV, TunedThresholdClassifierCV):
        assert wrapper(quick(cls), cv=2).fit(*raw_frame(cls)).score(*raw_frame(cls, seed=1)) > 0.8
