import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import threadpoolctl
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import RandomForestRegressor, StackingClassifier, StackingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import estimator_checks, estimator_html_repr

from skensemble import (
    KFoldStacker,
    KFoldStackerRegressor,
    NewtonBoost,
    RandomForestOOB,
    RandomForestOOBRegressor,
)
from skensemble._runtime.threads import count_threads
from tests.common import STACKS, each, numbers, quick, raw_frame

FOLDS = KFold(4, shuffle=True, random_state=0)
REGRESSORS = [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=3, random_state=0))]
CLASSIFIERS = [("bayes", GaussianNB()), ("gone", "drop"), ("svm", LinearSVC(random_state=0))]
NEAREST = [("nearest", KNeighborsRegressor(1))]
X, Y = numbers(KFoldStackerRegressor, 120)


class Spy(RegressorMixin, BaseEstimator):
    """Notes each fit in a list that all copies share."""

    fits = []  # noqa: RUF012

    def __init__(self, alpha=1.0, n_jobs=None):
        self.alpha, self.n_jobs = alpha, n_jobs

    def fit(self, X, y, sample_weight=None, colour=None):
        pools = (
            [pool["num_threads"] for pool in threadpoolctl.threadpool_info()] if self.n_jobs else []
        )
        cores = max([count_threads(None), self.n_jobs or 1, *pools])
        self.fits.append({"y": y, "weight": sample_weight, "colour": colour, "cores": cores})
        self.model_ = Ridge(self.alpha).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


@pytest.fixture
def fits():
    Spy.fits.clear()
    return Spy.fits


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("weight", [None, np.linspace(0.1, 1, 120)], ids=["plain", "weighted"])
def test_it_equals_scikit_learns_stacker(n_classes, passthrough, weight):
    classes, arguments, y = (KFoldStackerRegressor, StackingRegressor), (REGRESSORS, Ridge()), Y
    if n_classes:
        classes, arguments = (KFoldStacker, StackingClassifier), (CLASSIFIERS, LogisticRegression())
        y = np.array(list("abc"))[numbers(KFoldStacker, 120, n_classes)[1]]
    ours, theirs = (
        cls(*arguments, cv=FOLDS, passthrough=passthrough).fit(X, y, sample_weight=weight)
        for cls in classes
    )
    for method in ("predict_proba", "decision_function") if n_classes else ("predict",):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-8)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-8)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    assert ours.named_estimators_.keys() == theirs.named_estimators_.keys()
    suffixes = [[n.split("_")[-1] for n in m.get_feature_names_out()] for m in (ours, theirs)]
    assert suffixes[0] == suffixes[1]


