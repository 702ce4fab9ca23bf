import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from skensemble import BaggingOOB, BaggingOOBRegressor, RandomForestOOB, RandomForestOOBRegressor
from tests.common import BAGGERS, CLASSIFIERS, each, numbers, output, quick, raw_frame, target_for


def oob(model):
    return model.oob_decision_function_ if type(model) in CLASSIFIERS else model.oob_prediction_


class Witness(RegressorMixin, BaseEstimator):
    """A linear model that remembers its rows, whose numbers are in the first column."""

    def fit(self, X, y):
        self.rows_, self.model_ = X[:, 0].astype(int), LinearRegression().fit(X[:, 1:], y)
        return self

    def predict(self, X):
        return self.model_.predict(X[:, 1:])


def witnessed(n_rows=200, groups=None, **params):
    X, y = numbers(BaggingOOBRegressor, n_rows)
    X = np.column_stack([np.arange(n_rows), X])
    return X, y, BaggingOOBRegressor(Witness(), random_state=0, **params).fit(X, y, groups=groups)


def test_oob_results_follow_their_definitions():
    X, y, model = witnessed(n_estimators=5)
    responses = np.ma.array([member.predict(X) for member in model.estimators_])
    for row, member in zip(range(5), model.estimators_):
        responses[row, member.rows_] = np.ma.masked
    expected = responses.mean(axis=0)
    assert expected.mask.any()
    assert_allclose(model.oob_prediction_, expected.filled(np.nan))
    assert model.oob_score_ == pytest.approx(r2_score(y[~expected.mask], expected.compressed()))
    curve = [((responses[:size].mean(axis=0) - y) ** 2).mean() for size in range(1, 6)]
    assert_allclose(model.oob_error_curve_, curve)
    assert_allclose(model.predict(X), responses.data.mean(axis=0))


@pytest.mark.parametrize(
    ("params", "size", "distinct"),
    [
        ({}, 200, 126.6),
        ({"max_samples": 50}, 50, 44.3),
        ({"max_samples": 400}, 400, 173.1),
        ({"max_samples": 1.5}, 300, 155.5),
        ({"bootstrap": False}, 200, 200),
        ({"bootstrap": False, "max_samples": 0.25}, 50, 50),
    ],
)
def test_the_size_of_the_draws(params, size, distinct):
    members = witnessed(**params)[2].estimators_
    assert {member.rows_.size for member in members} == {size}
    assert np.mean([len(set(member.rows_)) for member in members]) == pytest.approx(
        distinct, rel=0.01
    )


