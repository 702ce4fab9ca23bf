"""The calendar parts of dates."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import skensemble as ske
from skensemble._data.calendar import parts_of
from tests.common import STUMPS, SUPERVISED, each, quick, target_for


def times(n_rows, days, unit="h", seed=0):
    steps = np.random.default_rng(seed).integers(
        days * pd.Timedelta("1D") // pd.Timedelta(1, unit), size=n_rows
    )
    return pd.Series(pd.Timestamp("2019-01-01") + pd.to_timedelta(steps, unit))


def part_names(when, y=None, **settings):
    y = when.dt.month + when.dt.day if y is None else y
    model = ske.RandomForestOOBRegressor(1, **settings).fit(when.to_frame("t"), y)
    return [name[3:] for own in model._model.encoder.derived for name in own.names(["t"])]


def test_the_parts_are_those_of_pandas():
    seconds = np.random.default_rng(0).integers(-(2**35), 2**37, 20_000)
    seconds = np.append(seconds, 951_782_400 + np.arange(-3, 3) * 43_200)  # 29 February 2000.
    dates, found = pd.Series(seconds.astype("M8[s]")).dt, parts_of(seconds.astype(float))
    assert_allclose(found["hour"], dates.hour + dates.minute / 60 + dates.second / 3600)
    for part in ("weekday", "day", "month"):
        assert_array_equal(found[part], getattr(dates, part))
    skips_a_day = ~dates.is_leap_year & (dates.month > 2)
    assert_array_equal(found["day of year"], dates.dayofyear + skips_a_day)


@pytest.mark.parametrize(
    ("days", "unit", "expected"),
    [
        (1, "s", []),
        (4, "h", ["hour"]),
        (30, "D", ["weekday"]),
        (900, "h", ["hour", "weekday", "day", "month", "day of year"]),
        (400, "W", ["day"]),
    ],
)
def test_only_parts_that_vary_and_come_round_again_are_used(days, unit, expected):
    assert part_names(times(300, days, unit)) == expected
    assert part_names(times(300, days, unit), monotonic_cst={"t": 1}) == []


@each([cls for cls in SUPERVISED if cls not in STUMPS[1:]])
def test_a_weekly_pattern_is_forecast_from_the_date_alone(cls):
    when = times(900, 300).sort_values(ignore_index=True)
    signal = 3.0 * (when.dt.day_of_week >= 4) + 0.3 * np.random.default_rng(0).normal(size=900)
    y = signal > 1.5 if is_classifier(cls()) else target_for(cls, signal)
    X = when.astype(str).mask(when.index % 50 == 0).to_frame("when")
    assert quick(cls).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.8


def test_the_last_days_do_not_stand_for_the_future():
    when = pd.Series(pd.date_range("2000-01-01", "2012-12-31"))
    noise = np.random.default_rng(0).normal(size=when.size) + 2 * (when.dt.month == 9)
    y = 10.0 * (when.dt.year == 2011) * (when.dt.day_of_year > 350) + noise
    X, is_past = when.to_frame("when"), when.dt.year < 2012
    model = ske.NewtonBoostRegressor(preset="plain").fit(X[is_past], y[is_past])
    assert abs(model.predict(X[~is_past][:200]).mean()) < 1
    assert model.predict(X[is_past][-10:]).min() > 7


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("frequency", ["D", "W", "MS"])
def test_yearly_parts_are_for_seasons_and_not_for_trends(frequency, seed):
    when = pd.Series(pd.date_range("2015-01-01", f"{2018 + seed}-06-01", freq=frequency))
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, when.size)
    noise, season = 0.2 * rng.normal(size=t.size), 3 * np.sin(when.dt.day_of_year / 58)
    for trend in (9 * t, 5 * (t > 0.98), rng.normal(size=t.size).cumsum() / np.sqrt(t.size)):
        assert "month" not in part_names(when, trend + noise)
        assert "month" in part_names(when, trend + noise + season)


@pytest.mark.parametrize("days", [200, 1000])
def test_the_day_is_for_targets_that_follow_the_month(days):
    when = times(3000, days)
    weekly = 3.0 * (when.dt.day_of_week >= 5) + np.random.default_rng(0).normal(size=3000)
    assert part_names(when, weekly) == ["hour", "weekday"]
    for monthly in (np.sin(when.dt.day / 5), 3.0 * (when.dt.day == 25)):
        assert "day" in part_names(when, weekly + monthly)


@pytest.mark.parametrize("sentinel", [None, "1970-01-01", "2099-12-31"])
@each([ske.NewtonBoostRegressor, ske.RandomForestOOBRegressor])
def test_a_trend_or_a_late_step_is_forecast_at_its_last_level(cls, sentinel):
    X = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=1100)})
    X.loc[5, "when"], t = pd.Timestamp(sentinel), np.arange(1000)
    for level in (t / 200, 5.0 * (t >= 980)):
        model = quick(cls).fit(X[:1000], level + 0.2 * np.random.default_rng(0).normal(size=1000))
        assert model.predict(X[1000:]).mean() == pytest.approx(5, abs=0.4)


def test_parts_are_shown_explained_and_exported_in_the_users_terms():
    when = times(600, 900, "min")
    X = pd.DataFrame({"when": when.mask(when.index < 9), "idle": np.cos(when.index)})
    y = 9.0 * (when.dt.hour >= 12) + when.dt.day_of_week + when.dt.day / 9 + when.dt.month / 3
    model = ske.NewtonBoostRegressor(preset="plain").fit(X, y)
    assert ske.inspection.export_text(model).startswith("when: hour <= 1")
    found = ske.inspection.shap_values(model, X)
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(X))
    assert model.feature_importances_[0] > 0.98

    seconds = (X["when"] - pd.Timestamp(0)).dt.total_seconds()
    inputs = {name: own.to_numpy()[:, None] for name, own in X.assign(when=seconds).items()}
    session = onnxruntime.InferenceSession(ske.io.to_onnx(model, X).SerializeToString())
    assert_allclose(session.run(None, inputs)[0][:, 0], model.predict(X), atol=1e-9)


def test_a_fit_from_disk_has_the_same_parts(tmp_path):
    when = times(2000, 900)
    X, y = when.to_frame("when"), 1.0 * when.dt.day_of_week + when.dt.month
    X.assign(y=y).to_parquet(tmp_path / "rows.parquet", row_group_size=300)
    model = ske.NewtonBoostRegressor(preset="plain", n_estimators=9)
    expected = model.fit(X, y).predict(X)
    assert_allclose(ske.disk.fit(model, tmp_path / "rows.parquet", "y").predict(X), expected)


@pytest.mark.parametrize("n_dates", [0, 1, 2])
@each([ske.NewtonBoost, ske.RandomForestOOBRegressor])
def test_a_column_of_next_to_no_dates_fits(cls, n_dates):
    when = pd.Series(
        pd.to_datetime(["2001-01-01", "2009-05-06"][:n_dates] + [None] * (60 - n_dates))
    )
    X = pd.DataFrame({"when": when, "size": np.arange(60)})
    y = X["size"] > 29
    assert quick(cls).fit(X, y).score(X, y) > 0.9
