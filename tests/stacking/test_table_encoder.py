import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks
from xgboost import XGBClassifier

import skensemble as ske
from skensemble import TableEncoder
from tests.common import many_categories, raw_frame

outputs = pytest.mark.parametrize("output", ["scaled", "trees"])


@estimator_checks.parametrize_with_checks([TableEncoder(), TableEncoder(output="trees")])
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
def test_names_and_frames(check):
    check("TableEncoder", TableEncoder())


def test_plain_columns_get_what_scikit_learn_gives_them():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(5, 3, 99), "b": 7.1, "c": rng.choice(list("xyz"), 99)})
    expected = (
        StandardScaler().fit_transform(X[["a", "b"]]),
        OneHotEncoder().fit_transform(X[["c"]]).toarray(),
    )
    assert_allclose(TableEncoder().fit_transform(X), np.hstack(expected), atol=1e-12)


@pytest.mark.parametrize(
    ("output", "model"),
    [
        ("scaled", LogisticRegression()),
        ("scaled", KNeighborsClassifier(15)),
        ("trees", LGBMClassifier(verbose=-1)),
        ("trees", XGBClassifier()),
    ],
)
@pytest.mark.parametrize("make", [raw_frame, many_categories])
def test_other_models_learn_a_raw_frame(make, output, model):
    X, y = make(ske.NewtonBoost, 2000)
    pipeline = make_pipeline(TableEncoder(output=output).set_output(transform="pandas"), model)
    assert pipeline.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.75


@pytest.mark.parametrize("n_copies", [1, 3])
def test_a_rows_mean_does_not_give_its_own_target_away(n_copies):
    X, y = many_categories(ske.NewtonBoostRegressor, 3000)
    noise = 3 * np.random.default_rng(1).normal(size=3000)
    rows = np.tile(np.arange(3000), n_copies)
    encoder = TableEncoder(output="trees")
    training = encoder.fit_transform(X.iloc[rows], (y + noise)[rows])[:, -1]
    assert encoder.get_feature_names_out()[-1] == "shop_mean"
    assert (
        abs(np.corrcoef(training, noise[rows])[0, 1]) < 0.05 < np.corrcoef(training, y[rows])[0, 1]
    )
    assert np.corrcoef(encoder.transform(X)[:, -1], noise)[0, 1] > 0.2


def test_awkward_values_come_out_finite_and_of_like_size():
    x = np.linspace(-1, 1, 200)
    X = pd.DataFrame({"huge": 1e300 * x, "tiny": 1e-300 * x, "spike": x, "empty": np.nan})
    X.loc[:2, "spike"], X["id"] = [np.inf, 1e12, np.nan], [f"u{k}" for k in range(200)]
    encoder = TableEncoder().set_output(transform="pandas")
    found = encoder.fit_transform(X)
    assert found.columns.tolist() == [*X.columns[:4], "spike_missing", "empty_missing"]
    assert_allclose(found.iloc[3:, :3].std(), 1, atol=0.05)
    assert abs(encoder.transform(X.assign(tiny=1e300, empty=5.0))).max().max() == 10


def test_rare_unknown_and_missing_categories_share_a_column():
    X = pd.DataFrame({"a": list("xxxxyyyzzw"), "a_x": range(10)})
    encoder = TableEncoder(max_categories=2).fit(X)
    assert encoder.get_feature_names_out().tolist() == ["a_x", "a_x_", "a_y", "a_other"]
    found = encoder.transform([{"a": value, "a_x": 0} for value in ("y", "z", "new", None)])
    assert_array_equal(found[:, 1:], [[0, 1, 0], *[[0, 0, 1]] * 3])


@outputs
def test_a_sparse_matrix_stays_sparse_and_fits_as_the_dense_one(output):
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(80, 3)).astype(float), rng.normal(size=80)
    X[:9, 0] = np.nan if output == "scaled" else 0
    encoder = TableEncoder(output=output, categorical_features=[2])
    dense, found = encoder.fit_transform(X), encoder.fit_transform(sparse.csr_array(X))
    assert sparse.issparse(found)
    fits = [LinearRegression().fit(own, y).predict(own) for own in (dense, found.toarray())]
    assert_allclose(*fits, atol=1e-9)


@outputs
def test_it_is_saved_whole(output, tmp_path):
    X, y = raw_frame(ske.NewtonBoost)
    encoder = TableEncoder(output=output).fit(X, np.array(["no", "yes"])[y])
    ske.io.save(encoder, tmp_path / "encoder")
    for loaded in (ske.io.load(tmp_path / "encoder"), pickle.loads(pickle.dumps(encoder))):
        assert_array_equal(loaded.transform(X), encoder.transform(X))
