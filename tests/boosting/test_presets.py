import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, mean_squared_error

from skensemble import NewtonBoost, NewtonBoostRegressor, losses
from skensemble._boosting import presets
from skensemble._boosting.presets import PLAIN
from skensemble._boosting.tuning import blend_weights
from skensemble._data import target_encoding
from skensemble._data.dataset import Dataset
from tests.common import each, many_categories, numbers, output

BOTH = [NewtonBoost, NewtonBoostRegressor]


def loss(model, X, y):
    return (log_loss if isinstance(model, NewtonBoost) else mean_squared_error)(y, output(model, X))


def test_auto_beats_plain_on_smooth_and_on_noisy_targets():
    smooth = make_friedman1(3000, noise=1, random_state=0)
    for cls, (X, y) in [
        (NewtonBoostRegressor, smooth),
        (NewtonBoost, numbers(NewtonBoost, 3000, noise=3)),
    ]:
        auto, plain = (
            cls(preset=p, random_state=0).fit(X[:1000], y[:1000]) for p in ("auto", "plain")
        )
        assert loss(auto, X[1000:], y[1000:]) < 0.95 * loss(plain, X[1000:], y[1000:])


def test_plain_is_not_random_and_adds_nothing():
    X, y = many_categories(NewtonBoost)
    one, two = (NewtonBoost(preset="plain", random_state=seed).fit(X, y) for seed in (1, 2))
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))
    assert one.settings_ == [PLAIN | {"weight": 1}]
    assert (one.n_estimators_, one.validation_score_.size, one._model.encoder.derived) == (
        100,
        0,
        (),
    )


def test_what_was_chosen_is_visible_and_explicit_parameters_are_obeyed():
    X, y = numbers(NewtonBoostRegressor, 1000)
    given = {"max_depth": 2, "learning_rate": 0.3, "reg_lambda": 7, "splitter": "best"}
    model = NewtonBoostRegressor(random_state=0, **given).fit(X, y)
    assert len(model.settings_) == 3
    assert all(given.items() <= candidate.items() for candidate in model.settings_)
    trees = model._model.trees
    assert np.diff(trees.starts).max() == 7
    assert len(trees) == sum(candidate["n_estimators"] for candidate in model.settings_)
    assert (trees.cover[trees.starts[:-1]] == 1000).all()  # The last fits see every row.
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    assert model.set_params(n_estimators=37).fit(X, y).n_estimators_ == 37
    assert model.set_params(n_estimators=5, early_stopping=True).fit(X, y).n_estimators_ == 5


def test_blend_weights_find_the_mix_and_drop_what_is_useless():
    sums = np.random.default_rng(0).normal(size=(3, 5000))
    y = 5 + 0.8 * sums[0] + 0.4 * sums[1] + 0.1 * np.random.default_rng(1).normal(size=5000)
    found = blend_weights(
        losses.SquaredError(), Dataset(None, None, np.arange(5000), y), np.full(5000, 5), sums
    )
    assert_allclose(found, [0.8, 0.4, 0], atol=0.01)


@each(BOTH)
def test_rare_categories_are_learned_from(cls):
    (X, y), (X_new, y_new) = many_categories(cls), many_categories(cls, seed=1)
    auto, plain = (cls(preset=p, random_state=0).fit(X, y) for p in ("auto", "plain"))
    kept = X_new["shop"].isin(X["shop"][X["shop"].duplicated()]).to_numpy()
    assert loss(auto, X_new[kept], y_new[kept]) < 0.7 * loss(plain, X_new[kept], y_new[kept])
    assert auto.feature_importances_.sum() == pytest.approx(1)
    assert auto.feature_importances_.argmax() == 0
    X = X[:20]
    assert_array_equal(output(auto, X.assign(shop="new")), output(auto, X.assign(shop=None)))


def test_pairs_of_wide_columns_are_learned_from_unless_interactions_are_limited():
    rng = np.random.default_rng(0)
    pair = rng.integers(800, size=8000)
    levels = rng.integers(120, size=(800, 2))[pair].astype(str)
    X, y = (
        pd.DataFrame(levels, columns=["user", "item"]),
        rng.normal(size=800)[pair] + rng.normal(0, 0.3, 8000),
    )
    model = NewtonBoostRegressor(max_depth=2, random_state=0).fit(X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) > 0.8
    assert_allclose(model.feature_importances_, 0.5, atol=0.1)
    model.set_params(interaction_cst="no_interactions").fit(X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) < 0.4


@pytest.mark.parametrize("with_groups", [False, True])
def test_statistics_of_training_rows_do_not_give_their_targets_away(with_groups, monkeypatch):
    monkeypatch.setattr(target_encoding, "has_signal", lambda sums: True)
    rng = np.random.default_rng(0)
    shop = rng.integers(300, size=3000)
    y = rng.normal(size=300)[shop] if with_groups else rng.normal(size=3000)
    X = pd.DataFrame({"shop": shop.astype(str)})
    model = NewtonBoostRegressor(random_state=0, category_penalty=1e9)
    model.fit(X, y, groups=shop if with_groups else None)
    assert model._model.encoder.target_encodings
    assert model.score(X, y) < 0.05


def test_whole_weights_are_repeats_in_the_statistics_too():
    X, y = many_categories(NewtonBoost)
    weight = np.arange(len(y)) % 3
    rows = np.repeat(np.arange(len(y)), weight)[::-1]
    weighted = NewtonBoost(random_state=0).fit(X, y, weight)
    assert_array_equal(
        output(weighted, X), output(NewtonBoost(random_state=0).fit(X.iloc[rows], y[rows]), X)
    )


@pytest.mark.parametrize("reason", ["warm start", "many rows", "far target"])
def test_one_candidate_still_stops_early(reason, monkeypatch):
    X, y = numbers(NewtonBoostRegressor, noise=100)
    y[0] *= 1e4 if reason == "far target" else 1
    if reason == "many rows":
        monkeypatch.setattr(presets, "MAX_ROWS_FOR_TRIALS", 10)
    model = NewtonBoostRegressor(warm_start=reason == "warm start", random_state=0).fit(X, y)
    assert len(model.settings_) == 1
    assert model.n_estimators_ == model.validation_score_.argmax() + 1 < 500


@pytest.mark.parametrize(("scoring", "n_rare"), [("roc_auc", 2), ("neg_log_loss", 1)])
def test_a_scorer_copes_with_a_rare_class(scoring, n_rare):
    X, _ = numbers(NewtonBoost)
    model = NewtonBoost(scoring=scoring, random_state=0).fit(X, np.arange(300) < n_rare)
    assert np.isfinite(model.validation_score_).all()
    assert (model.validation_score_ >= 0).all() == (scoring == "roc_auc")
