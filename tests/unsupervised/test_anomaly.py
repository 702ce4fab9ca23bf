"""AnomalyForest against the paper's formulas, scikit-learn, and planted anomalies."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from skensemble import AnomalyForest, NewtonBoost, io
from skensemble.inspection import export_text, shap_values, tree_table
from tests.common import raw_frame

PRESETS = pytest.mark.parametrize("preset", ["auto", "plain"])


def c(m):
    return 2 * sum(1 / k for k in range(1, m)) - 2 * (m - 1) / m


def frame(n_rows=2000, n_numbers=4, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_numbers))).add_prefix("x")
    X["city"] = rng.choice(["Oslo", "Lima", "Pune"], n_rows)
    X["plan"] = rng.choice(np.array(["free", "pro", None]), n_rows)
    X["often"] = np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows))
    return X


@pytest.mark.parametrize("n_rows", [2, 7, 200])
def test_the_plain_score_is_the_papers(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 3)).round(1)
    model = AnomalyForest(4, preset="plain", random_state=0).fit(X)
    lengths = np.zeros(n_rows)
    for number in range(4):
        nodes, todo = pd.DataFrame(tree_table(model, number)), [(0, np.arange(n_rows), 0)]
        for node, rows, depth in todo:
            own, is_deepest = nodes.iloc[node], depth == np.ceil(np.log2(n_rows))
            assert (own.left < 0) == (is_deepest or not np.ptp(X[rows], axis=0).any())
            if own.left < 0:
                lengths[rows] += depth + c(rows.size)
                continue
            left = X[rows, int(own.feature[1:])] <= own.threshold
            assert 0 < left.sum() < rows.size
            todo += [(own.left, rows[left], depth + 1), (own.right, rows[~left], depth + 1)]
    assert_allclose(model.score_samples(X), -(2 ** (-lengths / 4 / c(n_rows))))


def test_plain_cuts_are_even_in_columns_and_in_values_not_ranks():
    X = np.random.default_rng(0).lognormal(sigma=[0.1, 2], size=(16, 2))
    table = pd.DataFrame(tree_table(AnomalyForest(600, preset="plain", random_state=0).fit(X)))
    roots = table[(table.node == 0) & (table.tree < 600)]
    assert stats.binomtest(int((roots.feature == "x0").sum()), 600).pvalue > 0.01
    cuts = roots.threshold[roots.feature == "x1"].astype(float)
    assert stats.kstest(cuts, stats.uniform(X[:, 1].min(), np.ptp(X[:, 1])).cdf).pvalue > 0.01


def test_plain_scores_are_close_to_scikit_learns():
    X = np.random.default_rng(0).standard_t(4, size=(3000, 5))
    ours = AnomalyForest(1000, preset="plain", random_state=0).fit(X).score_samples(X)
    theirs = IsolationForest(n_estimators=500, random_state=0).fit(X).score_samples(X)
    assert abs(ours - theirs).mean() < 0.01
    assert np.corrcoef(ours, theirs)[0, 1] > 0.99


def test_the_default_sees_past_idle_columns_better_than_scikit_learn():
    rng = np.random.default_rng(0)
    X, is_odd = rng.normal(size=(3000, 20)), np.arange(3000) < 60
    X[is_odd, :2] += rng.choice([-3.5, 3.5], (60, 2))
    ours, theirs = (
        roc_auc_score(is_odd, -cls(random_state=0).fit(X).score_samples(X))
        for cls in (AnomalyForest, IsolationForest)
    )
    assert ours > max(0.98, theirs + 0.02)


@pytest.mark.parametrize("kind", ["normal", "lognormal", "poisson"])
def test_a_tail_costs_the_surprise_of_the_share_beyond_it(kind):
    values = getattr(np.random.default_rng(0), kind)(size=1000)
    model = AnomalyForest(1, random_state=0).fit(values[:, None])
    costs = [values * 0.0]
    leaves = pd.DataFrame(tree_table(model, 1))  # Each node's left child is a leaf.
    for node in leaves[leaves.left >= 0][::-1].itertuples():
        costs.append(np.where(values <= node.threshold, -leaves.value[node.left], costs[-1]))
    beyond = np.minimum(stats.rankdata(values, "max"), stats.rankdata(-values, "max")) / 1000
    surprise = np.log2(0.125 / beyond).clip(0)
    assert_allclose(7 * costs[-1] / costs[-1].max(), surprise, atol=0.51)


@PRESETS
@pytest.mark.parametrize("n_rows", [300, 20_000])
@pytest.mark.parametrize("n_numbers", [2, 40])
@pytest.mark.parametrize("is_in_training", [True, False])
@pytest.mark.parametrize(
    ("column", "value"), [("city", "Kyiv"), ("plan", "gold"), ("city", None), ("x1", np.nan)]
)
def test_what_is_rare_stands_out_and_is_blamed(
    preset, n_rows, n_numbers, is_in_training, column, value
):
    usual = frame(n_rows, n_numbers)
    X, is_odd = usual.copy(), np.arange(n_rows) < max(2, n_rows // 500)
    X.loc[is_odd, column] = value
    model = AnomalyForest(preset=preset, random_state=0).fit(X if is_in_training else usual)
    assert roc_auc_score(is_odd, -model.score_samples(X)) > 0.97
    assert (X.columns[shap_values(model, X[is_odd]).values.argmin(axis=1)] == column).all()


@PRESETS
@pytest.mark.parametrize("seed", range(6))
def test_a_new_category_is_at_least_as_odd_as_the_rarest_in_any_row(preset, seed):
    rng, X = np.random.default_rng(seed), frame(1000, seed=seed)
    shares = rng.dirichlet(np.full([2, 5, 40, 400, 3, 20][seed], [1, 0.3][seed % 2]))
    X["kind"] = pd.Series(rng.choice(shares.size, 1000, p=shares)).map("kind {}".format)
    X["kind"] = X["kind"].mask((rng.random(1000) < 0.4) & (seed > 3))
    counts = X["kind"].value_counts()
    model = AnomalyForest(preset=preset, random_state=0).fit(X)
    new = model.score_samples(X.assign(kind="never seen"))
    for name in counts.index[counts == counts.min()][:5]:
        assert (new <= model.score_samples(X.assign(kind=name))).all()


@PRESETS
def test_common_gaps_and_categories_are_not_odd(preset):
    X = frame()
    scores = AnomalyForest(preset=preset, random_state=0).fit(X).score_samples(X)
    assert roc_auc_score(X["often"].isna(), -scores) < 0.55
    assert (scores < np.quantile(scores, 0.05))[X["plan"].isna()].mean() < 0.1


def test_a_category_is_odd_in_the_wrong_company():
    rng = np.random.default_rng(0)
    is_north, is_odd = rng.random(2000) < 0.5, np.arange(2000) < 10
    X = pd.DataFrame({"city": np.where(is_north ^ is_odd, "Oslo", "Lima")})
    X["degrees"] = np.where(is_north, 0, 25) + 2 * rng.normal(size=2000)
    assert roc_auc_score(is_odd, -AnomalyForest(random_state=0).fit(X).score_samples(X)) > 0.97


def test_a_login_at_night_is_odd_but_a_later_day_is_not():
    rng = np.random.default_rng(0)
    hours = 24 * rng.integers(200, size=3000) + rng.normal(13, 1.5, 3000)
    X = pd.DataFrame({"when": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")})
    new = pd.DataFrame({"when": pd.to_datetime(["2024-03-06 03:00", "2026-03-04 13:00"])})
    assert AnomalyForest(random_state=0).fit(X).predict(new).tolist() == [-1, 1]


def test_hours_and_days_that_never_occur_are_odd_and_so_are_placeholders():
    rng, X = np.random.default_rng(0), frame(3000)
    days = pd.bdate_range("2020", "2022")[rng.integers(500, size=3000)]
    X["when"] = days + pd.to_timedelta(rng.uniform(9, 17, 3000), "h")
    usual = ["2021-03-03 12:00", "2025-03-05 12:00"]
    odd = ["2021-03-03 03:00", "2021-03-07 12:00", "1970-01-01 12:00", "2099-12-31 12:00"]
    model = AnomalyForest(random_state=0).fit(X)
    for when in usual + odd:
        share = (model.predict(X.assign(when=pd.Timestamp(when))) < 0).mean()
        assert share > 0.99 if when in odd else share < 0.15


@pytest.mark.parametrize("n_columns", [5, 20, 80])
@pytest.mark.parametrize("kind", ["gaps", "categories"])
def test_where_most_rows_have_something_rare_most_are_still_usual(n_columns, kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, n_columns)))
    X = X.mask(rng.random(X.shape) < 0.01)
    X = X if kind == "gaps" else np.sign(X).map({1: "a", -1: "b"}.get).fillna("rare")
    assert (AnomalyForest(random_state=0).fit_predict(X) < 0).mean() < 0.2


@pytest.mark.parametrize("value", [-np.inf, -5, 1e6, np.inf])
@pytest.mark.parametrize("width", [1, 0])
def test_a_value_far_past_the_training_range_is_odd(value, width):
    X = np.random.default_rng(0).random((1000, 30))
    X[:, 3] *= width
    model = AnomalyForest(random_state=0).fit(X)
    assert (model.predict(X) < 0).mean() < 0.05
    X[:, 3] = value
    assert (model.predict(X) < 0).mean() > 0.95


@PRESETS
def test_infinite_training_values_are_the_oddest(preset):
    X = np.random.default_rng(0).normal(size=(250, 3))
    X[0, 0], X[1, 0], X[2, 1], X[3, 2] = np.inf, -np.inf, np.inf, 9
    scores = AnomalyForest(preset=preset, random_state=0).fit(X).score_samples(X)
    assert set(scores.argsort()[:4]) == {0, 1, 2, 3}


@pytest.mark.parametrize("n_categories", [1500, None])
def test_identifiers_hide_nothing_and_are_not_kept(n_categories):
    rng, X, is_odd = np.random.default_rng(0), frame(4000), np.arange(4000) < 40
    X.loc[is_odd, ["x0", "x1"]] += 3
    ids = rng.integers(n_categories, size=4000) if n_categories else np.arange(4000)
    wider = X.assign(user=[f"user {k}" for k in ids])
    model = AnomalyForest(random_state=0).fit(wider)
    without = AnomalyForest(random_state=0).fit(X).score_samples(X)
    found = roc_auc_score(is_odd, -model.score_samples(wider))
    assert found > roc_auc_score(is_odd, -without) - 0.01
    counts = wider["user"].value_counts()
    assert not {*counts.index[counts == 1]} & {*model._model.encoder.columns[7].categories}
    assert model.feature_types_[-1] == ("categories" if n_categories else "ignored")


@pytest.mark.parametrize("share", [0.001, 0.1, 0.5])
def test_contamination_is_the_share_of_outliers(share):
    X = frame()
    assert (AnomalyForest(contamination=share).fit_predict(X) < 0).sum() == share * len(X)


@pytest.mark.parametrize(("given", "drawn"), [("auto", 256), (0.1, 200), (1, 1), (5000, 2000)])
def test_max_samples(given, drawn):
    model = AnomalyForest(3, max_samples=given).fit(X := frame())
    assert model.max_samples_ == tree_table(model, 0)["cover"][0] == drawn
    assert ((model.score_samples(X) < 0) & (model.score_samples(X) > -1)).all()


def test_weights_say_how_common_a_row_is():
    X = frame()
    is_light = (X["city"] == "Oslo").to_numpy()
    model = AnomalyForest(random_state=0).fit(X, sample_weight=np.where(is_light, 1, 200))
    assert roc_auc_score(is_light, -model.score_samples(X)) > 0.98


@PRESETS
@pytest.mark.parametrize("has_background", [False, True])
def test_shapley_values_add_up_to_what_the_score_rises_with(preset, has_background):
    X = raw_frame(NewtonBoost)[0]
    model = AnomalyForest(10, preset=preset, random_state=0).fit(X)
    found = shap_values(model, X, background=X[:9] if has_background else None)
    assert found.values.shape == X.shape
    sums, scores = found.base_values + found.values.sum(axis=1), -model.score_samples(X)
    linear = np.log(scores) - (preset == "auto") * np.log1p(-scores * (preset == "auto"))
    assert np.corrcoef(sums, linear)[0, 1] == pytest.approx(-1, abs=1e-12)


@PRESETS
def test_exports_score_the_same(preset):
    X = frame(500).assign(code=np.resize([7, 7, 8, np.nan], 500))
    settings = {"contamination": 0.1001, "categorical_features": ["code"], "random_state": 0}
    model = AnomalyForest(10, preset=preset, **settings).fit(X)
    new = frame(200, seed=1).assign(code=np.resize([7, 9, 8, np.nan], 200))
    new.loc[:5, "plan"], new.loc[6:9, "city"], new.loc[10:12, "x0"] = "gold", None, np.nan
    feed = {
        name: own.to_numpy()[:, None] for name, own in new.fillna({"plan": "", "city": ""}).items()
    }
    session = onnxruntime.InferenceSession(io.to_onnx(model, X).SerializeToString())
    labels, scores = session.run(["label", "scores"], feed)
    assert_allclose(scores[:, 0], model.decision_function(new), atol=1e-10)
    assert_array_equal(labels, model.predict(new))
    found = treelite.gtil.predict(io.to_treelite(model), io.encode(model, new))
    assert_allclose(-found.ravel(), model.score_samples(new))


def test_a_tree_names_the_categories():
    X = pd.DataFrame({"city": ["Oslo"] * 90 + [None] * 50 + ["Lima"] * 2})
    assert export_text(AnomalyForest(1).fit(X), 1).startswith("city in {'Oslo', None}?")
