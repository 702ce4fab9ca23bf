"""Stacks and blends of other people's members, on several targets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier, MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR
from xgboost import XGBClassifier

import skensemble as ske
from tests.common import outputs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Y = np.column_stack([X[:, 0], 100 * np.cos(2 * X[:, 1])]) + RNG.normal(size=(300, 2)) * [0.1, 10]
LABELS = (Y > 0).astype(int)
REGRESSORS = [("ridge", Ridge()), ("svr", SVR(C=1000, epsilon=0.2))]
CLASSIFIERS = [
    ("neighbours", KNeighborsClassifier()),
    ("logistic", LogisticRegression()),
    ("xgboost", XGBClassifier(n_estimators=5)),
    ("ridge", RidgeClassifier()),
    ("svc", SVC()),
]


def test_out_of_fold_predictions_are_scikit_learns():
    folds = KFold(3)
    stack = ske.KFoldStackerRegressor(REGRESSORS, cv=folds).fit(X, Y)
    expected = [cross_val_predict(MultiOutputRegressor(m), X, Y, cv=folds) for _, m in REGRESSORS]
    assert_allclose(stack.oof_predictions_, np.hstack(expected), atol=1e-9)
    stack = ske.KFoldStacker(CLASSIFIERS[:2], cv=folds).fit(X, LABELS)
    expected = [
        own[:, 1]
        for _, member in CLASSIFIERS[:2]
        for own in cross_val_predict(
            MultiOutputClassifier(member), X, LABELS, cv=folds, method="predict_proba"
        )
    ]
    assert_allclose(stack.oof_predictions_, np.transpose(expected))
    assert stack.transform(X).shape[1] == len(stack.get_feature_names_out()) == 4


def test_the_default_meta_learner_weighs_members_for_each_target():
    stack = ske.KFoldStackerRegressor(REGRESSORS).fit(X, Y)
    weights = [pool.coef_ for pool in stack.final_estimator_.estimators_]
    assert_allclose(weights, np.eye(2), atol=0.25)
    assert_allclose(
        ske.inspection.StackDisplay.from_estimator(stack).scores, stack.oof_results_["score"]
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"refit": False},
        {"passthrough": True},
        {"stack_method": "predict"},
        {"stack_method": "predict", "refit": False},
        {"final_estimator": LogisticRegression()},
        {"final_estimator": RidgeClassifier(), "passthrough": True},
        {"final_estimator": RandomForestClassifier(20, random_state=0), "scoring": "f1_micro"},
    ],
    ids=str,
)
def test_any_members_and_meta_learner_take_labels(settings):
    stack = ske.KFoldStacker(CLASSIFIERS, cv=3, random_state=0, **settings).fit(
        X[:200], LABELS[:200]
    )
    assert stack.score(X[200:], LABELS[200:]) > 0.8
    if hasattr(stack, "decision_function"):
        assert_allclose(stack.decision_function(X) > 0, stack.predict(X))


@pytest.mark.parametrize("method", ["best", "bma", "bmc", "greedy"])
def test_a_blend_finds_the_member_that_is_good_for_all_targets(method):
    for cls, good, poor, y in [
        (ske.KFoldBlender, KNeighborsClassifier(15), DummyClassifier(), LABELS),
        (ske.KFoldBlenderRegressor, REGRESSORS[1][1], DummyRegressor(), Y),
    ]:
        blend = cls([("good", good), ("poor", poor)], method=method, random_state=0).fit(X, y)
        assert blend.weights_[0] > 0.9


def test_a_vote_of_labels():
    blend = ske.KFoldBlender(CLASSIFIERS, method="vote", cv=2).fit(X, LABELS)
    votes = [MultiOutputClassifier(m).fit(X, LABELS).predict(X) for _, m in CLASSIFIERS]
    assert_allclose(outputs(blend, X), np.mean(votes, axis=0))


@pytest.mark.parametrize(
    ("cls", "member", "y"),
    [
        (ske.KFoldBlender, ske.RandomForestOOB(30), LABELS),
        (ske.KFoldBlender, RandomForestClassifier(30, oob_score=True), LABELS),
        (ske.KFoldBlenderRegressor, RandomForestRegressor(30, oob_score=True), Y),
    ],
)
def test_out_of_bag_and_prefit_members(cls, member, y):
    blend = cls([("forest", member)], cv="oob", random_state=0).fit(X, y)
    forest = blend.estimators_[0]
    expected = forest.oob_prediction_ if y is Y else forest.oob_decision_function_[:, 1]
    assert_allclose(blend.oof_predictions_, expected)
    fitted = clone(member).fit(X, y)
    assert_allclose(
        outputs(cls([("forest", fitted)], cv="prefit").fit(X, y), X), outputs(fitted, X)
    )


@pytest.mark.parametrize("labels", [[-1, 1], [False, True]])
def test_a_prefit_member_knows_the_labels_by_name(labels):
    y = np.take(labels, LABELS)
    fitted = KNeighborsClassifier().fit(X, y)
    for method in ("mean", "vote"):
        blend = ske.KFoldBlender([("only", fitted)], cv="prefit", method=method).fit(X, y)
        assert (blend.predict(X) == fitted.predict(X)).all()
        assert set(np.unique(outputs(blend, X)).round(1)) <= {0, 0.2, 0.4, 0.6, 0.8, 1}


@pytest.mark.parametrize(
    "member",
    [
        MultiOutputClassifier(LogisticRegression()),
        ClassifierChain(LogisticRegression()),
        make_pipeline(SelectKBest(k=2), KNeighborsClassifier()),
    ],
    ids=repr,
)
def test_wrappers_and_steps_that_learn_from_one_target(member):
    for model in (ske.KFoldStacker([("only", member)]), ske.BaggingOOB(member, n_estimators=3)):
        assert (model.fit(X, LABELS).predict(X) == LABELS)[:, 0].mean() > 0.9
