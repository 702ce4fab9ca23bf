"""What a stack does for other libraries' models."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import skensemble as ske
from tests.common import numbers, raw_frame


@pytest.mark.parametrize(
    "member", [LogisticRegression(), LGBMClassifier(), XGBClassifier()], ids=type
)
def test_a_member_that_fails_on_text_is_told_of_the_encoder(member):
    X, y = raw_frame(ske.KFoldStacker)
    for model in (ske.KFoldStacker([("only", member)]), ske.BaggingOOB(member)):
        with pytest.raises((ValueError, TypeError), match="TableEncoder"):
            model.fit(X, y)


def test_other_failures_are_not():
    with pytest.raises(ValueError, match="'C' parameter") as caught:
        ske.KFoldStacker([("only", LogisticRegression(C=-1))]).fit(*numbers(ske.KFoldStacker))
    assert "TableEncoder" not in str(caught.value)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "member",
    [
        LGBMClassifier(n_estimators=999, early_stopping_rounds=5, verbose=-1),
        XGBClassifier(n_estimators=999, early_stopping_rounds=5),
    ],
    ids=type,
)
def test_boosters_stop_early_behind_an_encoder(member, weighted, capsys):
    X, y = raw_frame(ske.KFoldStacker, 600)
    pipeline = make_pipeline(ske.TableEncoder(output="trees"), member)
    weight, labels = 1 + np.arange(600) % 2 if weighted else None, np.array(["no", "yes"])[y]
    stack = ske.KFoldStacker([("only", pipeline)], cv=3).fit(X, labels, weight)
    (curves,) = stack.estimators_[0][-1].evals_result_.values()
    assert 5 < len(*curves.values()) < 300
    assert stack.oof_results_["score"][0] > -0.4
    assert capsys.readouterr().out == ""


class Spy(RegressorMixin, BaseEstimator):
    """X holds each row's group."""

    def __init__(self, early_stopping_rounds=1):
        self.early_stopping_rounds = early_stopping_rounds

    def fit(self, X, y, eval_set=None):
        self.trained_, self.stopped_ = set(X[:, 0]), set(eval_set[0][0][:, 0])
        return self

    def predict(self, X):
        return np.isin(X[:, 0], [*self.trained_, *self.stopped_]) * 1.0


def test_the_rows_to_stop_on_are_neither_trained_on_nor_predicted():
    groups = np.arange(300) % 50
    stack = ske.KFoldBlenderRegressor([("spy", Spy())], refit=False)
    stack.fit(groups[:, None], np.arange(300), groups=groups)
    assert not stack.oof_predictions_.any()
    for spy in stack.estimators_[0].estimators_:
        assert (len(spy.trained_), len(spy.stopped_ - spy.trained_)) == (36, 4)


class Copying(Ridge):
    """Like CatBoost, it reports a copy of a list that it was given."""

    def get_params(self, deep=True):
        return {"alpha": list(self.alpha)}


def test_a_member_that_cannot_be_cloned_gets_advice():
    with pytest.raises(ValueError, match=r"'only' cannot be copied.*as a tuple"):
        ske.KFoldStackerRegressor([("only", Copying([1]))]).fit(*numbers(ske.KFoldStackerRegressor))


@pytest.mark.parametrize("cls", [ske.KFoldStacker, ske.KFoldBlenderRegressor])
def test_the_default_members_give_the_default_stack(cls):
    X, y = numbers(cls, 60)
    members = ske.default_members(regression=cls is ske.KFoldBlenderRegressor)
    fits = [cls(own, cv=2, random_state=0).fit(X, y) for own in (members, None)]
    assert_array_equal(fits[0].oof_predictions_, fits[1].oof_predictions_)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (list("ab") * 30, ["bayes", "ridge"]),
        (list("abc") * 20, ["bayes_a", "bayes_b", "bayes_c", "ridge"]),
        (np.eye(2, dtype=int)[[0, 1] * 30], ["bayes_0", "bayes_1", "ridge_0", "ridge_1"]),
    ],
)
def test_out_of_fold_columns_have_names(y, expected):
    stack = ske.KFoldStacker([("bayes", GaussianNB()), ("gone", "drop"), ("ridge", Ridge())])
    stack.fit(numbers(ske.KFoldStacker, 60)[0], y)
    assert stack.oof_feature_names_.tolist() == expected
    assert stack.oof_predictions_.shape[1] == len(expected)


def test_keywords_reach_the_meta_learner_as_in_scikit_learn():
    X, y = numbers(ske.KFoldStackerRegressor)
    settings = {
        "estimators": [("ridge", Ridge())],
        "final_estimator": BayesianRidge(),
        "cv": KFold(),
    }
    found = ske.KFoldStackerRegressor(**settings).fit(X, y).predict(X, return_std=True)
    assert_allclose(found, StackingRegressor(**settings).fit(X, y).predict(X, return_std=True))


@pytest.mark.parametrize("booster", [LGBMClassifier(verbose=-1), XGBClassifier()])
def test_odd_categories_give_names_that_boosters_take(booster):
    X = pd.DataFrame({"band": ["<5 [a]", 'a:b,"c"', "{>5}"] * 40})
    pipeline = make_pipeline(ske.TableEncoder(), booster).set_output(transform="pandas")
    assert pipeline.fit(X, [0, 1, 1] * 40).predict(X[:3]).tolist() == [0, 1, 1]


@pytest.mark.parametrize("class_weight", [None, {"no": 1, "yes": 2}])
def test_lightgbm_stops_early_on_text_labels(class_weight):
    X, y = numbers(ske.KFoldStacker)
    booster = LGBMClassifier(early_stopping_rounds=2, class_weight=class_weight, verbose=-1)
    labels = np.array(["no", "yes"])[y]
    assert ske.KFoldStacker([("only", booster)], cv=2).fit(X, labels).score(X, labels) > 0.8


def test_an_export_of_the_encoder_is_refused_by_name():
    X, y = numbers(ske.GradientBoostingTree)
    pipeline = make_pipeline(ske.TableEncoder(), ske.GradientBoostingTree(n_estimators=2))
    with pytest.raises(TypeError, match="TableEncoder and stacks cannot be exported"):
        ske.io.to_onnx(pipeline.fit(X, y), X)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_default_meta_learner_has_scores_behind_its_probabilities(n_classes):
    X, y = numbers(ske.KFoldStacker, 120, n_classes)
    stack = ske.KFoldStacker([("linear", LogisticRegression())]).fit(X, y)
    scores = stack.decision_function(X)
    scores = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
    np.testing.assert_allclose(softmax(scores, axis=1), stack.predict_proba(X))
