"""The members of an ensemble one by one, against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import skensemble as ske
from tests.common import BAGGERS, STUMPS, each, numbers, output, quick, raw_frame, several_targets
from tests.tree.plain import path_of

GRADIENT = [ske.GradientBoostingTree, ske.GradientBoostingTreeRegressor]


@each(BAGGERS + STUMPS + GRADIENT)
def test_an_ensemble_is_a_sequence_of_trees_that_can_be_shown(cls):
    X, y = raw_frame(cls)
    model = quick(cls, n_estimators=4, **{"learning_rate": 1} if cls in GRADIENT else {})
    assert model
    with pytest.raises(NotFittedError):
        len(model)
    assert len(model.fit(X, y)) == len(list(model)) == len(model.estimators_) == 4
    tree = np.ravel(model[2])[0]
    assert ske.inspection.export_text(tree) == ske.inspection.export_text(model, 2)
    assert tree.feature_importances_.sum() == pytest.approx(1)
    assert getattr(model, "n_classes_", 0) == 2 * is_classifier(model)


@pytest.mark.parametrize("n_targets", [1, 3])
@each(BAGGERS)
def test_a_forest_is_the_mean_of_its_trees(cls, n_targets):
    X, y = raw_frame(cls) if n_targets == 1 else several_targets(cls, n_targets)
    model = quick(cls, n_estimators=5).fit(X, y)
    by_tree = [getattr(tree, "predict_proba", tree.predict)(X) for tree in model]
    assert_allclose(np.mean(by_tree, axis=0), output(model, X))
    assert model[0].predict(X).shape == y.shape


def test_paths_are_those_that_the_rows_take():
    X, y = numbers(ske.RandomForestOOB, 80)
    forest = ske.RandomForestOOB(3, random_state=0).fit(X, y)
    paths, starts = forest.decision_path(X)
    for k, tree in enumerate(forest):
        own, expected = tree.decision_path(X), [path_of(tree._model.trees, row) for row in X]
        assert [sorted(row.indices) for row in own] == expected
        assert_array_equal(paths[:, starts[k] : starts[k + 1]].toarray(), own.toarray())
        assert tree.apply(X).tolist() == forest.apply(X)[:, k].tolist() == [p[-1] for p in expected]
        assert tree.get_depth() == max(map(len, expected)) - 1
        assert tree.get_n_leaves() == np.unique(tree.apply(X)).size


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_gradient_boostings_trees_are_scikit_learns(n_classes):
    cls = GRADIENT[not n_classes]
    X, y = numbers(cls, 200, n_classes or 2, noise=2)
    X, peer = (
        X.astype(np.float32),
        ensemble.GradientBoostingClassifier if n_classes else ensemble.GradientBoostingRegressor,
    )
    ours, peer = (
        cls(n_estimators=3, max_depth=1, max_bins=None).fit(X, y),
        peer(n_estimators=3, max_depth=1).fit(X, y),
    )
    assert ours.estimators_.shape == peer.estimators_.shape
    assert_array_equal(ours.apply(X), peer.apply(X))
    for tree, expected in zip(ours.estimators_.flat, peer.estimators_.flat):
        assert_allclose(tree.predict(X), expected.predict(X))


@pytest.mark.parametrize("estimator", [None, DecisionTreeClassifier(max_depth=1)])
def test_adaboosts_members_cast_its_votes(estimator):
    X, y = numbers(ske.AdaBoostStumps)
    y = np.array(["no", "yes"])[y]
    model = ske.AdaBoostStumps(estimator, n_estimators=9).fit(X, y)
    votes = [np.where(stump.predict(X) == "yes", 1, -1) for stump in model]
    assert_allclose(model.estimator_weights_ @ votes, model.decision_function(X))


@each(STUMPS)
def test_staged_scores_end_at_the_score(cls):
    X, y = numbers(cls)
    model, weight = quick(cls, n_estimators=9).fit(X, y), np.arange(len(y)) % 3
    scores = list(model.staged_score(X, y, weight))
    assert (len(scores), scores[-1]) == (len(model), model.score(X, y, weight))
    assert scores[0] < scores[-1]


@each(BAGGERS + STUMPS)
def test_the_template_is_one_unfitted_member_and_a_tree_has_a_score(cls):
    X, y = numbers(cls)
    model = (
        quick(cls, n_estimators=3, max_depth=2) if cls in BAGGERS else quick(cls, n_estimators=3)
    )
    template = model.fit(X, y).estimator_
    with pytest.raises(NotFittedError):
        template.predict(X)
    (tree,) = template.fit(X, y)
    assert tree.get_depth() == model[0].get_depth()
    assert tree.score(X, y) == pytest.approx(template.score(X, y))
    if hasattr(model, "estimator"):
        member = DecisionTreeClassifier() if is_classifier(model) else DecisionTreeRegressor()
        hosting = model.set_params(estimator=member.set_params(max_depth=4)).fit(X, y)
        assert hosting.estimator_.get_params() == member.get_params()
