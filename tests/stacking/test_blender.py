import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skensemble import KFoldBlender, KFoldBlenderRegressor
from tests.common import numbers


class Column(BaseEstimator):
    """A member whose answers are a column of X, so that tests can choose them."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        return self


class Chance(ClassifierMixin, Column):
    def predict_proba(self, X):
        return np.column_stack([1 - X[:, self.column], X[:, self.column]])


class Guess(RegressorMixin, Column):
    def predict(self, X):
        return X[:, self.column]


def weights(cls, X, y, sample_weight=None, **params):
    member = Chance if cls is KFoldBlender else Guess
    members = [(f"m{k}", member(k)) for k in range(X.shape[1])]
    return cls(members, cv="insample", random_state=0, **params).fit(X, y, sample_weight).weights_


CHANCES, LABELS = np.array([[0.9, 0.6], [0.2, 0.5], [0.4, 0.7]]), [1, 0, 1]
GUESSES, TARGETS = np.array([[1.0, 2], [-1, 2], [1, -2], [1, 2]]), np.zeros(4)


def test_averaging_is_prior_times_likelihood():
    first, second = 0.9 * 0.8 * 0.4, 0.6 * 0.5 * 0.7
    assert_allclose(
        weights(KFoldBlender, CHANCES, LABELS, method="bma")[0], first / (first + second)
    )
    for prior in ([1, 3], {"m1": 3}):
        found = weights(KFoldBlender, CHANCES, LABELS, method="bma", prior=prior)
        assert_allclose(found[0], first / (first + 3 * second))
    found = weights(KFoldBlender, CHANCES, LABELS, [2, 1, 1], method="bma")
    # Weights shift the evidence among the three rows, and add none.
    assert_allclose(found[0] / found[1], (0.9 * first / (0.6 * second)) ** (3 / 4))
    # The residual variances are 1 and 4, and the likelihood goes as variance ** (-n / 2).
    assert_allclose(
        weights(KFoldBlenderRegressor, GUESSES, TARGETS, method="bma"), [16 / 17, 1 / 17]
    )


@pytest.mark.parametrize(
    ("cls", "X", "y", "likelihood"),
    [
        (KFoldBlender, CHANCES, LABELS, lambda p: p[0] * (1 - p[1]) * p[2]),
        (KFoldBlenderRegressor, GUESSES, TARGETS, lambda residuals: np.mean(residuals**2) ** -2),
    ],
)
def test_combination_is_the_posterior_mean_of_the_weights(cls, X, y, likelihood):
    def moment(power):
        return quad(lambda w: w**power * (1 - w) * likelihood(X @ [w, 1 - w]), 0, 1)[0]

    found = weights(cls, X, y, method="bmc", prior=[1, 2], n_draws=200_000)
    assert_allclose(found, [moment(1) / moment(0), 1 - moment(1) / moment(0)], atol=0.003)


@pytest.mark.parametrize("method", ["bma", "bmc"])
def test_likelihoods_of_many_rows_do_not_underflow(method):
    X, y = np.tile(CHANCES, (3000, 1)), LABELS * 3000
    found = weights(KFoldBlender, X, y, method=method)
    assert found.sum() == pytest.approx(1)
    assert found[0] > 0.5


def test_greedy_selection_finds_the_mix_that_cancels():
    errors = np.random.default_rng(0).normal(size=50)
    y = np.arange(50.0)
    X = y[:, None] + np.column_stack([errors, -3 * errors, 9 + 0 * errors])
    for scoring in (None, "neg_mean_absolute_error", lambda m, X, y: -abs(m.predict(X) - y).max()):
        assert_allclose(weights(KFoldBlenderRegressor, X, y, scoring=scoring), [0.75, 0.25, 0])
    assert_array_equal(weights(KFoldBlenderRegressor, X, y, method="best"), [1, 0, 0])


def test_best_follows_the_scorer():
    X = np.array([[0.99, 0.55], [0.01, 0.45], [0.49, 0.55]])
    assert_array_equal(weights(KFoldBlender, X, LABELS, method="best"), [1, 0])
    assert_array_equal(weights(KFoldBlender, X, LABELS, method="best", scoring="accuracy"), [0, 1])


@pytest.mark.parametrize(("method", "voting"), [("mean", "soft"), ("vote", "hard")])
def test_equal_weights_match_scikit_learns_vote(method, voting):
    X, y = numbers(KFoldBlender, n_classes=3, noise=2)
    last = LinearSVC() if voting == "hard" else LogisticRegression()
    members = [("a", GaussianNB()), ("b", DecisionTreeClassifier(max_depth=2)), ("c", last)]
    ours, theirs = KFoldBlender(members, method=method), VotingClassifier(members, voting=voting)
    assert_array_equal(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X))


@pytest.mark.parametrize("prior", [[1], [0, 0], [1, -1], {"other": 1}])
def test_a_bad_prior_is_named(prior):
    with pytest.raises(ValueError, match="prior"):
        weights(KFoldBlender, CHANCES, LABELS, method="bma", prior=prior)
