"""Equal rows are copies or separate observations, for a whole table and in every estimator."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss, roc_auc_score

import skensemble as ske
from skensemble._data.copies import merge_copies, with_copies_found
from skensemble._data.dataset import Dataset
from skensemble._data.parsed_table import ParsedTable
from skensemble._data.table import Table
from skensemble._runtime.threads import ThreadPool
from tests.common import BAGGERS, CLASSIFIERS, REGRESSORS, STUMPS, each, numbers, quick
from tests.distributed.common import cut

RNG = np.random.default_rng(0)
MEASURED, CODES = RNG.normal(size=(500, 3)), RNG.integers(9, size=(500, 6))
NOISE, ITEM = RNG.normal(size=500), RNG.integers(500, size=10_000)
TWICE, SOME = np.arange(1000) // 2, np.append(np.arange(500), np.arange(50))


def found(X, y, groups=None):
    rows = np.arange(len(y))
    parsed = ParsedTable.of(Table(X), rows, np.empty(0, int))
    dataset = Dataset(X, parsed.matrix, rows, y, groups=groups)
    return with_copies_found(dataset, parsed.kinds, ThreadPool(1))


def named(codes):
    return pd.DataFrame({"name": [f"item {code}" for code in codes]})


@pytest.mark.parametrize(
    ("X", "y", "n_merged"),
    [
        pytest.param(MEASURED[TWICE], NOISE[TWICE], 500, id="each row twice"),
        pytest.param(MEASURED[SOME], NOISE[SOME] > 0, 500, id="a tenth twice"),
        pytest.param(MEASURED[ITEM], NOISE[ITEM], 500, id="resampled"),
        pytest.param(CODES[TWICE], NOISE[TWICE], 500, id="integers twice"),
        pytest.param(MEASURED[TWICE], RNG.normal(size=1000), 1000, id="measured again"),
        pytest.param(named(ITEM), NOISE[ITEM], 10_000, id="price of a product"),
        pytest.param(named(ITEM).assign(g=NOISE[ITEM]), NOISE[ITEM], 10_000, id="and its weight"),
        pytest.param(named(ITEM), RNG.random(10_000) < 0.02, 10_000, id="rare clicks"),
        pytest.param(CODES[:, :3] % 2, CODES[:, 0] % 2, 500, id="eight patterns"),
    ],
)
def test_the_verdict_on_tables_of_each_kind(X, y, n_merged):
    merged = merge_copies(found(X, y * 1.0))
    assert len(merged) == n_merged
    assert merged.weight_or_ones().sum() == len(y)


def test_groups_have_the_last_word():
    assert found(MEASURED[TWICE], NOISE[TWICE], groups=np.arange(1000)).units is None


def test_no_target_decides_on_its_own_row():
    y = NOISE[TWICE]
    y[7] += 1
    assert_array_equal(found(MEASURED[TWICE], y).units, 2 * TWICE)


def clicks(n_rows, seed):
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=400)
    ad = rng.integers(400, size=n_rows)
    return named(ad), rng.random(n_rows) < 1 / (1 + np.exp(2.5 - effects[ad]))


@each([cls for cls in CLASSIFIERS if cls not in STUMPS])
def test_clicks_on_one_ad_are_separate_observations(cls):
    model, (X, y) = quick(cls).fit(*clicks(8000, 1)), clicks(8000, 2)
    chances = model.predict_proba(X)[:, 1]
    assert chances.mean() == pytest.approx(y.mean(), abs=0.02)
    assert roc_auc_score(y, chances) > 0.62


def test_so_are_they_on_disk():
    model, (X, y) = ske.disk.fit(ske.NewtonBoost(), cut(*clicks(8000, 1))), clicks(8000, 2)
    assert log_loss(y, model.predict_proba(X)) < 0.97 * log_loss(y, np.full(8000, y.mean()))


@each([cls for cls in REGRESSORS if cls not in STUMPS])
def test_a_price_follows_from_the_product(cls):
    X, y = named(ITEM).assign(grams=MEASURED[ITEM, 0]), NOISE[ITEM]
    assert quick(cls).fit(X[:7000], y[:7000]).score(X[7000:], y[7000:]) > 0.9


@each(BAGGERS)
@pytest.mark.parametrize("n_copies", [2, 5, 9])
def test_neither_copies_nor_weights_move_the_oob_score(cls, n_copies):
    X, y = numbers(cls, 600, noise=2)
    expected = quick(cls).fit(X, y).oob_score_
    copied = quick(cls).fit(X.repeat(n_copies, 0), y.repeat(n_copies))
    weighted = quick(cls).fit(X, y, np.full(600, n_copies))
    assert [copied.oob_score_, weighted.oob_score_] == pytest.approx([expected] * 2, abs=0.02)


def test_intervals_cover_with_each_row_twice():
    cls = ske.RandomForestOOBRegressor
    (X, y), (X_new, y_new) = numbers(cls, 1000, noise=1), numbers(cls, 4000, seed=1, noise=1)
    model = cls(random_state=0).fit(X.repeat(2, 0), y.repeat(2))
    low, high = model.predict_interval(X_new).T
    assert ((low <= y_new) & (y_new <= high)).mean() == pytest.approx(0.9, abs=0.03)
    assert_array_equal(model.oob_prediction_[::2], model.oob_prediction_[1::2])
