"""Whatever the user passed as X, checked for shape and opened column by column."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from skensemble._data.columns import Column, Labels, read_array, read_series
from skensemble._runtime.jit import Array

#: Past this, floats no longer tell neighbouring integers apart.
EXACT_INTEGERS = 2**53
_FEW_ROWS = 100
_VIEWS = {"string_view": "large_string", "binary_view": "large_binary"}


class Table:
    """A data frame, a two-dimensional array or a sparse matrix."""

    def __init__(self, X: Any, keys: tuple[Any, ...] | None = None) -> None:
        """A list of dicts is read by these `keys`."""
        self.native: Any = None
        self.array: Any = None
        self.names: tuple[Any, ...] | None = None
        if hasattr(type(X), "map_partitions"):
            raise TypeError("X is a Dask frame. Compute it first, or use skensemble.dask.")
        if _is_pandas(X):  # Wrapping it would take longer than predicting a row.
            self.native, self.names, self.shape = X, tuple(X.columns.tolist()), X.shape
        elif is_records(X):
            self.array, self.names = _by_key(X, keys), keys
            self.shape = self.array.shape
        elif is_frame(X):
            self.native = X
            self.names, self.shape = tuple(self.frame.columns), self.frame.shape
        else:
            self.array = X if sparse.issparse(X) else as_array(X)
            self.shape = self.array.shape
        if len(self.shape) != 2:
            raise ValueError(
                f"Expected a 2D table for X, got {len(self.shape)}D input of shape {self.shape}. "
                "Reshape your data: X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
            )
        for size, what in zip(self.shape, ("sample(s)", "feature(s)")):
            if size == 0:
                raise ValueError(
                    f"Found X with 0 {what} (shape={self.shape}) while a minimum of 1 is required."
                )

    @cached_property
    def frame(self) -> Any:
        return nw.from_native(self.native, eager_only=True)

    def numbers(self, expected: bool = False) -> Any:
        """Return the table as it is if it holds only numbers that are exact as floats, or None.

        If plain numbers are `expected`, they count whatever type of column holds them.
        """
        array = self.array
        if _is_pandas(self.native) and expected and self.shape[0] <= _FEW_ROWS:
            array = self.native.to_numpy()  # Quicker than even asking for the types.
        elif _is_pandas(self.native):
            types = set(self.native.dtypes.values)
            if all(isinstance(t, np.dtype) and t.kind == "f" for t in types):
                array = self.native.to_numpy()
        elif _is_arrow_of_floats(self.native):
            array = np.array([column.to_numpy() for column in self.native.columns]).T
        if array is None or array.dtype.kind not in "biuf":
            return None
        if array.dtype.kind != "f" and array.dtype.itemsize == 8:
            stored = array.tocoo().data if sparse.issparse(array) else array
            if max(int(stored.max(initial=0)), -int(stored.min(initial=0))) > EXACT_INTEGERS:
                return None
        return array

    def column(self, position: int, categorical: bool) -> Column:
        try:
            if self.native is not None:
                return read_series(self.frame.get_column(self.name(position)), categorical)
            return read_array(self._array_column(position), categorical)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"Cannot read column {self.name(position)!r} of X: {error}.") from error

    def order_of(self, position: int) -> list[Any]:
        """Return a column's categories from the lowest up, if its type gives them an order."""
        dtype = None if self.native is None else self.frame.get_column(self.name(position)).dtype
        return list(dtype.categories) if isinstance(dtype, nw.Enum) else []

    def name(self, position: int) -> Any:
        return self.names[position] if self.names else position

    def _array_column(self, position: int) -> Array:
        if sparse.issparse(self.array):
            self.array = self.array.tocsc()
            return self.array[:, [position]].toarray().ravel()
        return self.array[:, position]


