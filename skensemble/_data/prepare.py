"""From the arguments of `fit` to a `Dataset`."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from skensemble._data.bins import MAX_BINS, apply_bins, learn_bins
from skensemble._data.bottom_k import BottomKSketch
from skensemble._data.calendar import (
    Calendar,
    calendars_of,
    daily_sums,
    with_latest_merged,
    within_a_week,
    without_idle_parts,
)
from skensemble._data.categories import MAX_CATEGORIES, is_free_text
from skensemble._data.copies import merge_copies, with_copies_found
from skensemble._data.dataset import MAX_ROWS, NO_MATRIX, Binned, Dataset, in_content_order
from skensemble._data.directions import Directions
from skensemble._data.encoder import (
    ColumnEncoding,
    DataEncoder,
    Source,
    declared_categories,
    declared_ranks,
    find_columns,
    with_columns,
    with_derived,
)
from skensemble._data.matrix import Matrix
from skensemble._data.offset import offset_from
from skensemble._data.parsed_table import ParsedTable
from skensemble._data.table import Table, as_array, count_rows, is_frame
from skensemble._data.target import (
    encode_classes,
    learn_classes,
    learn_labels,
    read_groups,
    read_numbers,
    read_targets,
    split_columns,
)
from skensemble._data.target_encoding import (
    EncodingConfig,
    TargetTransform,
    choose_columns,
    number_categories,
    refreshed,
    with_statistics,
)
from skensemble._data.weights import read_weights, weigh_classes
from skensemble._data.words import TextRows, Words
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool

_NO_COLUMNS = np.empty(0, np.intp)


@dataclass(frozen=True)
class FitArgs:
    """The arguments of `fit` that describe one set of rows."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None
    has_classes: bool = False  # Whether y holds labels.
    takes_several: bool = False  # Whether y may have a column for each of several targets.
    groups_name: str = "groups"  # For messages, like the suffix of all the names.
    suffix: str = ""


@dataclass(frozen=True)
class InputConfig:
    """What an estimator asks of the input layer."""

    class_weight: Any = None
    categorical_features: Any = None
    offset_column: Any = None
    monotonic_cst: Any = None
    max_bins: int | None = None
    rows_for_bins: int | None = None  # Fewer than usual will do if bins only order the rows.
    max_categories: int = MAX_CATEGORIES  # Of one column, that get a code of their own.
    by_frequency: bool = False  # Whether categories are numbered by how common they are.
    estimator: Any = None  # If there is one, it reads X itself and nothing is encoded.
    encoding: EncodingConfig = field(default_factory=EncodingConfig)
    #: Given the training rows, says what a target encoding is to average.
    transform: Callable[[Dataset], TargetTransform] = TargetTransform.of


def prepare(
    args: FitArgs,
    config: InputConfig,
    pool: ThreadPool,
    encoder: DataEncoder | None = None,
    classes: Array | None = None,
) -> Dataset:
    """Return the training rows: encoded, binned and sorted. A warm start passes what it knows."""
    n_rows = _count_training_rows(args, config)
    offset_column = _offset_column(args, config, encoder)
    if offset_column is not None:
        args = replace(args, offset=offset_from(Table(args.X), offset_column, args.offset))
    dataset = read_targets_and_weights(args, n_rows, classes)
    if config.estimator is not None:
        dataset = weigh_classes(merge_copies(with_raw_rows(dataset, pool)), config.class_weight)
        return bin_and_sort(dataset, MAX_BINS, pool)
    table = Table(args.X)
    declared = encoder.n_categories if encoder else config.categorical_features
    declared = declared_categories(declared, table)
    if encoder:
        settled = {j: known for j, known in encoder.columns.items() if known.kind == "ranks"}
    else:
        settled = declared_ranks(config.monotonic_cst, table)
    if offset_column is not None:
        settled[offset_column] = ColumnEncoding("offset")
    parsed = ParsedTable.of(table, dataset.rows, declared, settled=settled)
    dataset = with_copies_found(dataset.on(parsed.matrix), parsed.kinds, pool)
    dataset = weigh_classes(merge_copies(dataset), config.class_weight)
    dataset = _encode(dataset, parsed, config, encoder, pool)
    return bin_and_sort(dataset, config.max_bins or MAX_BINS, pool, config.rows_for_bins)


def _offset_column(args: FitArgs, config: InputConfig, known: DataEncoder | None) -> int | None:
    position = None
    if config.offset_column is not None:
        if config.estimator is not None:
            raise ValueError("offset_column needs our own trees, as your estimator gets all of X.")
        table = Table(args.X)
        position = int(
            find_columns([config.offset_column], table.names, table.shape[1], "offset_column")[0]
        )
    if known and known.offset_column != position:
        raise ValueError("With warm_start, offset_column must stay the same.")
    return position


