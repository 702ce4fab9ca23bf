import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_iris, load_wine, make_hastie_10_2
from sklearn.ensemble import AdaBoostClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skensemble import AdaBoostStumps, AdaBoostStumpsRegressor
from skensemble._model.median import RunningMedian
from tests.common import numbers, output
from tests.tree.plain import all_splits


def weighted_rows(n_classes):
    """Return rows whose weights are continuous, so that no two stumps tie."""
    X, y = numbers(AdaBoostStumps, 60, n_classes, noise=1.5)
    return X[:, :2], y, np.random.default_rng(0).uniform(1, 2, 60)


@pytest.mark.parametrize(("n_classes", "rate"), [(2, 1), (2, 0.5), (3, 1)])
def test_samme_follows_the_formulas(n_classes, rate):
    X, y, start = weighted_rows(n_classes)
    model = AdaBoostStumps(n_estimators=12, learning_rate=rate).fit(X, y, start)
    weight, votes = start / start.sum(), np.zeros((60, n_classes))
    for number, probabilities in enumerate(model.staged_predict_proba(X)):
        stumps = [
            np.where(m, *(np.bincount(y, weight * side).argmax() for side in (m, ~m)))
            for m in all_splits(X, {})
        ]
        stump = min(stumps, key=lambda labels: weight @ (labels != y))
        error = weight @ (stump != y)
        alpha = rate * (np.log((1 - error) / error) + np.log(n_classes - 1)) / 2
        weight = weight * np.exp(2 * alpha * (stump != y))
        weight /= weight.sum()
        votes[np.arange(60), stump] += alpha
        assert model.estimator_errors_[number] == pytest.approx(error)
        assert model.estimator_weights_[number] == pytest.approx(alpha)
        if n_classes == 2:  # With more, stumps can differ only on rows that all get wrong.
            assert_allclose(probabilities, softmax(2 * votes, axis=1))


def test_real_adaboost_follows_the_formulas():
    X, y, start = weighted_rows(2)
    model = AdaBoostStumps(n_estimators=8, algorithm="real").fit(X, y, start)
    weight, total = start / start.sum(), 0
    for found in model.staged_decision_function(X):
        sides = [np.array([np.bincount(y, weight * s) for s in (m, ~m)]) for m in all_splits(X, {})]
        best = np.argmin([np.sqrt(sums.prod(axis=1)).sum() for sums in sides])
        scores = np.log((sides[best][:, 1] + 1 / 60) / (sides[best][:, 0] + 1 / 60)) / 2
        output = np.where(list(all_splits(X, {}))[best], *scores)
        weight = weight * np.exp(-(2 * y - 1) * output)
        weight, total = weight / weight.sum(), total + output
        assert_allclose(found, total)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_the_formulas(loss):
    X, y = numbers(AdaBoostStumpsRegressor, 80)
    X = X.astype(np.float32)
    model = AdaBoostStumpsRegressor(n_estimators=6, loss=loss).fit(X, y)
    weight, outputs, alphas = np.full(80, 1 / 80), [], []
    for _ in range(model.n_estimators_):
        outputs.append(DecisionTreeRegressor(max_depth=1).fit(X, y, weight).predict(X))
        share = abs(outputs[-1] - y) / abs(outputs[-1] - y).max()
        losses = {"linear": share, "square": share**2, "exponential": 1 - np.exp(-share)}[loss]
        beta = (weight @ losses) / (1 - weight @ losses)
        alphas.append(np.log(1 / beta))
        weight = weight * beta ** (1 - losses) / (weight @ beta ** (1 - losses))
    assert model.n_estimators_ > 3
    assert_allclose(model.estimator_weights_, alphas)
    assert_allclose(
        model.predict(X), np.quantile(outputs, 0.5, 0, weights=alphas, method="inverted_cdf")
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_hosted_tree_matches_scikit_learn(n_classes):
    X, y, weight = weighted_rows(n_classes)
    tree = DecisionTreeClassifier(max_depth=1)
    ours, theirs = (
        cls(tree, n_estimators=15).fit(X, y, weight) for cls in (AdaBoostStumps, AdaBoostClassifier)
    )
    assert_allclose(2 * ours.estimator_weights_, theirs.estimator_weights_)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)


@pytest.mark.parametrize(("algorithm", "most"), [("discrete", 0.145), ("real", 0.065)])
def test_nested_spheres(algorithm, most):
    X, y = make_hastie_10_2(12_000, random_state=1)
    model = AdaBoostStumps(n_estimators=400, algorithm=algorithm).fit(X[:2000], y[:2000])
    assert 1 - model.score(X[2000:], y[2000:]) <= most


