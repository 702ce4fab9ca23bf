"""Columns with a bin for each distinct value, for forests that try every threshold."""

import numpy as np

from skensemble._data.bins import Bins
from skensemble._data.dataset import Dataset
from skensemble._runtime.jit import Array
from skensemble._tree.histogram.binned_rows import ByColumn


def ranked_columns(dataset: Dataset, binned: Bins) -> tuple[Bins, ByColumn]:
    """Return bins whose `edges` are their own values, and the rows' codes in four bytes each."""
    n_categories, n_rows = binned.n_categories, len(dataset)
    columns = range(dataset.matrix.n_columns)

    def rank(values: Array, column: int) -> tuple[Array, Array]:
        is_present = ~np.isnan(values)
        distinct = np.unique(values[is_present]).astype(float)
        distinct = np.arange(n_categories[column]) if column in n_categories else distinct
        return distinct, ((distinct.searchsorted(values) + 1) * is_present).astype(np.uint32)

    table = dataset.matrix.unwrap()
    if not dataset.matrix.is_sparse:
        values, codes = zip(*(rank(table[dataset.rows, j], j) for j in columns))
        return Bins.of(list(values), binned.categorical), ByColumn(np.concatenate(codes), 1, n_rows)

    table = table[dataset.rows].tocsc()
    stored = np.split(table.data, table.indptr[1:-1])
    values, codes = zip(*(rank(np.append(stored[j], 0), j) for j in columns))
    return Bins.of(list(values), binned.categorical), ByColumn(
        np.empty(n_rows, np.uint32),
        1,
        0,
        table.indptr.astype(np.int64),
        table.indices.astype(np.uint32),
        np.concatenate([own[:-1] for own in codes]),
        np.array([own[-1] for own in codes]),
    )
