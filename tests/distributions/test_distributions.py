import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skensemble import distributions as d
from skensemble.distributions._rules import ScoringRule

CONTINUOUS = [d.Normal(), d.Laplace(), d.StudentT(5), d.LogNormal(), d.Exponential(), d.Gamma()]
NUMERIC = [*CONTINUOUS, d.Poisson(), d.NegativeBinomial()]
WITH_CRPS = [family for family in NUMERIC if hasattr(family, "crps")]
RULES = [ScoringRule(family, "log") for family in NUMERIC] + [
    ScoringRule(f, "crps") for f in WITH_CRPS
]


def draw(family, seed, size):
    """Return parameters, and targets drawn from them."""
    rng = np.random.default_rng(seed)
    n_parameters = family.start(np.array([1.0, 4]), np.ones(2)).size
    theta = rng.uniform(-1, 0.3, (n_parameters, size))
    return theta, family.frozen(theta).rvs(size, random_state=rng).astype(float)


def slopes(function, theta, step=1e-5):
    nudges = step * np.eye(len(theta))[:, :, None]
    return np.array([function(theta + nudge) - function(theta - nudge) for nudge in nudges]) / (
        2 * step
    )


def as_matrix(metric):
    return np.diag(metric[:, 0]) if metric.ndim == 2 else metric[:, :, 0]


def grid(family, theta):
    """Return points that cover the support, and the width that each stands for."""
    if family not in CONTINUOUS:
        return np.arange(3000.0), np.ones(3000)
    edges = family.frozen(theta).ppf(1 / (1 + np.exp(np.linspace(25, -25, 40_001))))
    return (edges[1:] + edges[:-1]) / 2, np.diff(edges)


@pytest.mark.parametrize("family", NUMERIC, ids=repr)
def test_scores_and_means_are_scipys(family):
    theta, y = draw(family, 0, 50)
    forecast = family.frozen(theta)
    logs = forecast.logpdf(y) if family in CONTINUOUS else forecast.logpmf(y)
    assert_allclose(family.log_score(y, theta), -logs)
    assert_allclose(family.mean(theta), forecast.mean())


@pytest.mark.parametrize("rule", RULES, ids=repr)
@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_gradients_match_finite_differences(rule, seed):
    theta, y = draw(rule.distribution, seed, 10)
    gradient = getattr(rule.distribution, f"{rule.name}_gradient")(y, theta)
    assert_allclose(gradient, slopes(lambda t: rule.score(y, t), theta), atol=1e-6)


@pytest.mark.parametrize("family", NUMERIC, ids=repr)
def test_the_fisher_information_is_the_covariance_of_sampled_gradients(family):
    theta = draw(family, 1, 1)[0]
    y = family.frozen(theta[:, 0]).rvs(400_000, random_state=0).astype(float)
    gradient = family.log_gradient(y, np.repeat(theta, len(y), axis=1))
    assert_allclose(as_matrix(family.log_metric(theta)), np.cov(gradient), rtol=0.03, atol=0.02)


@pytest.mark.parametrize(
    ("mean", "size"), [(0.05, 0.5), (3, 0.05), (3, 200), (500, 2), (500, 2000)]
)
def test_the_negative_binomials_information_is_the_sum_over_all_counts(mean, size):
    family, y = d.NegativeBinomial(), np.arange(20_000.0)
    theta = np.log([[mean], [size]])
    expected = family.log_gradient(y, theta) ** 2 @ family.frozen(theta).pmf(y)
    assert_allclose(family.log_metric(theta)[:, 0], expected, rtol=0.01)


@pytest.mark.parametrize("family", WITH_CRPS, ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_crps_and_its_metric_are_their_integrals(family, seed):
    theta, y = draw(family, seed, 1)
    points, widths = grid(family, theta)
    expected = widths @ (family.frozen(theta).cdf(points) - (y <= points)) ** 2
    assert_allclose(family.crps(y, theta), expected, rtol=0.01)
    change = slopes(lambda t: family.frozen(t).cdf(points), theta)
    metric = 2 * change * widths @ change.T
    assert_allclose(as_matrix(family.crps_metric(theta)), metric, rtol=0.005, atol=1e-5)
    natural = ScoringRule(family, "crps").natural_gradient(y, theta)
    assert_allclose(metric @ natural, family.crps_gradient(y, theta), rtol=0.02, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_categorical_natural_gradient_solves_the_full_fisher_system(n_classes):
    family, y = d.Categorical(n_classes), np.arange(n_classes)
    logits = np.random.default_rng(0).normal(size=(len(family.logs), 1))
    theta = np.repeat(logits, n_classes, axis=1)
    gradient, forecast = family.log_gradient(y, theta), family.frozen(theta)
    assert_allclose(gradient, slopes(lambda t: family.log_score(y, t), theta), atol=1e-8)
    assert_allclose(family.log_score(y, theta), -forecast.logpmf(y))
    fisher = gradient * forecast.pmf(y) @ gradient.T
    assert_allclose(fisher @ ScoringRule(family, "log").natural_gradient(y, theta), gradient)
    assert forecast.ppf(forecast.cdf(y) - 1e-9).tolist() == y.tolist()
