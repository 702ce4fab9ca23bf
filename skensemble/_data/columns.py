"""One column of a pandas, polars or Arrow table, or of an array, read into a plain form."""

import datetime as dt
import itertools
import numbers
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

import narwhals as nw
import numpy as np

from skensemble._runtime.jit import Array

Kind = Literal["numbers", "dates", "durations", "categories", "ranks", "frequencies", "offset"]

#: NumPy has no such types, so these are read as Python's integers.
WIDE_INTEGERS = (nw.Int128, nw.UInt128)

_LOW_BITS = 11  # Without them, a 64-bit integer fits a float exactly.
_NUMBERS = (numbers.Real, Decimal, np.bool_)


@dataclass(frozen=True)
class Measures:
    """Values on a scale, each the sum of two floats so that 64-bit integers stay exact.

    Dates are seconds since 1970 in UTC, and durations are seconds. NaN in `coarse` is missing.
    """

    kind: Kind
    coarse: Array
    fine: Array | None = None

    def minus(self, origin: float) -> Array:
        shifted = self.coarse - origin if origin else self.coarse
        return shifted if self.fine is None else shifted + self.fine

    def is_empty(self) -> bool:
        return bool(np.isnan(self.coarse).all())

    def take(self, positions: Array) -> "Measures":
        """Select values, where position -1 gives a missing one."""
        fine = None if self.fine is None else np.append(self.fine, 0)[positions]
        return Measures(self.kind, np.append(self.coarse, np.nan)[positions], fine)


@dataclass(frozen=True)
class Labels:
    """Categories, as positions in a list of distinct values. A position of -1 is missing."""

    codes: Array
    values: list[Any]
    kind: Kind = "categories"
    is_text: bool = False  # Whether nobody declared it a category, so that it may spell numbers.

    def counts(self, rows: Array) -> Array:
        """Count the rows of each value."""
        return np.bincount(self.codes[rows] + 1, minlength=len(self.values) + 1)[1:]

    def is_empty(self) -> bool:
        return bool((self.codes < 0).all())


Column = Measures | Labels


def is_missing(value: Any) -> bool:
    """Tell None, NaN, NaT and pandas' NA from values."""
    return value is None or ((value == value) is not True and (value == value) is not np.True_)


def factorize(values: Array) -> Labels:
    """Number the distinct values of a one-dimensional array."""
    if values.dtype == object:
        first_rows: dict[Any, int] = {}
        lookups = map(first_rows.setdefault, values.tolist(), itertools.count())
        firsts, codes = np.fromiter(lookups, np.intp, values.size), np.empty(values.size, np.intp)
        codes[list(first_rows.values())] = np.arange(len(first_rows))
        return _without_missing(codes[firsts], list(first_rows))
    distinct = np.unique(values)
    return _without_missing(np.searchsorted(distinct, values), distinct.tolist())


def _without_missing(codes: Array, values: list[Any]) -> Labels:
    present = np.array([not is_missing(value) for value in values], bool)
    renumbered = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)
    return Labels(renumbered[codes], [value for value, keep in zip(values, present) if keep])


def read_series(series: nw.Series[Any], categorical: bool) -> Column:
    """Read a frame's column, as `Labels` if its type or `categorical` says so."""
    if _holds_objects(native := series.to_native()):
        return read_array(native.to_numpy(), categorical)
    if (dtype := series.dtype) in (nw.String, nw.Categorical, nw.Enum):
        return replace(_series_labels(series), is_text=dtype == nw.String and not categorical)
    if dtype.is_float() and not categorical:
        return Measures("numbers", series.cast(nw.Float64).to_numpy())
    if (dtype.is_integer() and dtype not in WIDE_INTEGERS) or dtype == nw.Boolean:
        if categorical:
            return _series_labels(series)
        if not series.null_count():
            return read_array(series.to_numpy(), categorical)
        missing = series.is_null().to_numpy()
        return _with_gaps(read_array(series.drop_nulls().to_numpy(), categorical), missing)
    if dtype == nw.Datetime and dtype.time_zone:  # type: ignore[attr-defined]
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype in (nw.Datetime, nw.Duration):
        return read_array(series.to_numpy(), categorical)
    return read_array(np.fromiter(series.to_list(), object, len(series)), categorical)