@pytest.mark.parametrize("algorithm", ["discrete", "real"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_bound_holds_and_margins_agree_with_predictions(algorithm, n_classes):
    X, y = load_wine(return_X_y=True)
    y = y % n_classes
    model = AdaBoostStumps(algorithm=algorithm).fit(X, y)
    errors = np.array([(labels != y).mean() for labels in model.staged_predict(X)])
    assert (errors <= model.training_error_bound_).all()
    assert errors[-1] < 0.02 < errors[0]
    margins = model.margins(X, y)
    assert_array_equal(margins > 0, model.predict(X) == y)
    assert abs(margins).max() <= 1
    if (algorithm, n_classes) == ("discrete", 2):
        eps = model.estimator_errors_
        assert_allclose(model.training_error_bound_, np.cumprod(2 * np.sqrt(eps * (1 - eps))))
        assert_allclose(
            margins, (2 * y - 1) * model.decision_function(X) / model.estimator_weights_.sum()
        )


@pytest.mark.parametrize("algorithm", ["discrete", "real"])
def test_ten_thousand_rounds_stay_finite(algorithm):
    X = np.random.default_rng(0).normal(size=(30, 2))
    y = X.sum(axis=1) > 0
    model = AdaBoostStumps(n_estimators=10_000, algorithm=algorithm).fit(X, y)
    assert model.n_estimators_ == 10_000
    assert (model.estimator_errors_ > 0).all()
    assert np.isfinite(model.decision_function(X)).all()
    assert model.score(X, y) == 1


def test_a_perfect_learner_decides_alone_and_chance_stops():
    perfect = AdaBoostStumps().fit([[0], [1]], ["a", "b"])
    assert perfect.n_estimators_ == 1
    assert_allclose(perfect.predict_proba([[0], [1]]), np.eye(2), atol=1e-12)
    xor = AdaBoostStumps().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert xor.n_estimators_ == 1
    assert_allclose(xor.predict_proba([[0, 0]]), 0.5)


@pytest.mark.parametrize("algorithm", ["discrete", "real"])
def test_a_learner_without_weights_is_resampled(algorithm):
    X, y = load_iris(return_X_y=True)
    model = AdaBoostStumps(
        KNeighborsClassifier(25), n_estimators=8, algorithm=algorithm, random_state=0
    )
    assert model.fit(X, y).score(X, y) > 0.9
    assert len({member._fit_X.tobytes() for member in model.estimators_}) == model.n_estimators_ > 1


def test_a_pipeline_gets_texts_and_weights():
    texts, y = ["good film", "bad film", "good plot", "bad plot", "so so"] * 6, [1, 0, 1, 0, 1] * 6
    model = AdaBoostStumps(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, y)
    assert model.predict(["good", "bad"]).tolist() == [1, 0]


def test_unsuitable_learners_are_refused():
    with pytest.raises(ValueError, match="needs predict_proba"):
        AdaBoostStumps(LinearSVC(), algorithm="real").fit(np.eye(2), [0, 1])
    with pytest.raises(ValueError, match="must be a classifier"):
        AdaBoostStumps(Ridge()).fit(np.eye(2), [0, 1])


@given(st.integers(0, 10**6), st.booleans())
def test_the_running_median_is_that_of_all_rounds_so_far(seed, has_ties):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(40, 5)), rng.lognormal(size=40)
    if has_ties:
        values, weights = values.round(), np.ceil(weights)
    median = RunningMedian(5)
    for n in range(1, 41):
        median.add(values[n - 1], weights[n - 1])
        expected = np.quantile(values[:n], 0.5, 0, weights=weights[:n], method="inverted_cdf")
        assert_array_equal(median.medians, expected)


@pytest.mark.parametrize("rate", [3, 10, 100])
@pytest.mark.parametrize(
    "model",
    [AdaBoostStumps(), AdaBoostStumps(algorithm="real"), AdaBoostStumpsRegressor()],
    ids=repr,
)
def test_high_rates_stay_finite(model, rate):
    for seed in range(5):
        X, y = numbers(type(model), seed=seed)
        model.set_params(learning_rate=rate, n_estimators=500).fit(X, y)
        found = model.estimator_weights_, model.feature_importances_, output(model, X).ravel()
        assert np.isfinite(np.concatenate(found)).all()
