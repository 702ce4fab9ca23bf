import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skensemble._data.dataset import Dataset
from skensemble._data.holdout import hold_out
from skensemble._data.matrix import Matrix


def held(x, y, groups=None, fraction=0.2, seed=0):
    dataset = Dataset(None, Matrix.of(x[:, None] * 1.0), np.arange(len(y)), y, groups=groups)
    return hold_out(dataset, fraction, True, np.random.default_rng(seed))


def test_each_class_gives_its_share():
    y = np.repeat([0, 1, 2], [500, 50, 10])
    assert np.bincount(y[held(np.arange(560), y)]).tolist() == [100, 10, 2]


@given(st.integers(0, 10**6), st.floats(0.05, 0.95))
def test_groups_stay_whole_and_every_class_stays_in_training(seed, fraction):
    rng = np.random.default_rng(seed)
    y, groups = rng.geometric(0.6, 40) - 1, rng.integers(8, size=40)
    mask = held(np.arange(40), y, groups, fraction, seed)
    assert not set(groups[mask]) & set(groups[~mask])
    assert set(y[~mask]) == set(y)


def test_one_group_is_refused():
    with pytest.raises(ValueError, match="single group"):
        held(np.arange(4), np.array([0, 1, 0, 1]), np.zeros(4, int))
