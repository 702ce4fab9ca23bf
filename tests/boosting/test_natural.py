import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skensemble import NaturalBoost, NaturalBoostRegressor
from skensemble.distributions import Normal, neg_crps, neg_log_likelihood
from tests.common import numbers
from tests.distributions.test_distributions import RULES, draw

TEXTBOOK = {
    "early_stopping": False,
    "subsample": 1.0,
    "max_features": None,
    "min_samples_leaf": 1,
    "splitter": "best",
}


def uneven_noise(n_rows, seed=0, df=1e9):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 3 * X[:, 0] + (0.1 + X[:, 1]) * rng.standard_t(df, n_rows)


@pytest.mark.parametrize("estimator", [None, DecisionTreeRegressor(max_depth=2)])
def test_rounds_follow_the_formulas(estimator):
    X, y = uneven_noise(200)
    X = X.astype(np.float32)
    settings = {"n_estimators": 6, "learning_rate": 0.3, "max_depth": 2, "estimator": estimator}
    model = NaturalBoostRegressor(**settings, **TEXTBOOK).fit(X, y)
    theta = np.tile([[y.mean()], [np.log(y.std())]], 200)
    for _ in range(6):
        z = (y - theta[0]) / np.exp(theta[1])
        targets = y - theta[0], (z**2 - 1) / 2
        step = np.array([DecisionTreeRegressor(max_depth=2).fit(X, t).predict(X) for t in targets])
        step[1] = step[1].clip(-2, 2)
        scales = 2.0 ** np.arange(5)
        scores = [-Normal().frozen(theta + scale * step).logpdf(y).mean() for scale in scales]
        theta = theta + 0.3 * scales[np.argmin(scores)] * step
    assert_allclose(model.predict_parameters(X), theta.T, atol=1e-6)
    assert_allclose(model.predict(X), model.predict_dist(X).mean())


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_each_family_is_recovered_by_each_rule(rule):
    family, kind = rule.distribution, np.arange(4000) % 2
    theta = draw(family, 0, 1)[0] + np.array([[0, 1.5], [0.2, -0.3]])[: draw(family, 0, 1)[0].size]
    y = family.frozen(theta[:, kind]).rvs(random_state=0)
    settings = {
        "distribution": family,
        "scoring_rule": rule.name,
        "learning_rate": 0.2,
        "n_folds": 2,
    }
    model = NaturalBoostRegressor(n_estimators=60, random_state=0, **settings).fit(kind[:, None], y)
    assert_allclose(model.predict_parameters([[0], [1]]), theta.T, atol=0.2)
    low, high = model.predict_interval(kind[:, None], 0.8).T
    assert ((low <= y) & (y <= high)).mean() > 0.77


def test_intervals_follow_the_noise_and_cover_though_the_family_is_wrong():
    (X, y), (X_new, y_new) = uneven_noise(2000, df=3), uneven_noise(5000, 1, df=3)
    model = NaturalBoostRegressor(random_state=0).fit(X, y)
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X_new, coverage).T
        assert ((low <= y_new) & (y_new <= high)).mean() == pytest.approx(coverage, abs=0.03)
    assert (high - low)[X_new[:, 1] > 0.7].mean() > 1.5 * (high - low)[X_new[:, 1] < 0.3].mean()
    assert (np.diff(model.predict_quantiles(X_new, [1e-6, 1e-5, 0.5, 1 - 1e-5])) >= 0).all()


def test_intervals_from_small_samples_cover_on_average():
    (X_new, y_new), covered = uneven_noise(2000, seed=99), []
    for seed in range(12):
        model = NaturalBoostRegressor(random_state=0).fit(*uneven_noise(200, seed))
        low, high = model.predict_interval(X_new).T
        covered.append(((low <= y_new) & (y_new <= high)).mean())
    assert 0.87 < np.mean(covered) < 0.93


