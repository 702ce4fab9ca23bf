"""The auto preset's splits on weighted sums of columns."""

import copy

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss, mean_poisson_deviance, root_mean_squared_error

import skensemble as ske
from skensemble import NewtonBoost, NewtonBoostRegressor
from skensemble.inspection import export_text, shap_interaction_values, shap_values, tree_table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4000, 6))
SIGNAL = np.sin(X[:, :3].sum(axis=1)) + np.tanh(X[:, 0] - X[:, 3] + X[:, 4])
Y = SIGNAL + 0.1 * RNG.normal(size=4000)
FRAME = pd.DataFrame(X * [1, 10, 100, 1, 1, 1] + 5, columns=[*"abcde", "idle"])


def is_oblique(model):
    return any(own["oblique_splits"] and own["weight"] for own in model.settings_)


@pytest.fixture(scope="module")
def model():
    return NewtonBoostRegressor(random_state=0).fit(FRAME[:1500], Y[:1500])


@pytest.mark.parametrize("task", ["numbers", "two", "three", "counts"])
def test_a_slanted_surface_is_learned_far_better(task):
    offset = RNG.normal(size=4000)
    table, settings = X, {}
    y = {"two": Y > 0, "three": np.digitize(Y, [-0.5, 0.5]), "numbers": Y}.get(task)
    if task == "counts":
        y, table = RNG.poisson(np.exp(SIGNAL + offset + 4)), np.column_stack([X, offset])
        settings = {"loss": "poisson", "offset_column": 6}

    def loss(oblique_splits):
        cls = NewtonBoost if task in ("two", "three") else NewtonBoostRegressor
        model = cls(oblique_splits=oblique_splits, random_state=0, **settings)
        assert is_oblique(model.fit(table[:1500], y[:1500])) == bool(oblique_splits)
        if cls is NewtonBoost:
            return log_loss(y[1500:], model.predict_proba(table[1500:]))
        metric = mean_poisson_deviance if settings else root_mean_squared_error
        return metric(y[1500:], model.predict(table[1500:]))

    assert loss("auto") < 0.8 * loss(False)


@pytest.mark.parametrize("n_idle", [0, 40])
def test_steps_along_the_columns_lose_little(n_idle):
    table = np.column_stack([X, RNG.normal(size=(4000, n_idle))])
    y = (X[:, 0] > 0.5) * 2.0 + (X[:, 1] > 0) * (X[:, 2] < 0) + RNG.normal(size=4000)
    oblique, plain = (
        root_mean_squared_error(y[1500:], own.fit(table[:1500], y[:1500]).predict(table[1500:]))
        for own in (NewtonBoostRegressor(oblique_splits=v, random_state=0) for v in ("auto", False))
    )
    assert oblique < 1.015 * plain


def test_columns_that_say_nothing_get_no_directions():
    kind = RNG.integers(5, size=4000)
    model = NewtonBoostRegressor(random_state=0, categorical_features=[6])
    assert not is_oblique(model.fit(np.column_stack([X, kind]), kind + RNG.normal(size=4000)))


def test_constraints_hold():
    model = NewtonBoostRegressor(monotonic_cst={0: 1}, random_state=0).fit(X[:1500], Y[:1500])
    along = [model.predict(np.where(np.arange(6), X[:200], x)) for x in np.linspace(-3, 3, 20)]
    assert is_oblique(model)
    assert np.diff(along, axis=0).min() > -1e-12
    for limit in ({"interaction_cst": "pairwise"}, {"max_depth": 1}, {"max_leaf_nodes": 2}):
        assert not is_oblique(NewtonBoostRegressor(n_estimators=5, **limit).fit(X, Y))


def test_layout_and_precision_do_not_matter():
    table = (X * (abs(X) > 0.5)).astype(np.float32)[:600]
    forms = table, table.astype(float, order="F"), sparse.csr_array(table)
    models = [NewtonBoostRegressor(random_state=0).fit(own, Y[:600]) for own in forms]
    assert is_oblique(models[0])
    for model, own in zip(models, forms):
        assert_array_equal(model.predict(own), models[0].predict(table))
        assert_allclose(model.predict(own[:1]), models[0].predict(table)[:1], atol=1e-12)


