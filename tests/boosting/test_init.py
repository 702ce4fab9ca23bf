"""Gradient boosting that starts from another estimator."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import skensemble as ske
from skensemble import GradientBoostingTree, GradientBoostingTreeRegressor
from tests.common import numbers, output, raw_frame

X, Y = numbers(GradientBoostingTreeRegressor, 240, noise=2)
X = X.astype(np.float32)


@pytest.mark.parametrize("start", ["estimator", "zero", None])
@pytest.mark.parametrize(
    ("n_classes", "loss"),
    [(0, "squared_error"), (2, "log_loss"), (2, "exponential"), (3, "log_loss")],
)
def test_the_model_and_its_start_are_scikit_learns(n_classes, loss, start):
    classes = GradientBoostingTree, GradientBoostingClassifier
    ours, peer = (
        classes if n_classes else (GradientBoostingTreeRegressor, GradientBoostingRegressor)
    )
    y, weight = numbers(ours, 240, n_classes or 2, noise=2)[1], np.linspace(0.5, 1.5, 240)
    linear = GaussianNB() if n_classes else Ridge()
    settings = {"init": linear if start == "estimator" else start, "loss": loss, "max_depth": 1}
    ours = ours(n_estimators=6, max_bins=None, **settings).fit(X, y, weight)
    peer = peer(n_estimators=6, **settings).fit(X, y, weight)
    assert_allclose(output(ours, X), output(peer, X), atol=1e-4)
    assert_allclose(output(ours, X[:1]), output(peer, X[:1]), atol=1e-4)
    assert_allclose([*ours.staged_predict(X)][2], [*peer.staged_predict(X)][2], atol=1e-4)
    if start == "zero":
        assert ours.init_ == "zero"
    else:
        assert_allclose(output(ours.init_, X), output(peer.init_, X), atol=1e-4)


def test_the_start_does_not_learn_the_validation_rows():
    model = GradientBoostingTreeRegressor(init=KNeighborsRegressor(1), validation_fraction=0.25)
    assert model.fit(X, Y).init_.n_samples_fit_ == 180
    assert model.validation_score_.max() < -1


def test_a_start_on_a_raw_frame_is_saved_and_kept_in_a_warm_start(tmp_path):
    frame, y = raw_frame(GradientBoostingTreeRegressor)
    settings = {"init": make_pipeline(ske.TableEncoder(), Ridge()), "random_state": 0}
    whole = GradientBoostingTreeRegressor(n_estimators=6, **settings).fit(frame, y)
    half = GradientBoostingTreeRegressor(n_estimators=3, warm_start=True, **settings).fit(frame, y)
    ske.io.save(pickle.loads(pickle.dumps(half)), tmp_path / "half.skops")
    resumed = ske.io.load(tmp_path / "half.skops").set_params(n_estimators=6).fit(frame, y)
    assert_allclose(resumed.predict(frame), whole.predict(frame))
    assert not hasattr(whole.set_params(init=None).fit(frame, y), "_initial")


def test_log_links_offsets_and_quantiles_start_from_it_too():
    counts, exposure = np.random.default_rng(0).poisson(np.exp(Y / 4)), np.linspace(-1, 1, 240)
    still = GradientBoostingTreeRegressor(n_estimators=1, learning_rate=1e-9)
    still.set_params(loss="poisson", init=PoissonRegressor(alpha=0, tol=1e-9)).fit(X, counts)
    assert_allclose(still.predict(X, exposure), still.init_.predict(X) * np.exp(exposure), 1e-4)
    still.set_params(loss="quantile", quantile=[0.2, 0.8], init=Ridge()).fit(X, Y)
    assert_allclose(still.predict(X).T, [still.init_.predict(X)] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GradientBoostingTree(init=Ridge()), "must be a classifier"),
        (GradientBoostingTree(init=LinearSVC()), "needs predict_proba"),
        (
            GradientBoostingTreeRegressor(
                loss="poisson", init=DummyRegressor(strategy="constant", constant=-1)
            ),
            "positive",
        ),
    ],
)
def test_a_start_that_gives_no_scores_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, (Y > 0).astype(int))


@pytest.mark.parametrize("use", [ske.inspection.shap_values, ske.io.to_onnx])
def test_tools_for_sums_of_trees_do_not_leave_the_start_out(use):
    with pytest.raises(TypeError, match="init"):
        use(GradientBoostingTreeRegressor(init=Ridge(), n_estimators=2).fit(X, Y), X)


@pytest.mark.parametrize("max_features", [None, "sqrt", 0.8, 1])
def test_the_number_of_features_per_split_is_scikit_learns(max_features):
    ours, peer = (
        cls(n_estimators=1, max_features=max_features).fit(X, Y).max_features_
        for cls in (GradientBoostingTreeRegressor, GradientBoostingRegressor)
    )
    assert ours == peer
