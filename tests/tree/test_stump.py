import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skensemble._runtime.threads import ThreadPool
from skensemble._tree.growers.stump import StumpGrower
from tests.tree.plain import N_LEVELS, all_splits, prepare, random_table, rows_by_node


def error(sums):
    return sums.sum() - sums.max()


def exponential_loss(sums):
    return np.sqrt(sums.prod())


def gini(sums):
    return sums.sum() - sums @ sums / sums.sum()


@pytest.mark.parametrize(
    ("n_classes", "real", "cost"),
    [
        (2, False, error),
        (3, False, error),
        (4, False, error),
        (2, True, exponential_loss),
        (3, True, gini),
    ],
)
@given(st.integers(0, 10**6), st.booleans())
def test_no_split_is_better(n_classes, real, cost, seed, as_sparse):
    rng = np.random.default_rng(seed)
    X, y = random_table(rng, 30), rng.integers(n_classes, size=30, dtype=np.int32)
    weight = rng.random(30)
    n_categories = {} if cost is gini else N_LEVELS  # For Gini, not every set of levels is tried.
    dataset, _ = prepare(X, y, None, n_categories, as_sparse)
    stump = StumpGrower(dataset, n_categories, n_classes, ThreadPool(1)).grow(weight, real)

    def sums(mask):
        return np.bincount(y[mask], weight[mask], n_classes)

    assert_allclose(stump.values, [sums(mask) for mask in rows_by_node(stump, X)], atol=1e-9)
    best = min(cost(sums(mask)) + cost(sums(~mask)) for mask in all_splits(X, n_categories))
    assert sum(map(cost, stump.values[-2:])) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_side_gets_its_least_share_of_the_weight(n_classes):
    x = np.arange(100.0)
    y = np.where(x < 8, 1, 0).astype(np.int32)
    grower = StumpGrower(prepare(x[:, None], y, n_categories={})[0], {}, n_classes, ThreadPool(1))
    assert grower.grow(np.ones(100)).cover.tolist() == [100, 8, 92]
    assert grower.grow(np.ones(100), min_share=0.1).cover.tolist() == [100, 10, 90]
