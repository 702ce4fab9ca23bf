"""The fit on rows in parts, against the fit in memory. The batches go through `disk.fit`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from skensemble import NewtonBoost, NewtonBoostRanker, NewtonBoostRegressor, disk, io
from skensemble._boosting import presets
from skensemble._data import bins, categories, target_encoding
from skensemble._distributed import binning, columns
from skensemble._distributed.worker import Budget
from skensemble.losses import Huber
from tests.common import each, many_categories, numbers, output, raw_frame
from tests.distributed.common import assert_same_model, cut, loss, plain

BOTH = [NewtonBoost, NewtonBoostRegressor]


def assert_as_in_memory(model, *arrays, **options):
    found = disk.fit(clone(model), cut(*arrays, **options), memory_budget="1MB")
    assert_same_model(found, clone(model).fit(*arrays))
    return found


@each(BOTH)
@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(0, 12))
def test_any_division_of_a_raw_frame_gives_the_model_in_memory(cls, seed, parts):
    assert_as_in_memory(plain(cls), *raw_frame(cls, 400, seed), parts=parts, seed=seed)


@pytest.mark.parametrize(
    "params",
    [
        {"max_leaf_nodes": 31},
        {"max_leaf_nodes": 9, "max_depth": 4},
        {"max_depth": 11, "min_samples_leaf": 3, "max_bins": 20},
        {"reg_alpha": 0.5, "gamma": 0.3, "max_delta_step": 0.4, "min_child_weight": 4},
        {"colsample_bytree": 0.9, "colsample_bylevel": 0.8, "colsample_bynode": 0.6},
        {"splitter": "random", "category_penalty": 0.5, "categorical_features": ["count"]},
        {"monotonic_cst": {"size": -1, "when": 1}, "interaction_cst": "pairwise"},
        {"loss": "exponential"},
        {"gamma": 1e9},
    ],
    ids=str,
)
def test_every_setting_of_a_tree_is_served(params):
    assert_as_in_memory(plain(NewtonBoost, **params), *raw_frame(NewtonBoost, 3000))


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 40), st.sampled_from([0, 10**5, 10**9]))
def test_best_first_growth_is_replayed_in_any_room(seed, n_leaves, room):
    X, y = numbers(NewtonBoostRegressor, 300, seed=seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Budget, "histogram_bytes", room)
        assert_as_in_memory(
            plain(NewtonBoostRegressor, max_leaf_nodes=n_leaves, n_estimators=2), X, y.round()
        )


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
def test_losses_with_a_log_link(name):
    X, y = numbers(NewtonBoostRegressor)
    assert_as_in_memory(plain(NewtonBoostRegressor, loss=name), X, np.exp(y / 3))


@each(BOTH)
@pytest.mark.parametrize("kind", ["repeats", "tiny", "survey", "ones"])
def test_weights_follow_the_rules_for_the_whole_table(cls, kind):
    X, y = raw_frame(cls, 1500)
    whole = np.random.default_rng(0).integers(5, size=len(y))
    # A single fractional weight makes importances of all, in whichever batch it is.
    weight = {
        "repeats": whole,
        "tiny": whole * 1e-9,
        "survey": np.r_[7.5, whole[1:]],
        "ones": whole**0,
    }
    assert_as_in_memory(plain(cls), X, y, weight[kind], parts=30)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.01, 1: 0.3, 2: 0}])
@pytest.mark.parametrize("weighted", [False, True])
def test_class_weights(class_weight, weighted):
    X, y = numbers(NewtonBoost, 900, n_classes=4)
    weights = [np.random.default_rng(0).random(900)] * weighted
    assert_as_in_memory(plain(NewtonBoost, class_weight=class_weight), X, y.clip(0, 2), *weights)


def test_a_class_and_a_category_that_only_one_batch_has():
    X, y = raw_frame(NewtonBoost)
    y = np.array(["no", "yes"], object)[y]
    X.loc[:9, "city"], y[:10] = "Rome", "perhaps"
    X.loc[100:, "grade"] = None
    batches = [(X[:10], y[:10]), (X[10:100], y[10:100]), (X[100:].assign(grade=np.nan), y[100:])]
    model = disk.fit(plain(NewtonBoost, n_estimators=40), batches)
    assert_same_model(model, clone(model).fit(X, y))
    assert model.predict(X[:1]).tolist() == ["perhaps"]


@pytest.mark.parametrize("convert", [sparse.csr_array, pl.DataFrame, np.ndarray.tolist, np.float32])
def test_other_kinds_of_batch(convert):
    X, y = numbers(NewtonBoost, 2000, n_classes=3)
    X = np.where(abs(X) < 0.5, 0, X)
    batches = [(convert(X[:700]), y[:700].tolist()), (convert(X[700:]), y[700:])]
    model = disk.fit(plain(NewtonBoost), batches, memory_budget="1MB")
    assert_same_model(model, plain(NewtonBoost).fit(convert(X), y))


@pytest.mark.parametrize("weighted", [False, True])
def test_the_sample_behind_the_bins_follows_content_and_keeps_rare_values(monkeypatch, weighted):
    for module in (bins, binning):
        monkeypatch.setattr(module, "SAMPLE_ROWS", 600)
    X, y = numbers(NewtonBoostRegressor, 6000)
    X[:, 2], X[:, 3], y[0] = np.arange(6000) == 0, np.where(np.arange(6000) < 400, X[:, 3], 0), 99
    weights = [np.random.default_rng(0).lognormal(size=6000) + 1] * weighted
    model = assert_as_in_memory(plain(NewtonBoostRegressor), X, y, *weights)
    assert model.feature_importances_[2] > 0


def test_nanosecond_stamps_and_more_categories_than_can_be_counted(monkeypatch):
    for module in (categories, columns):
        monkeypatch.setattr(module, "MAX_COUNTED_CATEGORIES", 300)
    monkeypatch.setattr(target_encoding, "_MOST_LOST", 1)  # Those are not the same to the bit.
    rng = np.random.default_rng(0)
    level, tick = rng.zipf(1.2, 8000), rng.integers(5000, size=8000)
    X = pd.DataFrame({"level": "k" + level.astype(str), "stamp": tick + 1_700_000_000 * 10**9})
    model = assert_as_in_memory(plain(NewtonBoostRegressor), X, level % 2 + tick / 5000)
    assert X["level"].nunique() > 600
    assert model.feature_importances_.min() > 0.1


@each(BOTH)
def test_sampling_and_early_stopping_lose_under_half_a_percent(cls):
    (X, y), test = numbers(cls, 40_000, noise=2), numbers(cls, 40_000, noise=2, seed=1)
    model = plain(cls, n_estimators=500, max_depth=3, subsample=0.5, early_stopping=True)
    found = disk.fit(clone(model), cut(X, y))
    assert found.n_estimators_ == found.validation_score_.argmax() + 1 < 300
    assert loss(found, *test) < 1.005 * loss(model.fit(X, y), *test)
    assert found._model.trees.cover[0] == pytest.approx(model._model.trees.cover[0], 0.03)


@each(BOTH)
def test_the_default_is_the_single_candidate_with_target_statistics(cls, tmp_path, monkeypatch):
    monkeypatch.setattr(presets, "MAX_ROWS_FOR_TRIALS", 0)
    (X, y), test = many_categories(cls, 6000), many_categories(cls, 6000, seed=1)
    model = disk.fit(cls(random_state=0), cut(X, y))
    single = cls(random_state=0).fit(X, y)
    assert model.settings_[0] == pytest.approx(
        single.settings_[0] | {"n_estimators": model.n_estimators_}
    )
    assert (
        loss(model, *test)
        < 1.05 * loss(single, *test)
        < 0.8 * loss(cls(random_state=0).fit(X[["size"]], y), test[0][["size"]], test[1])
    )
    io.save(model, tmp_path / "model")
    assert_array_equal(output(io.load(tmp_path / "model"), X), output(model, X))


def test_copies_do_not_straddle_the_hold_out():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(1000, 4)), (5, 1)), np.tile(rng.integers(2, size=1000), 5)
    assert disk.fit(NewtonBoost(random_state=0), cut(X, y), memory_budget="1MB").n_estimators_ < 20


def test_a_few_patterns_get_their_frequencies():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 3))
    pattern = X @ [1, 2, 4]
    y = rng.random(4000) < rng.random(8)[pattern]
    found = disk.fit(NewtonBoost(random_state=0), cut(X, y)).predict_proba(X)[:, 1]
    assert_allclose(found, (np.bincount(pattern, y) / np.bincount(pattern))[pattern], atol=0.05)


@pytest.mark.parametrize("n_rows", [1, 2, 7])
@each(BOTH)
def test_tiny_tables(cls, n_rows):
    X, y = np.arange(n_rows)[:, None], np.arange(n_rows) % 2
    for seed in range(3):
        model = cls(random_state=seed, subsample=0.1, validation_fraction=0.7, n_iter_no_change=2)
        assert np.isfinite(output(disk.fit(model, [(X, y)]), X)).all()


def test_validation_rows_stop_the_fit_as_in_memory():
    (X, y), (X_val, y_val) = numbers(NewtonBoost), numbers(NewtonBoost, seed=1)
    model = plain(NewtonBoost, n_estimators=200, scoring="roc_auc")
    found = disk.fit(clone(model), cut(X, y), X_val=X_val, y_val=y_val)
    assert_same_model(found, model.fit(X, y, X_val=X_val, y_val=y_val))
    assert_array_equal(found.validation_score_, model.validation_score_)


def test_the_number_of_threads_does_not_change_a_sampled_model():
    batches = cut(*numbers(NewtonBoost, 5000))
    one, two = (
        disk.fit(NewtonBoost(random_state=0, subsample=0.5, n_jobs=n), batches, memory_budget="1MB")
        for n in (1, 2)
    )
    assert_same_model(one, two)


@pytest.mark.parametrize(
    "params",
    [
        {"tree_method": "exact"},
        {"sampling_method": "gradient_based"},
        {"multi_strategy": "multi_output_tree"},
        {"warm_start": True},
        {"loss": "quantile"},
        {"loss": Huber()},
        {"scoring": "r2"},
        {"max_depth": None},
        {"max_depth": 13},
        {"max_leaf_nodes": 5000},
        {"learning_rate": -1},
    ],
    ids=str,
)
def test_what_cannot_be_served_is_refused_by_name_before_reading(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        disk.fit(NewtonBoostRegressor(**params), [None])


def test_other_estimators_are_refused():
    with pytest.raises(TypeError, match="NewtonBoostRanker"):
        disk.fit(NewtonBoostRanker(), [None])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.drop(columns="size"), y), "Columns disagree: batch 1"),
        (lambda X, y: (X.assign(size="large"), y), "'size' holds .*categories in batch 1"),
        (lambda X, y: (X, y.astype(str)), "target holds .*text in batch 1"),
        (lambda X, y: (X, y * np.nan), "In batch 1: y is missing"),
        (lambda X, y: (X, y[1:]), "In batch 1: Found inconsistent"),
        (lambda X, y: (X, y, y + 1), "batch 1 and batch 0, only one has sample_weight"),
        (lambda X, y: (X, y, y - 1), "In batch 1: Negative"),
    ],
)
def test_a_bad_batch_is_named_and_the_last_fit_is_kept(spoil, message):
    X, y = raw_frame(NewtonBoost)
    model = plain(NewtonBoost).fit(X, y)
    with pytest.raises(ValueError, match=message):
        disk.fit(model, [(X, y), spoil(X, y)])
    assert_same_model(model, plain(NewtonBoost).fit(X, y))


def test_a_source_that_runs_dry_is_noticed():
    class Shrinking(list):
        def __iter__(self):
            self.pop()
            return super().__iter__()

    with pytest.raises(ValueError, match="same rows each time"):
        disk.fit(NewtonBoost(), Shrinking([numbers(NewtonBoost)] * 9))
    with pytest.raises(ValueError, match="no rows"):
        disk.fit(NewtonBoost(), [])
    with pytest.raises(TypeError, match="generator"):
        disk.fit(NewtonBoost(), (batch for batch in []))


def as_dicts(**arrays):
    return [dict(zip(arrays, batch)) for batch in cut(*arrays.values())]


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "log_loss"])
def test_an_offset_gives_the_model_in_memory(loss):
    cls = NewtonBoost if loss == "log_loss" else NewtonBoostRegressor
    (X, y), rng = numbers(cls, 3000), np.random.default_rng(0)
    y, offset, weight = (
        np.exp(y / 3) if loss == "poisson" else y,
        rng.normal(size=3000),
        rng.random(3000),
    )
    validation = {"X_val": X[:99], "y_val": y[:99], "offset_val": offset[:99]}
    expected = plain(cls, loss=loss).fit(X, y, weight, offset=offset, **validation)
    batches = as_dicts(X=X, y=y, sample_weight=weight, offset=offset)
    found = disk.fit(plain(cls, loss=loss), batches, memory_budget="1MB", **validation)
    assert_allclose(output(found, X), output(expected, X), atol=1e-8)
    assert_allclose(found.validation_score_, expected.validation_score_)


def test_categories_are_encoded_by_what_an_offset_leaves():
    X, effect = many_categories(NewtonBoostRegressor, 6000)
    offset = 9 * (X["shop"].str[-1].astype(int).to_numpy() % 2)
    model = disk.fit(NewtonBoostRegressor(), as_dicts(X=X, y=effect + offset, offset=offset))
    assert model.score(X, effect) > 0.8


def test_groups_stay_on_one_side_of_the_hold_out():
    rng, groups = np.random.default_rng(0), np.arange(5000) // 10
    X, y = (
        rng.normal(size=(500, 4))[groups] + rng.normal(0, 1e-3, (5000, 4)),
        rng.normal(size=500)[groups],
    )
    model = NewtonBoostRegressor(n_estimators=60, random_state=0)
    assert disk.fit(model, as_dicts(X=X, y=y)).n_estimators_ > 50
    assert disk.fit(model, as_dicts(X=X, y=y, groups=groups.astype(str))).n_estimators_ < 20


def test_the_default_learns_a_balanced_xor():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1))
    y = X[:, 0] ^ X[:, 1]
    assert disk.fit(NewtonBoost(early_stopping=False, random_state=0), cut(X, y)).score(X, y) == 1
