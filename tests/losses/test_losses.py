import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn import metrics

from skensemble import losses

LOSSES = [
    losses.SquaredError(),
    losses.AbsoluteError(),
    losses.Quantile(0.8),
    losses.Huber(delta=0.7),
    losses.Poisson(),
    losses.Gamma(),
    losses.Tweedie(1.3),
    losses.LogLoss(),
    losses.Exponential(),
]
seeds = st.integers(0, 10**6)


def rows(loss, seed, size=25):
    rng = np.random.default_rng(seed)
    y = rng.gamma(2, size=size)
    if isinstance(loss, losses.ClassificationLoss):
        y = np.arange(size) % 2
    return y, rng.normal(size=size), rng.uniform(0.5, 2, size)


def slope(function, raw, direction=1.0, step=1e-6):
    return (function(raw + step * direction) - function(raw - step * direction)) / (2 * step)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@given(seeds)
def test_derivatives_match_finite_differences(loss, seed):
    y, raw, _ = rows(loss, seed)
    gradient, hessian = loss.derivatives(y, raw)
    assert_allclose(gradient, slope(lambda r: loss.value(y, r), raw), atol=1e-6)
    if loss.has_hessian:
        assert_allclose(hessian, slope(lambda r: loss.derivatives(y, r)[0], raw), atol=1e-6)


@given(seeds)
def test_multiclass_derivatives_match_finite_differences(seed):
    loss, y, raw = (
        losses.LogLoss(),
        np.arange(8) % 4,
        np.random.default_rng(seed).normal(size=(8, 4)),
    )
    gradient, hessian = loss.derivatives(y, raw)
    for k, axis in enumerate(np.eye(4)):
        assert_allclose(gradient[:, k], slope(lambda r: loss.value(y, r), raw, axis), atol=1e-6)
        curvature = slope(lambda r: loss.derivatives(y, r)[0], raw, axis)
        assert_allclose(hessian[:, k], curvature[:, k], atol=1e-6)
    assert loss.value(y, raw).mean() == pytest.approx(metrics.log_loss(y, loss.inverse_link(raw)))


@pytest.mark.parametrize(
    ("loss", "metric"),
    [
        (losses.SquaredError(), lambda y, p: metrics.mean_squared_error(y, p) / 2),
        (losses.AbsoluteError(), metrics.mean_absolute_error),
        (losses.Quantile(0.8), lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.8)),
        (losses.Poisson(), lambda y, p: metrics.mean_poisson_deviance(y, p) / 2),
        (losses.Gamma(), lambda y, p: metrics.mean_gamma_deviance(y, p) / 2),
        (losses.Tweedie(1.3), lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.3) / 2),
        (losses.LogLoss(), metrics.log_loss),
    ],
)
def test_values_match_scikit_learn(loss, metric):
    y, raw, _ = rows(loss, 0)
    assert loss.value(y, raw).mean() == pytest.approx(metric(y, loss.inverse_link(raw)))


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@given(seeds)
def test_the_start_the_line_search_and_exact_leaves_minimise_the_loss(loss, seed):
    y, raw, weight = rows(loss, seed)

    def check(step, direction):
        def total(size):
            return weight @ loss.value(y, raw + size * direction)

        assert total(step) <= minimize_scalar(total).fun + 1e-7

    check(loss.line_search(y, raw, np.cos(raw + y), weight), np.cos(raw + y))
    if not isinstance(loss, losses.Huber):  # Friedman starts it at the median.
        check(loss.start(y, raw, weight), 1.0)
    if not isinstance(loss, losses.Huber | losses.ClassificationLoss):
        leaves = 1 + np.arange(len(y)) % 2
        check(loss.leaf_values(y, raw, weight, leaves)[2], leaves == 2)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_extreme_scores_give_finite_derivatives(loss):
    y = rows(loss, 0, 4)[0]
    assert np.isfinite(loss.derivatives(y, np.array([-1e5, -1e5, 1e5, 1e5]))).all()


def test_a_line_search_without_a_minimum_ends():
    step = losses.LogLoss().line_search(np.ones(3, int), np.zeros(3), np.ones(3), np.ones(3))
    assert 10 < step < 100


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        (losses.Poisson(), -1, r"Poisson\(\) needs y to be zero or positive"),
        (losses.Gamma(), 0, r"Gamma\(\) needs y to be positive"),
        (losses.Tweedie(3), 1, "power"),
        (losses.Quantile(1), 1, "quantile"),
        (losses.Huber(delta=0), 1, "delta"),
        (losses.Exponential(), 2, "Only binary"),
    ],
)
def test_what_is_out_of_range_is_named(loss, y, message):
    with pytest.raises(ValueError, match=message):
        loss.check(np.array([y]))
