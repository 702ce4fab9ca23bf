"""The rules of weights, in every estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.common import (
    BAGGERS,
    BOOSTERS,
    CLASSIFIERS,
    STACKS,
    SUPERVISED,
    WEIGHING,
    each,
    numbers,
    output,
    quick,
    raw_frame,
)


def with_all_draws(cls):
    wanted = {
        "early_stopping": True,
        "subsample": 0.7,
        "colsample_bynode": 0.7,
        "min_samples_leaf": 3,
    }
    return quick(cls, **{k: v for k, v in wanted.items() if k in cls().get_params()})


@each(SUPERVISED)
def test_whole_weights_give_the_model_of_repeated_shuffled_rows(cls):
    X, y = raw_frame(cls, 600)
    rng = np.random.default_rng(0)
    weight = rng.integers(0, 5, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), weight))
    model = with_all_draws(cls).set_params(random_state=1)
    weighted = output(model.fit(X, y, sample_weight=weight), X)
    assert len(np.unique(weighted)) > 4  # The trees really split.
    assert_array_equal(weighted, output(model.fit(X.iloc[rows], y[rows]), X))


@each(SUPERVISED)
def test_the_order_of_weighted_rows_does_not_matter(cls):
    X, y = raw_frame(cls)
    rng = np.random.default_rng(0)
    weight, order = rng.random(len(y)), rng.permutation(len(y))
    shuffled = with_all_draws(cls).fit(X.iloc[order], y[order], sample_weight=weight[order])
    assert_array_equal(output(shuffled, X), output(with_all_draws(cls).fit(X, y, weight), X))


@each(SUPERVISED)
def test_a_row_of_weight_zero_is_absent(cls):
    X, y = raw_frame(cls, 600)
    kept = np.arange(len(y)) % 3 > 0
    X.loc[~kept, "city"], X.loc[~kept, "size"], y[~kept] = "Rome", 1e9, 77
    weight = np.random.default_rng(0).uniform(0.1, 9, len(y)) * kept
    weighted = with_all_draws(cls).fit(X, y, sample_weight=weight)
    without = with_all_draws(cls).fit(X[kept], y[kept], sample_weight=weight[kept])
    assert_array_equal(output(weighted, X), output(without, X))
    assert getattr(weighted, "oob_score_", None) == getattr(without, "oob_score_", None)


@each(SUPERVISED)
@pytest.mark.parametrize("size", [1 / 300, 1e-9])
def test_tiny_equal_weights_are_no_weights(cls, size):
    X, y = numbers(cls)
    weighted = quick(cls).fit(X, y, sample_weight=np.full(len(y), size))
    assert_allclose(output(weighted, X), output(quick(cls).fit(X, y), X), atol=1e-9)


@each(SUPERVISED)
@pytest.mark.parametrize("spread", [0, 0.7], ids=["equal", "survey"])
def test_huge_weights_learn_as_well(cls, spread):
    (X, y), test = numbers(cls, 600), numbers(cls, 2000, seed=1)
    weight = np.round(1e6 * np.random.default_rng(0).lognormal(0, spread, len(y)))
    model, plain = quick(cls).fit(X, y, sample_weight=weight), quick(cls).fit(X, y)
    assert model.score(*test) > plain.score(*test) - 0.03
    if cls in BAGGERS:
        assert model.oob_score_ == pytest.approx(plain.oob_score_, abs=0.04)


@each([cls for cls in BAGGERS if cls in CLASSIFIERS])
def test_a_heavy_class_still_has_oob_predictions(cls):
    X, y = numbers(cls)
    for model in (
        quick(cls).fit(X, y, sample_weight=1 + 9 * y),
        quick(cls, class_weight={1: 10}).fit(X, y),
        quick(cls, class_weight={1: 4}).fit(X, y),
    ):
        assert np.isfinite(model.oob_decision_function_).all()


@each(WEIGHING)
def test_balanced_class_weights_are_the_formula(cls):
    X, y = numbers(cls, n_classes=5, noise=2)
    labels = np.where(y == 0, "rare", "common")
    balanced = quick(cls, class_weight="balanced").fit(X, labels)
    explicit = quick(cls, class_weight={"rare": 300 / (2 * 60), "common": 300 / (2 * 240)})
    assert_allclose(output(balanced, X), output(explicit.fit(X, labels), X))
    if cls in BOOSTERS + STACKS:
        X_new = numbers(cls, 2000, seed=1)[0]
        plain = quick(cls).fit(X, labels)
        assert (balanced.predict(X_new) == "rare").mean() > (plain.predict(X_new) == "rare").mean()
