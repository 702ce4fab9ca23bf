import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import chisquare

from skensemble._runtime import elementary
from skensemble._runtime.jit import kernel
from skensemble._runtime.seeds import choose, derive


def test_exp_and_log_agree_with_numpy():
    exp, log = kernel(elementary.exp), kernel(elementary.log)
    x = np.append(np.linspace(-700, 700, 2001), np.linspace(-1, 1, 2001))
    assert_allclose([exp(v) for v in x], np.exp(x), rtol=1e-15)
    assert_allclose([log(v) for v in np.exp(x)], np.log(np.exp(x)), rtol=1e-15)


def test_choose_takes_an_exact_number_evenly():
    chosen = np.empty((4000, 10), bool)
    for number, row in enumerate(chosen):
        choose(derive(0, number), 3, row)
    assert (chosen.sum(axis=1) == 3).all()
    assert chisquare(np.unique(chosen, axis=0, return_counts=True)[1]).pvalue > 0.001