def _by_key(records: Sequence[Any], keys: tuple[Any, ...] | None) -> Array:
    if keys is None:
        raise TypeError(
            "X is a list of dicts, which only a model that was fitted on a data frame can predict."
        )
    for number, record in enumerate(records):
        if absent := [key for key in keys if not isinstance(record, Mapping) or key not in record]:
            raise ValueError(f"Row {number} of X lacks the keys {absent}. A missing value is None.")
    values = (record[key] for record in records for key in keys)
    return np.fromiter(values, object).reshape(len(records), -1)


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping)


def _is_pandas(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and hasattr(X, "iloc") and X.ndim == 2


def _is_arrow_of_floats(X: Any) -> bool:
    is_arrow = X is not None and nw.dependencies.is_pyarrow_table(X)
    return is_arrow and set(map(str, X.schema.types)) <= {"float", "double"}


def is_frame(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X)


def as_array(X: Any) -> Array:
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(float if X.dtype.kind == "f" else object), np.nan)
    if isinstance(X, np.ndarray):
        return np.asarray(X)
    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    if isinstance(X, list | tuple) and X and isinstance(X[0], str):
        return np.array(X, object)  # As fixed-width text, each would be as long as the longest.
    array = np.asarray(X)
    if isinstance(X, list | tuple) and (
        array.dtype.kind in "US"
        or (array.dtype.kind == "f" and (abs(array) > EXACT_INTEGERS).any())
    ):  # NumPy would turn the numbers among text into text, and round large integers.
        return np.array(X, object)
    return array


def count_rows(X: Any) -> int:
    """Count the rows of anything that an ensemble's members may take."""
    shape = getattr(X, "shape", None)
    return shape[0] if shape else len(X if hasattr(X, "__len__") else np.asarray(X))


def take_rows(X: Any, rows: Any) -> Any:
    """Select rows by position or by a slice, keeping the container's type."""
    try:
        return _take_rows(X, rows)
    except NotImplementedError:
        return _take_rows(_without_views(X), rows)


def _without_views(X: Any) -> Any:
    """Arrow cannot select from its `string_view` and `binary_view`, so convert such columns."""
    if hasattr(X, "iloc"):
        X = X.copy(deep=False)
        for position, dtype in enumerate(X.dtypes):
            if large := _VIEWS.get(str(dtype).removesuffix("[pyarrow]")):
                array = X.iloc[:, position].array
                X.isetitem(position, type(array)(array.__arrow_array__().cast(large)))
        return X
    for position, field in enumerate(X.schema):
        if large := _VIEWS.get(str(field.type)):
            X = X.set_column(position, field.name, X.column(position).cast(large))
    return X


def _take_rows(X: Any, rows: Any) -> Any:
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if sparse.issparse(X):
        return (X if X.format in ("csr", "csc") else X.tocsr())[rows]
    if isinstance(X, list | tuple):
        return X[rows] if isinstance(rows, slice) else [X[row] for row in rows]
    wrapped = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[rows].to_native()
    return np.asanyarray(X)[rows]


def take_columns(X: Any, columns: Array | None) -> Any:
    """Select columns by position, or with None all. A frame stays one."""
    if columns is None:
        return X
    if is_frame(X):
        return nw.from_native(X, eager_only=True)[:, columns.tolist()].to_native()
    if sparse.issparse(X):
        return X.tocsr()[:, columns]
    return np.asarray(X, None if isinstance(X, np.ndarray) else object)[:, columns]


def is_every_row(rows: Array, n_rows: int) -> bool:
    return len(rows) == n_rows and bool((rows == np.arange(n_rows)).all())


def is_raw(X: Any) -> bool:
    """Whether a table holds anything but numbers, or has gaps."""
    try:
        table = Table(X)
        columns = (table.column(j, categorical=False) for j in range(table.shape[1]))
        return any(
            isinstance(c, Labels) or c.kind != "numbers" or np.isnan(c.coarse).any()
            for c in columns
        )
    except (TypeError, ValueError):  # It is no table.
        return False
