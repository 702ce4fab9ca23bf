"""Awkward tables give the estimators without a target the results of clean ones."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.utils import _safe_indexing

from skensemble import ConsensusClustering, NewtonBoost
from tests.common import UNSUPERVISED, each, output, quick, raw_frame
from tests.tables import SHAPES, draw_problem

X = make_blobs(250, 3, cluster_std=3, random_state=0)[0]


def result(cls, table, new=None, **fit_args):
    model = quick(cls, **{"n_clusters": 3} if cls is ConsensusClustering else {})
    model.fit(table, **fit_args)
    return output(model, table if new is None else new)


@each(UNSUPERVISED)
def test_pandas_polars_and_arrow(cls):
    frame = raw_frame(NewtonBoost)[0]
    for other in (pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        assert_array_equal(result(cls, other), result(cls, frame))


@each(UNSUPERVISED)
def test_numbers_and_dates_as_text(cls):
    clean = raw_frame(NewtonBoost)[0]
    text = clean.assign(
        size=clean["size"].map(repr).replace("nan", "?"), when=clean["when"].dt.strftime("%Y-%m-%d")
    )
    assert_array_equal(result(cls, text), result(cls, clean))


@each(UNSUPERVISED)
def test_categories_and_instants_are_matched_by_value(cls):
    frame = raw_frame(NewtonBoost)[0]
    when = frame["when"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").dt.as_unit("s")
    other = frame.assign(grade=frame["grade"].cat.reorder_categories([*"cab"]), when=when)
    assert_array_equal(result(cls, frame, other), result(cls, frame))
    assert_array_equal(result(cls, frame, frame.to_dict("records")), result(cls, frame))


@each(UNSUPERVISED)
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e150, 0), (1, 1.7e9)])
def test_units_do_not_matter(cls, scale, shift):
    assert_allclose(result(cls, X * scale + shift), result(cls, X), atol=1e-3)


@each(UNSUPERVISED)
def test_large_integers_are_told_apart(cls):
    whole = (X * 100).astype(np.int64)
    assert_allclose(result(cls, whole + 2**62), result(cls, whole), atol=1e-3)


@each(UNSUPERVISED)
def test_any_layout_gives_the_same_and_is_left_alone(cls):
    table = np.where(abs(X) < 2, 0, X).astype(np.float32).astype(float)
    table[::50, 1], table[7, 0] = np.nan, np.inf
    expected, before = result(cls, table), table.copy()
    table.flags.writeable = False
    layouts = np.asfortranarray, np.float32, np.ndarray.tolist, sparse.csr_array, sparse.csc_matrix
    for convert in layouts:
        assert_array_equal(result(cls, convert(table)), expected)
    assert_array_equal(table, before)


@each(UNSUPERVISED)
def test_a_wide_sparse_table(cls):
    rng, groups = np.random.default_rng(0), np.arange(90) % 3
    table = (rng.random((90, 1200)) < 0.2) & (np.arange(1200) % 3 == groups[:, None])
    assert_allclose(result(cls, sparse.csr_array(table)), result(cls, table))


@each(UNSUPERVISED)
def test_weights(cls):
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(city=np.resize([*"xxy"], 250))
    junk = frame[:50].assign(a=1e6, city="z")
    with_junk, weight = pd.concat([frame, junk]), np.repeat([1, 0], [250, 50])
    assert_array_equal(result(cls, with_junk, frame, sample_weight=weight), result(cls, frame))
    assert_allclose(result(cls, frame, sample_weight=np.full(250, 1e-9)), result(cls, frame))
    for bad in (-np.ones(250), np.zeros(250), np.ones(3)):
        with pytest.raises(ValueError, match="sample_weight"):
            cls().fit(frame, sample_weight=bad)


def test_copies_are_not_clusters():
    rows = np.random.default_rng(0).normal(size=(200, 2))
    assert ConsensusClustering(random_state=0).fit(np.tile(rows, (5, 1))).n_clusters_ == 1


@each(UNSUPERVISED)
@pytest.mark.parametrize(
    "table", [[[1.0]], [[1.0], [2.0]], np.ones((30, 2)), np.full((30, 2), np.nan)]
)
def test_rows_that_tell_nothing_are_all_alike(cls, table):
    labels = cls(random_state=0).fit_predict(table)
    assert_array_equal(labels, 0 if cls is ConsensusClustering else 1)
    if cls is not ConsensusClustering:
        assert_array_equal(cls(preset="plain", random_state=0).fit_predict(table), 1)


@each(UNSUPERVISED)
@pytest.mark.parametrize("shape", SHAPES)
def test_on_any_table_the_order_of_the_rows_does_not_matter(cls, shape):
    problem = draw_problem(shape, True, 0, 300)
    order = np.random.default_rng(0).permutation(len(problem.y))
    table, weight = problem.X, problem.weight
    expected = result(cls, table, sample_weight=weight)
    assert np.isfinite(expected).all()
    shuffled = {"sample_weight": None if weight is None else weight[order]}
    assert_array_equal(result(cls, _safe_indexing(table, order), table, **shuffled), expected)