@pytest.mark.parametrize("background", [None, FRAME[:20]])
def test_shapley_values_add_up_and_spare_an_idle_column(model, background):
    found = shap_values(model, FRAME[:200], background=background)
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(FRAME[:200]))
    sizes = abs(found.values).mean(axis=0)
    assert sizes[-1] < 0.15 * sizes[:-1].min()
    assert model.feature_importances_[-1] < 0.01
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_interaction_values_add_up_to_shapley_values(model):
    pairs = shap_interaction_values(model, FRAME[:3]).values
    assert_allclose(pairs.sum(axis=2), shap_values(model, FRAME[:3]).values, atol=1e-10)
    assert_allclose(pairs, pairs.swapaxes(1, 2), atol=1e-10)


def test_a_linear_targets_shapley_values_are_its_terms():
    terms = X * [3, -2, 1, 0, 0, 0]
    model = NewtonBoostRegressor(random_state=0).fit(X, terms.sum(axis=1))
    assert is_oblique(model)
    assert abs(shap_values(model, X[:100]).values - terms[:100]).mean() < 0.2 * abs(terms).mean()


def test_a_sum_is_printed_in_the_users_units(model):
    nodes, encoded = tree_table(model), ske.io.encode(model, FRAME)
    features = model._model.trees.nodes["feature"]
    for k in np.unique(features, return_index=True)[1][6:]:
        by_formula = FRAME.eval(nodes["feature"][k].replace("×", "*"))
        is_inside = (FRAME[:300].min() <= FRAME) & (FRAME[:300].max() >= FRAME)
        assert (
            abs(by_formula - encoded[:, features[k]])[is_inside.all(axis=1)].quantile(0.99) < 1e-4
        )
    assert " + 3 more <= " in export_text(model, nodes["tree"][k])


def test_exports_predict_the_same(model):
    table = FRAME.mask(RNG.random(FRAME.shape) < 0.05).mask(FRAME > 250, np.inf)
    session = onnxruntime.InferenceSession(ske.io.to_onnx(model, table).SerializeToString())
    found = session.run(None, {name: own.to_numpy()[:, None] for name, own in table.items()})[0]
    assert_allclose(found[:, 0], model.predict(table), atol=1e-9)
    exported = ske.io.to_treelite(model)
    found = treelite.gtil.predict(exported, ske.io.encode(model, table))
    assert_allclose(found.ravel(), model.predict(table), atol=1e-9)
    assert np.isnan(treelite.gtil.predict(exported, table.to_numpy())).all()


def test_a_counter_is_not_followed_beyond_its_training_range():
    table, y = np.column_stack([np.arange(4000), X]), Y + 3 * np.minimum(np.arange(4000) / 2000, 1)
    model = NewtonBoostRegressor(random_state=0).fit(table[:2000], y[:2000])
    assert is_oblique(model)
    assert model.score(table[2000:], y[2000:]) > 0.85


def test_a_warm_start_keeps_the_directions(model):
    resumed = copy.copy(model).set_params(warm_start=True, early_stopping=False)
    resumed.set_params(n_estimators=model.n_estimators_ + 3).fit(FRAME[:1500], Y[:1500])
    assert_allclose([*resumed.staged_predict(FRAME[:9])][-4], model.predict(FRAME[:9]))


@pytest.mark.parametrize("tree_method", ["hist", "exact", "approx"])
def test_every_grower_splits_along_directions(tree_method, monkeypatch):
    monkeypatch.setattr("skensemble._tree.growers.layout.MAX_COPIED_CELLS", 0)
    settings = {"tree_method": tree_method, "splitter": "best", "max_depth": 4, "random_state": 0}
    errors = [
        root_mean_squared_error(Y[600:], model.fit(X[:600], Y[:600]).predict(X[600:]))
        for own in ("auto", False)
        for model in [NewtonBoostRegressor(oblique_splits=own, n_estimators=60, **settings)]
    ]
    assert errors[0] < 0.7 * errors[1]


def test_a_scorer_gets_the_rows_of_its_targets():
    def scoring(model, rows, y):
        assert_array_equal(Y[rows.index], y)
        return -root_mean_squared_error(y, model.predict(rows))

    model = NewtonBoostRegressor(scoring=scoring, n_estimators=30, random_state=0)
    assert is_oblique(model.fit(FRAME[:3000], Y[:3000]))


def test_a_large_array_is_predicted_in_blocks_to_the_same_values(monkeypatch):
    model = NewtonBoostRegressor(n_estimators=30, random_state=0).fit(X, Y)
    whole = model.predict(X)
    monkeypatch.setattr("skensemble._estimator.predicting._ROWS_TO_DERIVE", 1333)
    assert is_oblique(model)
    assert_array_equal(model.predict(X), whole)
