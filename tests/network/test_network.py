"""The network against its formulas in plain NumPy."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from skensemble._network.examples import IDENTITY, LOGISTIC, SOFTMAX, Examples
from skensemble._network.layers import Network, Units
from skensemble._network.training import _Adam, _descend
from skensemble._runtime.threads import ThreadPool

RNG = np.random.default_rng(0)


def some_network(n_inputs):
    network = Network.at_random(n_inputs, [32, 16], 3, seed=0)
    return replace(network, weights=RNG.normal(0, 0.3, network.weights.size).astype(np.float32))


def plain_outputs(widths, weights, inputs):
    values = np.pad(inputs.astype(float), ((0, 0), (0, widths[0] - inputs.shape[1])))
    for a, b in itertools.pairwise(widths):
        values[:, -1] = 1
        outputs, weights = values @ weights[: a * b].reshape(a, b), weights[a * b :]
        values = outputs * (1 + outputs / np.sqrt(1 + outputs**2)) / 2
    return outputs[:, :3]


@pytest.mark.parametrize(("n_rows", "n_inputs"), [(1, 0), (7, 15), (301, 16)])
def test_outputs_follow_the_formula_whatever_rows_are_beside_them(n_rows, n_inputs):
    network, inputs = some_network(n_inputs), RNG.normal(size=(n_rows, n_inputs))
    found = network(inputs, ThreadPool(1))
    assert_allclose(found[:, :3], plain_outputs(network.widths, network.weights, inputs), atol=1e-5)
    assert_array_equal(network(inputs[-1:], ThreadPool(1)), found[-1:])


@pytest.mark.parametrize("link", [IDENTITY, LOGISTIC, SOFTMAX])
def test_the_gradient_is_that_of_the_weighted_loss(link):
    network, targets = some_network(5), np.eye(3)[RNG.integers(3, size=8)]
    arrays = RNG.normal(size=(8, 5)), targets, RNG.uniform(size=8)
    rows = Examples(*(own.astype(np.float32) for own in arrays), link)

    def loss(weights):
        raw = plain_outputs(network.widths, weights, rows.inputs)
        terms = [raw**2 / 2, np.logaddexp(0, raw), logsumexp(raw, 1, keepdims=True) / 3][link]
        return ((terms - raw * targets).sum(axis=1) * rows.weight).mean()

    adam = _Adam(*np.zeros((6, network.weights.size), np.float32))
    adam.weights[:] = network.weights
    _descend(
        network.widths,
        adam,
        rows,
        np.ones(3),
        np.arange(8),
        Units.of(network.widths, 8),
        0,
        1,
        8,
        0.1,
        0.0,
        0,
    )
    for step in 1e-6 * RNG.normal(size=(5, network.weights.size)):
        rise = loss(network.weights + step) - loss(network.weights - step)
        assert 2 * adam.gradient @ step == pytest.approx(rise, rel=1e-3)


def test_weights_that_do_not_fit_the_layers_are_refused():
    network = some_network(5)
    with pytest.raises(ValueError, match="damaged"):
        replace(network, weights=network.weights[:-1])(np.zeros((1, 5)), ThreadPool(1))