def _count_training_rows(args: FitArgs, config: InputConfig) -> int:
    n_rows = Table(args.X).shape[0] if config.estimator is None else count_given_rows(args.X)
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows} rows, and the limit is {MAX_ROWS}.")
    return n_rows


def count_given_rows(X: Any) -> int:
    if (n_rows := count_rows(X)) == 0:
        raise ValueError("Found X with 0 sample(s) while a minimum of 1 is required.")
    return n_rows


def read_targets_and_weights(
    args: FitArgs, n_rows: int, classes: Array | None = None, divisor: float | None = None
) -> Dataset:
    """Read all but X, for the rows that have weight. Classes are learned unless they are given."""
    weights = read_weights(args.sample_weight, f"sample_weight{args.suffix}", n_rows, divisor)
    classes, y = _read_y(args, n_rows, weights.rows, classes)
    offset = groups = None
    if args.offset is not None:
        offset = read_numbers(args.offset, f"offset{args.suffix}", n_rows)
    if args.groups is not None:
        groups = read_groups(args.groups, args.groups_name + args.suffix, n_rows)
    names = (
        Table(args.y).names
        if y.ndim == 2 and (hasattr(args.y, "iloc") or is_frame(args.y))
        else None
    )
    per_row = np.arange(n_rows), y, weights.importance, offset, groups
    dataset = Dataset(args.X, NO_MATRIX, *per_row, classes=classes, target_names=names)
    return dataset if weights.rows.size == n_rows else dataset.take(weights.rows)


def _read_y(
    args: FitArgs, n_rows: int, rows: Array, classes: Array | None
) -> tuple[Array | None, Array]:
    name = f"y{args.suffix}"
    columns = split_columns(args.y, name) if args.takes_several else {}
    if args.has_classes and classes is None:
        if not columns:
            return learn_classes(args.y, n_rows, rows)
        classes = learn_labels(columns, n_rows, rows)

    def read(name: str, values: Any) -> Array:
        if classes is None:
            return read_targets(values, name, n_rows)
        return encode_classes(values, name, n_rows, rows, classes)

    if not columns:
        return classes, read(name, args.y)
    return classes, np.column_stack([read(name, values) for name, values in columns.items()])


def with_raw_rows(dataset: Dataset, pool: ThreadPool) -> Dataset:
    """For X that other estimators read: find numbers that tell its rows apart, and its copies."""
    X, parsed = dataset.X, None
    with contextlib.suppress(TypeError, ValueError):
        if not is_frame(X) and not sparse.issparse(X):
            X = as_array(X)
            X = X[:, None] if X.ndim == 1 else X
        parsed = ParsedTable.of(Table(X), dataset.rows, _NO_COLUMNS, is_ours=False)
    if parsed is None:  # It is no table, so its rows go by their positions.
        positions = Table(np.arange(count_rows(X))[:, None])
        parsed = ParsedTable.of(positions, dataset.rows, _NO_COLUMNS)
    return with_copies_found(dataset.on(parsed.matrix), parsed.kinds, pool)


def _encode(
    dataset: Dataset,
    parsed: ParsedTable,
    config: InputConfig,
    known: DataEncoder | None,
    pool: ThreadPool,
) -> Dataset:
    """Put the rows on the matrix that trees learn from: their own columns, then derived ones."""
    if config.by_frequency:
        return _encode_by_frequency(dataset, parsed)
    if known is None:
        has_statistics = not config.encoding.only_if_lost
        encoder, matrix = parsed.finish(dataset.rows, has_statistics, config.max_categories)
        calendars = _calendars(encoder, dataset.on(matrix), config)
    else:
        encoder = replace(known, derived=())
        matrix, calendars = encoder.encode(parsed.table), known.derived_of(Calendar)
    matrix = with_derived(matrix, parsed.table, calendars)
    dataset = replace(dataset, matrix=matrix, encoder=encoder.extended(*calendars))
    dataset = _with_words(dataset, parsed, config, known)
    dataset = _with_target_encodings(dataset, parsed, config, known, pool)
    for own in known.derived_of(Directions) if known else ():
        dataset = dataset.extended(own, own.encode(Source(parsed.table, matrix.unwrap())))
    return dataset


def _encode_by_frequency(dataset: Dataset, parsed: ParsedTable) -> Dataset:
    """Without a target, all that a category has to tell is how common it is."""
    rows, weight = dataset.rows, dataset.weight_or_ones()
    encoder, matrix = parsed.encoded(
        {j: ColumnEncoding.by_frequency(own, rows, weight) for j, own in parsed.categories.items()}
    )
    calendars = within_a_week(calendars_of(encoder, _dates_seen(encoder, dataset.on(matrix)), None))
    matrix = with_derived(matrix, parsed.table, calendars)
    return replace(dataset, matrix=matrix, encoder=encoder.extended(*calendars))