@pytest.mark.parametrize(
    "cv",
    [
        FOLDS,
        TimeSeriesSplit(3),
        RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        ShuffleSplit(1, test_size=0.3, random_state=0),
        list(ShuffleSplit(3, test_size=0.3, random_state=0).split(X)),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_rows_get_the_mean_of_their_predictions_or_are_left_out(cv):
    splits = cv if isinstance(cv, list) else list(cv.split(X))
    responses = np.ma.masked_all((len(splits), 120))
    for number, (train, test) in enumerate(splits):
        responses[number, test] = Ridge().fit(X[train], Y[train]).predict(X[test])
    expected = responses.mean(axis=0).filled(np.nan)
    model = KFoldStackerRegressor(REGRESSORS[:1], LinearRegression(), cv=cv).fit(X, Y)
    assert_allclose(model.oof_predictions_[:, 0], expected)
    known = ~np.isnan(expected)
    assert_allclose(model.final_estimator_.coef_, np.polyfit(expected[known], Y[known], 1)[0])
    table = pd.DataFrame(model.oof_results_)
    assert table["score"][0] == pytest.approx(
        1 - ((expected - Y)[known] ** 2).mean() / Y[known].var()
    )
    assert table["fit_time"][0] > 0


def signal(model, y):
    """Return the strongest correlation of the target with an out-of-fold column."""
    known = ~np.isnan(model.oof_predictions_).any(axis=1)
    return abs(np.corrcoef(model.oof_predictions_[known].T, y[known])[-1, :-1]).max()


def noise(n_copies=1, jitter=0.0):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(600), n_copies)
    table = rng.normal(size=(600, 3))[groups] + rng.normal(0, jitter, (groups.size, 3))
    return table, rng.normal(size=600)[groups], groups


@pytest.mark.parametrize(
    ("cv", "n_copies", "jitter"),
    [
        (5, 1, 0),
        (5, 3, 0),
        (TimeSeriesSplit(), 1, 0),
        ("oob", 1, 0),
        ("oob", 3, 0),
        (5, 3, 1e-4),
        (GroupKFold(), 3, 1e-4),
    ],
)
def test_noise_targets_leave_no_signal(cv, n_copies, jitter):
    table, y, groups = noise(n_copies, jitter)
    model = KFoldStackerRegressor(
        [*NEAREST, ("forest", RandomForestOOBRegressor(20))], cv=cv, random_state=0
    )
    assert signal(model.fit(table, y, groups=groups if jitter else None), y) < 0.12


def test_the_test_for_leaks_can_fail():
    table, y, _ = noise(3, 1e-4)
    assert signal(KFoldStackerRegressor(NEAREST).fit(table, y), y) > 0.9
    assert signal(KFoldStackerRegressor(NEAREST, cv="insample").fit(table, y), y) > 0.99


def test_time_series_folds_never_see_the_future():
    model = KFoldStackerRegressor(NEAREST, cv=TimeSeriesSplit(3)).fit(
        np.arange(40.0)[:, None], np.arange(40)
    )
    assert_array_equal(model.oof_predictions_[:, 0], np.repeat([np.nan, 9, 19, 29], 10))


def test_three_levels_do_not_leak_with_groups():
    table, y, groups = noise(3, 1e-4)
    one = KNeighborsRegressor(1)
    inner = KFoldStackerRegressor(NEAREST, one, cv=3, passthrough=True)
    nested = KFoldStackerRegressor(
        [("middle", KFoldStackerRegressor([("inner", inner)], one, cv=3))], cv=3
    )
    nested.fit(table, y, groups=groups)
    middle = nested.estimators_[0]
    assert max(signal(level, y) for level in (nested, middle, middle.estimators_[0])) < 0.12
    chain = KFoldStackerRegressor(NEAREST, KFoldStackerRegressor(NEAREST, inner)).fit(
        table, y, groups=groups
    )
    second = chain.final_estimator_
    assert max(signal(level, y) for level in (chain, second, second.final_estimator_)) < 0.12


def test_whole_number_folds_are_shuffled_and_stratified():
    y = np.repeat([0, 1], [100, 20])
    model = KFoldStacker([("bayes", GaussianNB())], refit=False).fit(np.arange(120.0)[:, None], y)
    for fold in model.estimators_[0].estimators_:
        assert fold.class_count_.tolist() == [80, 16]
        assert fold.theta_[0, 0] == pytest.approx(49.5, abs=4)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
def test_oob_members_are_fitted_once(fits):
    theirs = RandomForestRegressor(4, oob_score=True, random_state=0)
    members = [
        ("ours", RandomForestOOBRegressor(4, random_state=0)),
        ("theirs", theirs),
        ("spy", Spy()),
    ]
    model = KFoldStackerRegressor(members, cv="oob").fit(X, Y)
    assert_array_equal(model.oof_predictions_[:, 0], model.estimators_[0].oob_prediction_)
    written = model.estimators_[1].oob_prediction_
    assert (written == 0).any()
    assert_array_equal(model.oof_predictions_[:, 1], np.where(written == 0, np.nan, written))
    assert len(fits) == 6


def test_prefit_members_are_used_as_they_are():
    y = np.array(list("cab"))[numbers(KFoldStacker, 120, 3)[1]]
    members = [("bayes", GaussianNB().fit(X[:60], y[:60]))]
    ours, theirs = (
        cls(members, LogisticRegression(), cv="prefit").fit(X[60:], y[60:])
        for cls in (KFoldStacker, StackingClassifier)
    )
    assert ours.estimators_[0] is members[0][1]
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    with pytest.raises(ValueError, match="member 'ridge' must be fitted"):
        KFoldStackerRegressor(REGRESSORS, cv="prefit").fit(X, Y)


def test_without_refit_the_fold_models_are_averaged(fits):
    model = KFoldStackerRegressor([("spy", Spy())], cv=FOLDS, refit=False).fit(X, Y)
    assert len(fits) == 4
    expected = np.mean([Ridge().fit(X[rows], Y[rows]).predict(X) for rows, _ in FOLDS.split(X)], 0)
    assert_allclose(model.transform(X)[:, 0], expected)


def test_memory_fits_each_member_once_per_fold(fits, tmp_path):
    model = KFoldStackerRegressor([("a", Spy()), ("b", Spy(2.0))], Ridge(), memory=tmp_path)
    frame = pd.DataFrame(X)
    for alpha in (0.1, 1, 10, 100):
        clone(model).set_params(final_estimator__alpha=alpha).fit(frame.copy(), Y)
    assert len(fits) == 12
    GridSearchCV(model, {"final_estimator__alpha": [0.1, 1, 10, 100]}, cv=3).fit(frame, Y)
    assert len(fits) == 12 + 3 * 12
    model.set_params(b__alpha=3.0).fit(frame, Y)
    assert len(fits) == 48 + 6
    model.fit(frame + 1, Y)
    assert len(fits) == 54 + 12


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_passthrough_keeps_a_frames_types(container):
    frame, y = raw_frame(KFoldStacker)
    frame = container(frame.set_axis(frame.index[::-1]))
    inner = KFoldStacker([("forest", quick(RandomForestOOB))], passthrough=True, cv=2)
    model = KFoldStacker([("forest", quick(RandomForestOOB))], inner, passthrough=True).fit(
        frame, y
    )
    features = model.transform(frame)
    assert list(features.columns) == list(model.get_feature_names_out())
    assert features[list(frame.columns)].equals(frame)
    assert model.score(frame, y) > 0.9


def test_passthrough_keeps_sparse_input_sparse():
    model = KFoldStackerRegressor(REGRESSORS, passthrough=True).fit(sparse.csr_array(X), Y)
    assert_array_equal(model.transform(sparse.csr_array(X))[:, 2:].toarray(), X)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_feature_names_and_set_output(check):
    check("KFoldStackerRegressor", KFoldStackerRegressor(REGRESSORS))


def test_global_frame_output_does_not_reach_the_default_meta_learner():
    with config_context(transform_output="pandas"):
        model = KFoldStackerRegressor(REGRESSORS).fit(X, Y)
        assert model.score(X, Y) > 0.8
        assert list(model.transform(X)) == [
            "kfoldstackerregressor_ridge",
            "kfoldstackerregressor_tree",
        ]


def test_nested_parameters_and_the_diagram():
    members = [("ridge", Ridge()), ("<b>tree", DecisionTreeRegressor())]
    model = KFoldStackerRegressor(members, LinearRegression())
    html = estimator_html_repr(model)
    assert all(text in html for text in ("sk-parallel", "&lt;b&gt;tree", "LinearRegression"))
    assert "<b>tree" not in html
    model.set_params(**{"<b>tree": "drop"}, ridge=Ridge(5.0), ridge__tol=0.5)
    assert (model.get_params()["ridge__alpha"], model.get_params()["ridge__tol"]) == (5, 0.5)
    assert model.fit(X, Y).transform(X).shape == (120, 1)
    assert members[0][1].alpha == 1
    assert "RandomForestOOB" in estimator_html_repr(KFoldStacker())


def test_weights_reach_both_levels_and_other_metadata_is_routed(fits):
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        KFoldStackerRegressor([("spy", Spy())]).fit(X, Y, colour=Y)
    with config_context(enable_metadata_routing=True):
        spy = Spy().set_fit_request(colour=True)
        model = KFoldStackerRegressor([("spy", spy), *REGRESSORS], clone(spy), cv=GroupKFold(3))
        search = GridSearchCV(
            model, {"spy__alpha": [1]}, cv=2, scoring=lambda *_: 0, error_score="raise"
        )
        search.fit(X, Y, sample_weight=Y**2, groups=np.arange(120) % 9, colour=-Y)
    assert len(fits) == 3 * 5
    for fit in fits:
        assert_array_equal([fit["weight"], fit["colour"]], [fit["y"] ** 2, -fit["y"]])


def test_whole_weights_repeat_rows_for_a_member_that_takes_none():
    weight = np.arange(120) % 3
    model = KFoldStackerRegressor(NEAREST).fit(X, Y, sample_weight=weight)
    assert model.estimators_[0].n_samples_fit_ == weight.sum()


@pytest.mark.parametrize("stack_method", ["predict_proba", "decision_function", "predict"])
def test_a_class_missing_from_a_fold_leaves_the_columns_aligned(stack_method):
    y = np.where(X[:, 0] > 0, 2, 0)
    y[0] = 1
    member = [("linear", LogisticRegression())]
    model = KFoldStacker(member, cv=KFold(3), stack_method=stack_method).fit(X, y)
    first_fold = model.oof_predictions_[1:40]
    predicted = first_fold[:, 0] if stack_method == "predict" else first_fold.argmax(axis=1)
    assert_array_equal(predicted, LogisticRegression().fit(X[40:], y[40:]).predict(X[1:40]))
    assert model.score(X, y) > 0.95


def test_other_libraries_pipelines_and_regressors_are_members():
    table, y = numbers(KFoldStacker, n_classes=3)
    y = np.array(["a", "c", "d"])[y]
    y[0] = "b"
    members = [
        ("xgboost", xgboost.XGBClassifier(n_estimators=10)),
        ("lightgbm", lightgbm.LGBMClassifier(n_estimators=10, verbose=-1)),
        ("pipeline", make_pipeline(StandardScaler(), LogisticRegression(class_weight={"a": 2}))),
        ("neighbours", KNeighborsClassifier()),
        ("ordinal", Ridge()),
    ]
    model = KFoldStacker(members).fit(table, y, sample_weight=np.linspace(1, 2, 300))
    assert model.score(table, y) > 0.9
    assert model.named_estimators_.pipeline[-1].class_weight == {"a": 2}
    assert model.named_estimators_.pipeline.classes_.tolist() == list("abcd")
    assert model.named_estimators_.lightgbm.n_jobs is None


def test_a_list_of_texts():
    texts = [f"{word} film number {k}" for k in range(30) for word in ("good", "bad")]
    members = [
        (type(m).__name__, make_pipeline(TfidfVectorizer(), m))
        for m in (MultinomialNB(), LinearSVC())
    ]
    for container in (list, np.array, pd.Series):
        model = KFoldStacker(members).fit(container(texts), ["up", "down"] * 30)
        assert model.predict(container(["so good", "bad"])).tolist() == ["up", "down"]


def test_a_member_that_fails_is_named_with_its_fold():
    model = KFoldStackerRegressor(
        [*REGRESSORS, ("greedy", KNeighborsRegressor(100))], cv=3, n_jobs=1
    )
    with pytest.raises(ValueError, match=r"member 'greedy' failed on fold 0: .*n_neighbors"):
        model.fit(X, Y)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimators": []}, "at least one"),
        ({"estimators": [Ridge()]}, "pairs"),
        ({"estimators": [("a", Ridge()), ("a", Ridge())]}, "'a' must be unique"),
        ({"estimators": [("cv", Ridge())]}, "'cv' must be unique, not a parameter"),
        ({"estimators": [("a", Ridge)]}, "'a' is not an estimator"),
        ({"estimators": [("a", NewtonBoost())]}, "'a' must be a regressor"),
        ({"final_estimator": GaussianNB()}, "final_estimator must be a regressor"),
        ({"cv": [([0, 1], [1, 2])]}, "tests on rows that it trains on"),
        ({"cv": [([0, 1], [500])]}, "does not suit 120 rows"),
        ({"cv": []}, "at least one split"),
    ],
)
def test_bad_settings_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        KFoldStackerRegressor(**params).fit(X, Y)


