"""Explanations and exports of our estimators inside other libraries' wrappers."""

import imblearn.pipeline
import numpy as np
import onnxruntime
import pytest
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skensemble as ske
from skensemble.inspection import shap_values
from tests.common import numbers

X, CODES = numbers(ske.NewtonBoost, noise=2)
LABELS = np.array(["no", "yes"])[CODES]


def booster():
    return ske.GradientBoostingTree(n_estimators=10)


def total(found):
    return found.base_values + found.values.sum(axis=1)


def exported_labels(model):
    session = onnxruntime.InferenceSession(ske.io.to_onnx(model, X).SerializeToString())
    return session.run(None, {"X": X})[0]


@pytest.mark.parametrize(
    "model",
    [
        FixedThresholdClassifier(booster()),
        FixedThresholdClassifier(booster(), threshold=0.7),
        FixedThresholdClassifier(booster(), threshold=0.7, pos_label="no"),
        FixedThresholdClassifier(
            booster(), threshold=0.4, pos_label="no", response_method="decision_function"
        ),
        TunedThresholdClassifierCV(booster(), scoring=make_scorer(f1_score, pos_label="no"), cv=2),
        TunedThresholdClassifierCV(booster(), cv=2, response_method="decision_function"),
    ],
    ids=repr,
)
def test_a_threshold_is_seen_through_and_sets_the_exported_label(model):
    model.fit(X, LABELS)
    assert_allclose(total(shap_values(model, X)), model.decision_function(X))
    assert_array_equal(exported_labels(model), model.predict(X))


def test_a_threshold_around_a_pipeline_or_in_one():
    pytest.importorskip("skl2onnx", exc_type=ImportError)
    for model in (
        FixedThresholdClassifier(make_pipeline(StandardScaler(), booster()), threshold=0.7),
        make_pipeline(StandardScaler(), FixedThresholdClassifier(booster(), threshold=0.7)),
    ):
        assert_array_equal(exported_labels(model.fit(X, LABELS)), model.predict(X))


def test_imbalanced_learns_samplers_are_skipped():
    sampler = RandomUnderSampler(sampling_strategy={"no": 60, "yes": 90}, random_state=0)
    model = imblearn.pipeline.make_pipeline(StandardScaler(), sampler, booster()).fit(X, LABELS)
    assert_allclose(total(shap_values(model, X)), model.decision_function(X))
    assert_array_equal(exported_labels(model), model.predict(X))


def test_calibration_and_a_transformed_target_say_what_is_explained():
    model = CalibratedClassifierCV(make_pipeline(StandardScaler(), booster()), cv=3).fit(X, LABELS)
    found = shap_values(model, X, background=X[:5])
    scores = [own.estimator.decision_function(X) for own in model.calibrated_classifiers_]
    assert_allclose(total(found), np.mean(scores, axis=0))
    assert "before calibration, as a mean of 3 models" in found.explains

    model = TransformedTargetRegressor(
        ske.RandomForestOOBRegressor(5), func=np.log, inverse_func=np.exp
    )
    found = shap_values(model.fit(X, np.exp(X[:, 0])), X)
    assert_allclose(np.exp(total(found)), model.predict(X))
    assert "transformed target" in found.explains