def test_any_regressor_is_a_base_learner():
    X, y = uneven_noise(1000)
    settings = {"learning_rate": 0.3, "n_folds": 2, "n_estimators": 30, "random_state": 0}
    model = NaturalBoostRegressor(estimator=Ridge(), **settings).fit(X, y)
    assert_allclose(model.predict([[0, 0.5, 0.5], [1, 0.5, 0.5]]), [0, 3], atol=0.15)
    assert_allclose(model.predict_dist([[0, 0.2, 0], [0, 0.8, 0]]).std(), [0.3, 0.9], rtol=0.2)
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


@pytest.mark.parametrize("scorer", [neg_log_likelihood, neg_crps])
def test_scorers_tune_a_pipeline_and_score_rounds(scorer):
    X, y = uneven_noise(400)
    pipeline = make_pipeline(
        StandardScaler(), NaturalBoostRegressor(scoring=scorer, n_folds=1, random_state=0)
    )
    grid = {"naturalboostregressor__n_estimators": [1, 60]}
    search = GridSearchCV(pipeline, grid, scoring=scorer, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"naturalboostregressor__n_estimators": 60}


def test_the_scorers_values():
    X, y = numbers(NaturalBoost, n_classes=3)
    model = NaturalBoost(random_state=0).fit(X, y - 7)
    assert neg_log_likelihood(model, X, y - 7) == pytest.approx(
        -log_loss(y, model.predict_proba(X))
    )
    model = NaturalBoostRegressor(distribution="negative_binomial", n_estimators=5).fit(X, y)
    counts = np.arange(100)[:, None]
    crps = ((model.predict_dist(X).cdf(counts) - (y <= counts)) ** 2).sum(axis=0)
    assert neg_crps(model, X, y) == pytest.approx(-crps.mean(), rel=0.01)
    assert neg_log_likelihood(model, X, y) == pytest.approx(model.predict_dist(X).logpmf(y).mean())


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_scales_stay_finite_on_targets_that_can_be_met_exactly(rule):
    X, y = np.arange(12)[:, None], np.repeat([1.0, 2, 1e6], 4)
    settings = {"distribution": rule.distribution, "scoring_rule": rule.name, "learning_rate": 1}
    model = NaturalBoostRegressor(n_estimators=80, **settings, **TEXTBOOK).fit(X, y)
    assert np.isfinite([model.predict(X), *model.predict_interval(X).T]).all()


@pytest.mark.parametrize(
    ("params", "value", "message"),
    [
        ({"distribution": "lognormal"}, 0, r"LogNormal\(\) needs y to be positive, but y holds 0"),
        ({"distribution": "exponential"}, -2, r"Exponential\(\) needs .* holds -2"),
        ({"distribution": "poisson"}, 0.5, r"Poisson\(\) needs y to be a whole number.* 0.5"),
        (
            {"distribution": "negative_binomial", "scoring_rule": "crps"},
            1,
            "cannot be fitted by CRPS",
        ),
        ({"n_folds": 3, "validation_fraction": 0.2}, 1, "set one"),
    ],
)
def test_what_does_not_suit_is_named(params, value, message):
    with pytest.raises(ValueError, match=message):
        NaturalBoostRegressor(**params).fit(np.eye(3), [1, 2, value])


def test_scikit_learns_stacker_takes_it():
    X, y = uneven_noise(300)
    member = NaturalBoostRegressor(n_folds=1, random_state=0)
    assert StackingRegressor([("natural", member)], cv=2).fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("share_of_zeros", [0.1, 0.3, 0.7])
def test_intervals_hold_the_zeros_at_the_end_of_the_support(share_of_zeros):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 2))
    y = rng.exponential(1 + X[:, 0]) * (rng.random(4000) > share_of_zeros)
    model = NaturalBoostRegressor(distribution="exponential", random_state=0)
    low, high = model.fit(X[:2000], y[:2000]).predict_interval(X[2000:]).T
    assert not low.any()
    assert (y[2000:] <= high).mean() == pytest.approx(0.95, abs=0.02)