def test_parallel_fits_share_the_cores(fits):
    before = threadpoolctl.threadpool_info()
    KFoldStackerRegressor([("spy", Spy(n_jobs=-1))], cv=max(2, count_threads(-1)), n_jobs=-1).fit(
        X, Y
    )
    assert {fit["cores"] for fit in fits} == {1}
    assert threadpoolctl.threadpool_info() == before


def test_tiny_weights_do_not_let_members_penalties_take_over():
    model = KFoldStackerRegressor(REGRESSORS[:1], Ridge())
    assert_allclose(
        clone(model).fit(X, Y, np.full(120, 1e-9)).predict(X), model.fit(X, Y).predict(X)
    )


def test_under_routing_a_pipeline_gets_weights_and_a_refusal_is_obeyed(fits):
    with config_context(enable_metadata_routing=True):
        refusing = Spy().set_fit_request(sample_weight=False)
        members = [
            ("no", refusing),
            (
                "yes",
                make_pipeline(
                    StandardScaler(with_mean=False).set_fit_request(sample_weight=False), Spy()
                ),
            ),
        ]
        KFoldStackerRegressor(members, cv="insample", n_jobs=1).fit(X, Y, sample_weight=Y**2)
    assert [fit["weight"] is None for fit in fits] == [True, False]


def test_frozen_members_and_searches_over_groups():
    search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=GroupKFold(2))
    members = [("frozen", FrozenEstimator(Ridge().fit(X, Y))), ("search", search)]
    model = KFoldStackerRegressor(members, random_state=0).fit(X, Y, groups=np.arange(120) % 10)
    assert_allclose(model.oof_predictions_[:, 0], members[0][1].predict(X))


@each(STACKS)
def test_two_groups_are_enough_for_the_default_members(cls):
    X, y = numbers(cls)
    model = quick(cls).fit(X, y, groups=np.arange(len(y)) % 2)
    assert model.score(*numbers(cls, seed=1)) > 0.85