def _dates_seen(encoder: DataEncoder, dataset: Dataset) -> dict[int, BottomKSketch]:
    return {
        j: BottomKSketch.of(np.floor(dataset.matrix.unwrap()[dataset.rows, j]) + known.origin)
        for j, known in encoder.columns.items()
        if known.kind == "dates"
    }


def _calendars(encoder: DataEncoder, dataset: Dataset, config: InputConfig) -> list[Calendar]:
    calendars = calendars_of(encoder, _dates_seen(encoder, dataset), config.monotonic_cst)
    if not any(own.is_slow for own in calendars):
        return calendars
    sums = daily_sums(calendars, dataset, *config.transform(dataset)(dataset))
    return without_idle_parts(calendars, sums)


def _with_words(
    dataset: Dataset, parsed: ParsedTable, config: InputConfig, known: DataEncoder | None
) -> Dataset:
    earlier = {own.position: own for own in known.derived_of(Words)} if known else {}
    for position in earlier if known else parsed.texts:
        texts = parsed.categories[position]
        if not known and not is_free_text(texts.names, texts.counts(dataset.rows)):
            continue
        rows = TextRows(texts, dataset, *config.transform(dataset)(dataset))
        if found := rows.resume(earlier[position]) if known else rows.learn(position):
            dataset = dataset.extended(*found)
    return dataset


def _with_target_encodings(
    dataset: Dataset,
    parsed: ParsedTable,
    config: InputConfig,
    known: DataEncoder | None,
    pool: ThreadPool,
) -> Dataset:
    encoder, earlier = dataset.encoder, known.target_encodings if known else []
    assert encoder
    if any(encoding.counts is None for encoding in earlier):
        raise ValueError(
            "The model has a target encoding from skensemble 0.1, which a warm start cannot "
            "bring up to date. Fit it anew."
        )
    wanted = [encoding.positions for encoding in earlier]
    if not known:
        wanted = choose_columns(parsed, encoder, dataset.rows, config.encoding, dataset.n_outputs)
    if not wanted:
        return dataset

    encodings, indices = number_categories(parsed, encoder, wanted, dataset.rows)
    dataset = dataset.on(with_columns(dataset.matrix.unwrap(), indices.astype(float)))
    dataset = bin_and_sort(dataset, MAX_BINS, pool)
    targets, weight = config.transform(dataset)(dataset)
    with_counts = earlier[0].values.shape[1] > targets.shape[1] if known else config.encoding.counts
    encodings, dataset = with_statistics(
        dataset, encodings, targets, weight, with_counts, keep_all=bool(known), pool=pool
    )
    encodings = [*map(refreshed, earlier, encodings)] or encodings
    return replace(dataset, encoder=encoder.extended(*encodings))


def bin_and_sort(
    dataset: Dataset, max_bins: int, pool: ThreadPool, sample_size: int | None = None
) -> Dataset:
    matrix, n_categories = dataset.matrix, dataset.encoder.n_categories if dataset.encoder else {}
    bins = learn_bins(
        matrix, dataset.rows, dataset.weight, n_categories, max_bins, pool, sample_size
    )
    bins = with_latest_merged(bins, dataset.encoder) if dataset.encoder else bins
    codes, keys = apply_bins(matrix, bins, pool)
    keys = keys[dataset.rows]
    return in_content_order(replace(dataset, binned=Binned(bins, matrix, codes)), keys, pool)


def with_binned_columns(
    dataset: Dataset, directions: Directions, max_bins: int, needs_values: bool, pool: ThreadPool
) -> Dataset:
    """Add columns to binned rows, which keep their order.

    Histograms need only bins. Unless a grower `needs_values`, a dense table is not copied.
    """
    old, encoder, n_rows = dataset.binned, dataset.encoder, dataset.matrix.n_rows
    assert old and encoder
    added = Matrix.of(directions.encode(Source(None, dataset.matrix.unwrap())))
    new = learn_bins(added, dataset.rows, dataset.weight, {}, max_bins, pool)
    bins = old.bins + new
    if needs_values or dataset.matrix.is_sparse:
        dataset = dataset.extended(directions, added.unwrap())
        codes = apply_bins(dataset.matrix, bins, pool)[0]
    else:
        blank = Matrix.blank(n_rows, bins.categorical.size)
        dataset = replace(
            dataset.on(blank), matrix_as_new=None, encoder=encoder.extended(directions)
        )
        parts = old.codes, apply_bins(added, new, pool)[0]
        codes = np.hstack([own.reshape(n_rows, -1) for own in parts]).ravel()
    return replace(dataset, binned=Binned(bins, dataset.matrix, codes))
