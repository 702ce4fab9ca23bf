"""Validation rows that a splitter chooses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit

import skensemble as ske
from tests.common import BOOSTERS, each, numbers, quick


@each(BOOSTERS)
def test_every_booster_scores_the_splitters_last_rows(cls):
    X, y = numbers(cls, 400)
    seen = []

    def scoring(model, rows, targets):
        seen.append(np.sort(rows[:, 0]))
        return 0.0

    quick(cls, validation_splitter=TimeSeriesSplit(3), scoring=scoring, n_estimators=2).fit(X, y)
    assert any(np.array_equal(own, np.sort(X[300:, 0])) for own in seen)


def test_a_split_is_the_same_as_passing_its_rows():
    X, y = numbers(ske.GradientBoostingTreeRegressor, 400)
    X, folds = X.round(1), np.where(np.arange(400) % 4, -1, 0)
    model = ske.GradientBoostingTreeRegressor(n_estimators=20, max_bins=None)
    expected = model.fit(X[folds < 0], y[folds < 0], X_val=X[::4], y_val=y[::4]).validation_score_
    for splitter in (PredefinedSplit(folds), [(folds < 0, folds == 0)]):
        found = model.set_params(validation_splitter=splitter).fit(X, y).validation_score_
        assert_allclose(found, expected, rtol=0.03)


def test_the_ranker_gives_its_queries_as_groups():
    X, y = numbers(ske.NewtonBoost, 400, n_classes=3)
    ranker = ske.NewtonBoostRanker(
        validation_splitter=GroupKFold(), n_estimators=20, random_state=0
    )
    assert ranker.fit(X, y, qid=np.arange(400) % 20).validation_score_[-1] > 0.9


def test_intervals_hold_the_future_of_a_series():
    coverage = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        y, X = lfilter([1], [1, -0.95], rng.normal(size=1500)), np.arange(1500.0)[:, None]
        model = ske.NaturalBoostRegressor(validation_splitter=TimeSeriesSplit(), random_state=0)
        low, high = model.fit(X[:1200], y[:1200]).predict_interval(X[1200:]).T
        coverage.append(np.mean((low <= y[1200:]) & (y[1200:] <= high)))
    assert np.mean(coverage) == pytest.approx(0.9, abs=0.08)


@each([ske.NewtonBoostRegressor, ske.NaturalBoostRegressor])
def test_the_defaults_learn_from_the_latest_rows_too(cls):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(1000), rng.normal(size=1000)])
    y = 3 * X[:, 1] + 5 * (X[:, 0] > 900) + 0.1 * rng.normal(size=1000)
    model = cls(validation_splitter=TimeSeriesSplit(), random_state=0).fit(X, y)
    assert model.predict([[1100, 0]])[0] > 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"validation_splitter": [(range(30), range(20, 40))]}, "rows that it trains on"),
        ({"validation_splitter": [(range(30), [])]}, "training and test rows"),
        ({"validation_splitter": [(range(30), [999])]}, "does not suit 300 rows"),
        ({"validation_splitter": TimeSeriesSplit(), "validation_fraction": 0.2}, "set one"),
    ],
)
@each([ske.NewtonBoost, ske.AdaBoostStumps, ske.NaturalBoost])
def test_bad_splits_are_refused(cls, settings, message):
    with pytest.raises(ValueError, match=message):
        cls(**settings).fit(*numbers(cls))


def test_a_model_with_a_splitter_loads_as_it_is(tmp_path):
    X, y = numbers(ske.GradientBoostingTree)
    model = ske.GradientBoostingTree(n_estimators=3, validation_splitter=TimeSeriesSplit(3))
    ske.io.save(model.fit(X, y), tmp_path / "model")
    assert ske.io.load(tmp_path / "model").validation_splitter.n_splits == 3
