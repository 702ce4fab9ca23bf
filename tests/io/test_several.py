"""Models with several outputs: exported, explained, and predicted by every method."""

import numpy as np
import onnxruntime
import pytest
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import skensemble as ske
from tests.common import outputs, several_targets

VECTOR = {"multi_strategy": "multi_output_tree"}
QUANTILES = {"loss": "quantile", "quantile": [0.9, 0.45, 0.5], "learning_rate": 1.0}
MODELS = [
    *(cls(**own) for cls in (ske.NewtonBoost, ske.NewtonBoostRegressor) for own in ({}, VECTOR)),
    ske.NewtonBoostRegressor(loss="poisson", **VECTOR),
    ske.NewtonBoostRegressor(**QUANTILES, **VECTOR),
    ske.GradientBoostingTreeRegressor(**QUANTILES),
    ske.RandomForestOOB(),
    ske.RandomForestOOBRegressor(),
]


@pytest.fixture(params=MODELS, ids=repr)
def fitted(request):
    model = request.param.set_params(n_estimators=12, random_state=0)
    X, Y = several_targets(type(model), 3)
    X, Y = X[["size", "count", "a", "b"]].astype(float).to_numpy(), abs(Y)
    return model.fit(X, Y[:, 0] if has_quantiles(model) else Y), X


def has_quantiles(model):
    return getattr(model, "loss", None) == "quantile"


def test_onnx(fitted):
    model, X = fitted
    session = onnxruntime.InferenceSession(ske.io.to_onnx(model, X).SerializeToString())
    found = session.run(None, {"X": X})
    assert_allclose(found[-1], outputs(model, X), atol=1e-9)
    if is_classifier(model):
        is_clear = abs(found[-1] - 0.5) > 1e-9
        assert_array_equal(found[0][is_clear], model.predict(X)[is_clear])


def test_treelite(fitted):
    model, X = fitted
    if has_quantiles(model):
        with pytest.raises(ValueError, match="cannot sort quantiles"):
            ske.io.to_treelite(model)
        return
    found = treelite.gtil.predict(ske.io.to_treelite(model), ske.io.encode(model, X))
    assert_allclose(found[:, :, 0], outputs(model, X), atol=1e-9)


def test_shapley_values_add_up_for_each_output(fitted):
    model, X = fitted
    found = ske.inspection.shap_values(model, X)
    raw = model.decision_function(X) if isinstance(model, ske.NewtonBoost) else outputs(model, X)
    raw = np.log(raw) if getattr(model, "loss", None) == "poisson" else raw
    assert found.values.shape == (len(X), 4, 3)
    assert_allclose(found.base_values + found.values.sum(axis=1), raw, atol=1e-9)
    assert "?" in ske.inspection.export_text(model)


def test_few_rows_and_many_get_the_same(fitted, tmp_path):
    model, X = fitted
    ske.io.save(model, tmp_path / "model")
    expected = outputs(ske.io.load(tmp_path / "model"), X)
    assert_array_equal(outputs(model, X[:1]), expected[:1])
    assert_array_equal(outputs(model, np.tile(X, (20, 1))), np.tile(expected, (20, 1)))