def test_groups_are_drawn_whole():
    for member in witnessed(groups=np.arange(200) // 4, n_estimators=5)[2].estimators_:
        assert not np.ptp(np.bincount(member.rows_, minlength=200).reshape(50, 4), axis=1).any()


def test_balanced_draws_hold_as_many_of_each_class():
    X, y = numbers(BaggingOOB, n_classes=10)
    model = BaggingOOB(MultinomialNB(), n_estimators=3, balance_classes=True).fit(abs(X), y == 0)
    assert [member.class_count_.tolist() for member in model.estimators_] == [[30, 30]] * 3
    with pytest.raises(ValueError, match="choose one"):
        model.fit(abs(X), y == 0, groups=y)


@each(BAGGERS)
def test_the_oob_score_agrees_with_cross_validation(cls):
    rng = np.random.default_rng(0)
    flags = rng.integers(2, size=(4000, 3))
    patterns = flags, target_for(cls, flags @ [1, -2, 0.5] + rng.normal(size=4000))
    for X, y in (numbers(cls, 1500, noise=1), patterns):
        folds = cross_val_score(
            cls(random_state=0), X, y, cv=KFold(5, shuffle=True, random_state=0)
        )
        assert cls(random_state=0).fit(X, y).oob_score_ == pytest.approx(folds.mean(), abs=0.02)


def test_groups_make_the_score_honest_for_repeated_measures():
    X, y = numbers(RandomForestOOBRegressor, 200, noise=2)
    groups = np.repeat(np.arange(200), 6)
    X, y = X[groups] + np.random.default_rng(0).normal(0, 0.01, (1200, 4)), y[groups]
    model = RandomForestOOBRegressor(random_state=0)
    honest = cross_val_score(
        model, X, y, groups=groups, cv=GroupKFold(5), params={"groups": groups}
    ).mean()
    assert model.fit(X, y).oob_score_ > honest + 0.3
    assert model.fit(X, y, groups=groups).oob_score_ == pytest.approx(honest, abs=0.06)


def test_a_weighted_row_is_oob_only_if_no_draw_fell_on_it():
    rng = np.random.default_rng(0)
    X, y, weight = rng.normal(size=(1000, 3)), rng.normal(size=1000), rng.integers(5, size=1000)
    model = RandomForestOOBRegressor(random_state=0).fit(X, y, weight)
    known = (weight > 0) & ~np.isnan(model.oob_prediction_)
    expected = r2_score(y[known], model.oob_prediction_[known], sample_weight=weight[known])
    assert model.oob_score_ == pytest.approx(expected)
    assert model.oob_score_ < 0
    assert_allclose(model.oob_prediction_[weight == 0], model.predict(X[weight == 0]))


def test_with_no_row_left_out_the_results_are_nan():
    model = RandomForestOOBRegressor(3, bootstrap=False, max_samples=1.0, oob_importance=True)
    model.fit(*numbers(RandomForestOOBRegressor))
    assert np.isnan([model.oob_score_, *model.oob_prediction_, *model.oob_importances_]).all()
    with pytest.raises(ValueError, match="two members left out"):
        model.predict_interval(np.eye(4))


def test_any_scorer_and_the_error_rate():
    X, y = numbers(RandomForestOOB, noise=1)
    model = RandomForestOOB(scoring="roc_auc").fit(X, np.array(["no", "yes"])[y])
    assert model.oob_score_ == pytest.approx(roc_auc_score(y, oob(model)[:, 1]))
    assert model.oob_error_curve_[-1] == pytest.approx((oob(model).argmax(axis=1) != y).mean())


@each(BAGGERS)
def test_auto_stops_where_more_members_gain_little(cls):
    X, y = numbers(cls, 1000, noise=1)
    model = cls(n_estimators="auto", random_state=0).fit(X, y)
    assert 50 <= model.n_estimators_ == len(model.oob_error_curve_) < 1000
    assert_array_equal(
        oob(model), oob(cls(n_estimators=model.n_estimators_, random_state=0).fit(X, y))
    )
    errors = [
        ((oob(m).T.reshape(-1, 1000)[-1] - y) ** 2).mean()
        for m in (model, cls(n_estimators=1000, random_state=0).fit(X, y))
    ]
    assert errors[0] < 1.03 * errors[1]


@pytest.mark.parametrize(
    "model", [RandomForestOOB(), BaggingOOB(KNeighborsClassifier()), BaggingOOB(SVC())], ids=repr
)
def test_neither_warm_starts_nor_threads_change_a_bit(model):
    X, y = numbers(RandomForestOOB)
    whole = model.set_params(n_estimators=12, oob_importance=True, random_state=0, n_jobs=1).fit(
        X, y
    )
    model = clone(whole).set_params(warm_start=True, n_estimators=5, n_jobs=2).fit(X, y)
    model.set_params(n_estimators=12).fit(X[::-1], y[::-1])
    assert_array_equal(output(model, X), output(whole, X))
    assert_array_equal(oob(model)[::-1], oob(whole))
    assert_array_equal(model.oob_error_curve_, whole.oob_error_curve_)
    assert_array_equal(model.oob_class_importances_, whole.oob_class_importances_)
    with pytest.raises(ValueError, match="must stay the same"):
        model.set_params(n_estimators=20).fit(X[1:], y[1:])
    with pytest.raises(ValueError, match="may not be less"):
        model.set_params(n_estimators=3).fit(X, y)


def test_importances_agree_with_plain_permutations():
    X, y, model = witnessed(1000, oob_importance=True)
    rng, rises = np.random.default_rng(0), np.zeros((100, 5))
    for rise, member in zip(rises, model.estimators_):
        rows = np.setdiff1d(np.arange(1000), member.rows_)
        for column in range(5):
            permuted = X[rows]
            permuted[:, column] = rng.permutation(permuted[:, column])
            before, after = (
                ((member.predict(t) - y[rows]) ** 2).mean() for t in (X[rows], permuted)
            )
            rise[column] = after - before
    assert_allclose(model.oob_importances_, rises.mean(axis=0), rtol=0.03, atol=0.01)
    assert_allclose(model.oob_importances_std_, rises.std(axis=0), rtol=0.4, atol=0.01)


def test_noise_with_many_values_ranks_near_zero_and_a_category_is_one_feature():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(list("abcd"), 2000), "noise": rng.random(2000)})
    y = X["kind"].isin(["a", "c"]) ^ (rng.random(2000) < 0.25)
    model = RandomForestOOB(oob_importance=True, random_state=0).fit(X, y)
    assert model.feature_importances_[1] > model.feature_importances_[0]
    assert abs(model.oob_importances_[1]) < 0.1 * model.oob_importances_[0]
    assert not hasattr(model.set_params(oob_importance=False).fit(X, y), "oob_importances_")


def test_each_class_has_its_own_importances():
    X = np.random.default_rng(0).normal(size=(900, 2))
    y = np.where(X[:, 0] > 0.5, 0, 1 + (X[:, 1] > 0))
    model = RandomForestOOB(oob_importance=True, max_features=None, random_state=0).fit(X, y)
    assert_allclose(model.oob_class_importances_[:, 1], [0, 0.5, 0.5], atol=0.04)
    assert_allclose(
        np.bincount(y) / 900 @ model.oob_class_importances_, model.oob_importances_, atol=0.01
    )