def _holds_objects(native: Any) -> bool:
    """Narwhals guesses the type of a pandas object column from its first rows; we read them all."""
    return isinstance(getattr(native, "dtype", None), np.dtypes.ObjectDType)


def _series_labels(series: nw.Series[Any]) -> Labels:
    if series.implementation.is_pandas_like():
        codes, distinct = series.to_native().factorize()
        return _without_missing(codes, distinct.tolist())
    if series.implementation.is_pyarrow() and series.dtype == nw.String:
        encoded = series.to_native().dictionary_encode().combine_chunks()
        return _without_missing(
            encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
        )
    return factorize(np.fromiter(series.to_list(), object, len(series)))


def read_array(values: Array, categorical: bool) -> Column:
    """Read a one-dimensional array, as `Labels` if it holds text or `categorical` says so."""
    kind = values.dtype.kind
    if kind in "OT":
        return _read_objects(values.astype(object, copy=False), categorical)
    if kind in "cV":
        raise ValueError(f"Complex data not supported: it has dtype {values.dtype}")
    if categorical and kind in "mM":  # Their Python values would depend on their unit.
        distinct, codes = np.unique(values, return_inverse=True)
        names = (
            distinct.astype("m8[us]") if kind == "m" else np.datetime_as_string(distinct, "auto")
        )
        return _without_missing(codes, [n if n != "NaT" else None for n in names.tolist()])
    if categorical or kind in "US":
        return replace(factorize(values), is_text=not categorical)
    if kind in "mM":
        return _read_times(values)
    if kind in "iu" and values.itemsize == 8:
        low = values & (2**_LOW_BITS - 1)
        return Measures("numbers", (values - low).astype(float), low.astype(float))
    return Measures("numbers", values.astype(float, copy=False))


def _read_times(values: Array) -> Measures:
    missing = np.isnat(values)
    seconds = values.astype(f"{values.dtype.kind}8[s]")
    nanoseconds = (values - seconds).astype("m8[ns]").astype(np.int64)
    coarse = np.where(missing, np.nan, seconds.astype(np.int64))
    return Measures("dates" if values.dtype.kind == "M" else "durations", coarse, nanoseconds / 1e9)


def _read_objects(values: Array, categorical: bool) -> Column:
    try:
        labels = factorize(values)
    except TypeError as error:
        raise TypeError(
            f"each value in this argument must be a string, a number or a date, but: {error}"
        ) from None
    return labels if categorical else as_measures(labels) or replace(labels, is_text=True)


def as_measures(labels: Labels) -> Measures | None:
    """Read Python objects as measures, if all are numbers, all dates or all durations."""
    values = labels.values
    if not values:
        return None
    if all(isinstance(v, dt.time) for v in values):
        values = [dt.datetime.combine(dt.date.min, v, None) - dt.datetime.min for v in values]
    values = [v.to_timestamp() if hasattr(v, "to_timestamp") else v for v in values]  # Periods.
    if all(isinstance(v, dt.timedelta | np.timedelta64) for v in values):
        distinct = _read_times(np.array([_to_numpy_time(v, np.timedelta64) for v in values]))
    elif all(isinstance(v, dt.date | np.datetime64) for v in values):
        distinct = _read_times(np.array([_to_numpy_time(v, np.datetime64) for v in values]))
    elif all(isinstance(v, _NUMBERS) for v in values):
        coarse = [float(v) for v in values]
        fine = [
            int(v) - int(c) if isinstance(v, numbers.Integral) else 0
            for v, c in zip(values, coarse)
        ]
        distinct = Measures("numbers", np.array(coarse), np.array(fine, float))
    else:
        return None
    return distinct.take(labels.codes)


def _to_numpy_time(value: Any, kind: Any) -> Any:
    if hasattr(value, "to_numpy"):  # pandas' scalars hold nanoseconds, and convert to UTC.
        return value.to_numpy()
    if getattr(value, "tzinfo", None):
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    return kind(value)


def _with_gaps(present: Any, missing: Array) -> Measures:
    return present.take(np.where(missing, -1, np.cumsum(~missing) - 1))
