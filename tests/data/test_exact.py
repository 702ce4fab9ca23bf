from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skensemble._data.bottom_k import BottomKSketch
from skensemble._data.exact import exact_sum, target_sums


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_the_sum_is_that_of_fractions(values):
    assert exact_sum(np.array(values)) == sum(map(Fraction, values))


@given(st.lists(st.tuples(st.floats(1e-9, 1e9), st.floats(1e-9, 1e9)), min_size=1))
def test_weighted_sums_are_exact(pairs):
    y, weight = np.array(pairs).T
    expected = [sum(map(Fraction, weight)), sum(Fraction(a) * Fraction(b) for a, b in pairs)]
    assert target_sums(y, weight, 0).tolist() == expected


@given(st.integers(0, 5000))
def test_the_witnesses_of_parts_are_those_of_the_whole(cut):
    values = np.random.default_rng(cut).integers(3000, size=5000).astype(float)
    whole, parts = (
        BottomKSketch.of(values),
        BottomKSketch.of(values[:cut]) + BottomKSketch.of(values[cut:]),
    )
    assert sorted(parts.values) == sorted(whole.values)
    assert (parts.lowest, parts.highest) == (values.min(), values.max())