def test_hosted_members_are_permuted_in_any_container():
    X, y = numbers(BaggingOOBRegressor)
    model = BaggingOOBRegressor(
        Ridge(tol=1e-10), n_estimators=4, oob_importance=True, random_state=0
    )
    expected = model.fit(X, y).oob_importances_
    for table in (pd.DataFrame(X), pl.DataFrame(X), sparse.csr_array(X), X.tolist()):
        assert_allclose(model.fit(table, y).oob_importances_, expected, atol=1e-6)


@each([BaggingOOBRegressor, RandomForestOOBRegressor])
def test_intervals_cover_and_follow_the_noise(cls):
    rng = np.random.default_rng(0)
    X = rng.random((6000, 3))
    y = 3 * X[:, 0] + (0.1 + X[:, 1]) * rng.normal(size=6000)
    model = cls(random_state=0).fit(X[:2000], y[:2000])
    X, y = X[2000:], y[2000:]
    low, high = model.predict_interval(X, coverage=0.9).T
    assert 0.87 < ((low <= y) & (y <= high)).mean() < 0.93
    assert (high - low)[X[:, 1] > 0.7].mean() > 1.8 * (high - low)[X[:, 1] < 0.3].mean()
    quantiles = model.predict_quantiles(X, [0.1, 0.5, 0.8])
    assert_allclose((y[:, None] <= quantiles).mean(axis=0), [0.1, 0.5, 0.8], atol=0.03)
    assert_array_equal(model.predict_quantiles(X, 0.5), quantiles[:, 1])
    with pytest.raises(ValueError, match="coverage must be"):
        model.predict_interval(X, coverage=90)
    with pytest.raises(ValueError, match="quantiles must be"):
        model.predict_quantiles(X, [50])


@pytest.mark.parametrize(
    "model",
    [
        RandomForestOOB(7, voting="hard", max_depth=4, random_state=0),
        BaggingOOB(KNeighborsClassifier(), n_estimators=7, voting="hard"),
        BaggingOOB(LinearSVC(), n_estimators=7),
    ],
    ids=repr,
)
def test_hard_votes_are_counted(model):
    X, y = numbers(BaggingOOB, n_classes=3)
    y[0] = -1  # Many members never see this class.
    votes = 7 * model.fit(X, y).predict_proba(X)
    assert_allclose(votes, votes.round())
    assert model.score(X, y) > 0.7


def test_members_get_raw_frames_and_texts():
    X, y = raw_frame(BaggingOOB)
    assert BaggingOOB(quick(RandomForestOOB), n_estimators=8).fit(X, y).oob_score_ > 0.8
    texts = [f"{word} film {k}" for k in range(30) for word in ("good", "bad")]
    model = BaggingOOB(make_pipeline(CountVectorizer(), MultinomialNB()), n_estimators=10)
    assert model.fit(texts, ["up", "down"] * 30).predict(["good"]) == "up"


@parametrize_with_checks([BaggingOOBRegressor(Ridge(tol=1e-12), n_estimators=3)])
def test_check_estimator_with_a_hosted_member(estimator, check):
    check(estimator)


def test_the_samples_are_the_rows_that_the_members_saw():
    model = pickle.loads(pickle.dumps(witnessed(n_estimators=5)[2]))
    for member, rows in zip(model, model.estimators_samples_, strict=True):
        assert_array_equal(np.sort(member.rows_), rows)


@pytest.mark.parametrize("groups", [None, np.arange(400) % 50])
def test_the_samples_tell_which_trees_give_a_row_its_oob_prediction(groups):
    X, y = numbers(RandomForestOOBRegressor)
    with_copies, weight = np.arange(400) % 300, np.arange(400) % 300 % 3
    X, y = X[with_copies], y[with_copies]
    forest = RandomForestOOBRegressor(30, random_state=0).fit(X, y, weight, groups=groups)
    left_out = [~np.isin(np.arange(400), rows) for rows in forest.estimators_samples_]
    expected = np.average([tree.predict(X) for tree in forest], axis=0, weights=left_out)
    assert_allclose(forest.oob_prediction_, expected)


@each(BAGGERS)
def test_oob_score_is_a_switch_or_a_metric(cls):
    X, y = numbers(cls, noise=1)
    model = cls(n_estimators=30, random_state=0)
    expected = output(model.set_params(oob_score=mean_absolute_error).fit(X, y), X)
    predicted = oob(model).argmax(axis=1) if cls in CLASSIFIERS else oob(model)
    assert model.oob_score_ == pytest.approx(mean_absolute_error(y, predicted))
    with pytest.raises(ValueError, match="set one"):
        clone(model).set_params(scoring="r2").fit(X, y)
    assert_array_equal(output(model.set_params(oob_score=False).fit(X, y), X), expected)
    assert not hasattr(model, "oob_score_")
