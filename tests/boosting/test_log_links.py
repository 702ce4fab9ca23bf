import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skensemble import GradientBoostingTreeRegressor, NaturalBoostRegressor, NewtonBoostRegressor
from tests.common import each

TREE_BOOSTERS = [GradientBoostingTreeRegressor, NewtonBoostRegressor]
MODELS = [
    *(cls(loss=loss) for cls in TREE_BOOSTERS for loss in ("poisson", "gamma", "tweedie")),
    NewtonBoostRegressor(loss="tweedie", preset="plain"),
    *(NaturalBoostRegressor(distribution=name) for name in ("poisson", "gamma", "exponential")),
]


def claims(seed, n_rows=2000):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    return X, np.ceil(rng.lognormal(3 + 0.5 * X[:, 0], 1.3)), rng.uniform(0.5, 3, n_rows)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_totals_balance(model):
    X, y, weight = claims(0)
    model = clone(model).set_params(random_state=0).fit(X, y, weight)
    assert weight @ model.predict(X) == pytest.approx(weight @ y)
    if getattr(model, "preset", None) != "plain":  # Which overfits these rows.
        X, y, _ = claims(1, 20_000)
        assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.12)


@each(TREE_BOOSTERS)
def test_totals_balance_with_an_offset_and_across_a_warm_start(cls):
    X, y, years = claims(0)
    whole = cls(loss="gamma", n_estimators=20, early_stopping=False, random_state=0)
    model = clone(whole).set_params(warm_start=True, n_estimators=5).fit(X, y, offset=np.log(years))
    model.set_params(n_estimators=20).fit(X, y, offset=np.log(years))
    assert years @ model.predict(X) == pytest.approx(y.sum())
    assert_array_equal(model.predict(X), whole.fit(X, y, offset=np.log(years)).predict(X))


@each(TREE_BOOSTERS)
@pytest.mark.parametrize("is_flagged", [False, True])
def test_one_huge_count_is_not_overshot(cls, is_flagged):
    for rng in map(np.random.default_rng, range(4)):
        X = np.column_stack([rng.random((300, 2)), is_flagged * (np.arange(300) == 0)])
        y = np.append(1e6, rng.poisson(1 + X[1:, 0]))
        predicted = cls(loss="poisson", random_state=0).fit(X, y).predict(X)
        assert predicted.max() < 1.01e6
        if is_flagged:
            assert np.median(predicted) == pytest.approx(1.5, abs=0.5)
