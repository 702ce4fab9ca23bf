"""The words of free text."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import skensemble as ske
from tests.common import SUPERVISED, each, output, quick, target_for


def reviews(n_rows, n_words=60, seed=0):
    """Return texts in which every word has a small effect, and the sum of those."""
    rng = np.random.default_rng(seed)
    effects, picked = rng.normal(size=n_words), rng.integers(n_words, size=(n_rows, 6))
    texts = [" ".join([*(f"Word{k}," for k in row), f"by user{i}"]) for i, row in enumerate(picked)]
    X = pd.DataFrame({"size": rng.normal(size=n_rows), "review": texts})
    return X, effects[picked].sum(axis=1) + rng.normal(size=n_rows)


@each(SUPERVISED)
def test_every_estimator_learns_from_words(cls):
    X, signal = reviews(1200)
    y = target_for(cls, signal)
    model = quick(cls).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > (0.75 if is_classifier(model) else 0.5)


def test_many_weak_words_are_learned_about_as_well_as_by_a_linear_model():
    X, signal = reviews(6000, 800)
    y, linear = signal > 0, make_pipeline(TfidfVectorizer(min_df=2), LogisticRegression(C=3))
    ours, peer = (
        roc_auc_score(y[4000:], model.fit(table[:4000], y[:4000]).predict_proba(table[4000:])[:, 1])
        for model, table in [(ske.NewtonBoost(random_state=0), X), (linear, X["review"])]
    )
    assert ours > peer - 0.01


def test_a_words_effect_may_depend_on_another_column():
    X, _ = reviews(1500)
    y = X["review"].str.contains("Word7,") * (2 + X["size"]) - X["review"].str.contains("Word9,")
    model = ske.NewtonBoostRegressor(preset="plain").fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.95
    assert "review: has word7" in ske.inspection.tree_table(model)["feature"]


@pytest.mark.parametrize("seed", range(10))
def test_text_that_says_nothing_is_ignored(seed):
    X, _ = reviews(200 + 90 * seed, 10 + 30 * seed, seed)
    y = X["size"] + np.random.default_rng(seed + 99).standard_t(3, len(X))
    model = ske.RandomForestOOBRegressor(1).fit(X, y)
    assert model.feature_types_.tolist() == ["numbers", "ignored"]


def test_out_of_bag_scores_are_honest_and_rare_words_stay_out():
    X, y = reviews(1600, 400)
    forest = ske.RandomForestOOBRegressor(random_state=0).fit(X[:800], y[:800])
    assert forest.feature_types_.tolist() == ["numbers", "words"]
    assert forest.oob_score_ == pytest.approx(forest.score(X[800:], y[800:]), abs=0.12)
    assert b"word7" in (saved := pickle.dumps(forest))
    assert b"user7" not in saved


def test_order_copies_containers_and_warm_starts_give_the_same_model():
    X, y = reviews(500)
    X.loc[::17, "review"], model = None, ske.GradientBoostingTreeRegressor(n_estimators=8)
    expected, order = clone(model).fit(X, y).predict(X), np.random.default_rng(0).permutation(500)
    assert_array_equal(clone(model).fit(X.iloc[order], y[order]).predict(X), expected)
    assert_array_equal(clone(model).fit(pl.from_pandas(X), y).predict(X), expected)
    assert_allclose(clone(model).fit(pd.concat([X, X]), np.tile(y, 2)).predict(X), expected)
    model.set_params(warm_start=True, n_estimators=4).fit(X, y)
    assert_allclose(model.set_params(n_estimators=8).fit(X, y).predict(X), expected)
    assert_allclose(model.predict(X[:1].assign(review=np.nan)), expected[:1])


def test_words_are_explained_and_only_onnx_refuses_them():
    X, y = reviews(400)
    model = ske.NewtonBoostRegressor(n_estimators=9).fit(X, y)
    found = ske.inspection.shap_values(model, X)
    assert_allclose(found.base_values + found.values.sum(axis=1), output(model, X))
    with pytest.raises(ValueError, match=r"'review'.*categorical_features"):
        ske.io.to_onnx(model, X)
    assert (
        model.set_params(categorical_features=["review"]).fit(X, y).feature_types_[1] == "ignored"
    )


def test_a_fit_from_disk_says_that_it_reads_no_words(tmp_path):
    X, y = reviews(300)
    X.assign(y=y).to_parquet(tmp_path / "rows.parquet")
    with pytest.warns(UserWarning, match="'review' holds free text"):
        ske.disk.fit(ske.NewtonBoostRegressor(n_estimators=1), tmp_path / "rows.parquet", "y")
