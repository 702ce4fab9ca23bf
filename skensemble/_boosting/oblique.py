"""The directions along which the auto preset's trees may also split.

Trees need many steps to follow a slanted surface. A small network finds its slopes in a fraction
of their time: its first layer holds the directions, and a linear fit gives one more per output.
"""

from dataclasses import replace

import numpy as np

from skensemble._boosting.constraints import read_monotonic
from skensemble._boosting.newton_config import NewtonConfig
from skensemble._boosting.objective import target_transform
from skensemble._boosting.presets import MANY_CLASSES
from skensemble._boosting.tuning import Split
from skensemble._data.dataset import Dataset
from skensemble._data.directions import Directions
from skensemble._data.encoder import Source
from skensemble._data.prepare import with_binned_columns
from skensemble._data.scaling import Scaling
from skensemble._estimator.fitting import FitContext
from skensemble._network.examples import Examples, Outputs
from skensemble._network.training import Schedule, train_network
from skensemble._runtime.jit import Array
from skensemble._runtime.native_threads import one_blas_thread
from skensemble._runtime.threads import ThreadPool
from skensemble.losses._base import Loss

_MAX_COLUMNS, _ROWS_PER_COLUMN, _MIN_ROWS = 128, 10, 100
_MAX_ROWS, _MAX_CELLS, _MAX_VALIDATION_ROWS = 30_000, 2**21, 2000
_MAX_LINEAR_OUTPUTS, _LEAST_LINEAR = 7, 0.05  # The second is a share of the variance.
_LEAST_GAIN = 0.01  # Of the network over a constant, as a share of the loss.


def _columns_to_sum(train: Dataset, config: NewtonConfig) -> Array:
    """Return the numeric columns that no constraint keeps apart; or none, if sums would not pay."""
    encoder, binned = train.encoder, train.binned
    assert encoder and binned
    is_free = np.diff(binned.bins.starts[: encoder.n_columns + 1]) > 2  # It is not constant.
    is_free[list(encoder.columns)] = False
    if (signs := read_monotonic(config.monotonic_cst, encoder)) is not None:
        is_free &= signs[: encoder.n_columns] == 0
    is_additive = config.max_depth == 1 or config.max_leaf_nodes == 2
    may_mix = config.oblique_splits and config.interaction_cst is None and not is_additive
    has_size = 2 <= is_free.sum() <= min(_MAX_COLUMNS, len(train) / _ROWS_PER_COLUMN)
    return np.flatnonzero(is_free & bool(may_mix and has_size and len(train) >= _MIN_ROWS))


def learn_directions(
    train: Dataset, validation: Dataset, columns: Array, loss: Loss, seed: int, pool: ThreadPool
) -> Directions | None:
    """Return None unless the validation rows show that these columns say something."""
    if train.offset is not None:  # The network is to explain what the offset leaves.
        transform = target_transform(loss, train)
        train, validation = (
            replace(rows, y=targets[:, 0], weight=weight, classes=None)
            for rows in (train, validation)
            for targets, weight in [transform(rows)]
        )
    train = train.at_most(min(_MAX_ROWS, _MAX_CELLS // (columns.size + train.n_outputs)))
    scaling, outputs = Scaling.of_numbers(train.matrix, train.rows, columns), Outputs.of(train)
    examples, held_out = (
        outputs.examples(scaling.numbers_of(rows.matrix, rows.rows), rows)
        for rows in (train, validation.at_most(_MAX_VALIDATION_ROWS))
    )
    is_for_many = train.n_outputs >= MANY_CLASSES or train.n_targets > 2
    hidden, max_steps = ([32, 48], 4000) if is_for_many else ([16, 32], 2000)
    schedule = Schedule.for_rows(len(train), hidden, 0.02, 0.05, max_steps, patience=2)
    network, gain = train_network(examples, held_out, schedule, seed, pool)
    if gain < _LEAST_GAIN:
        return None
    weights = network.first_layer[: columns.size, :-1]
    if train.n_outputs <= _MAX_LINEAR_OUTPUTS:
        weights = np.hstack([weights, _least_squares(examples)])
    return Directions(scaling, weights.astype(float))


def _least_squares(examples: Examples) -> Array:
    """Leave out the fits that explain next to nothing, as they would only crowd the others."""
    weight, inputs = examples.weight.astype(float), examples.inputs.astype(float)
    inputs -= np.average(inputs, 0, weight)
    with one_blas_thread():  # Its last bits depend on its threads.
        gram = (weighted := inputs.T * weight) @ inputs + 0.1 * np.eye(inputs.shape[1])
        slopes = np.linalg.solve(gram, moments := weighted @ examples.targets)
    explained = (slopes * moments).sum(axis=0) / weight.sum()
    return slopes[:, explained > _LEAST_LINEAR * examples.targets.var(axis=0)].astype(np.float32)


def with_directions(
    train: Dataset,
    rest: Dataset,
    validation: Dataset,
    config: NewtonConfig,
    loss: Loss,
    fit: FitContext,
) -> Dataset | None:
    """Return all rows with the directions that one split of them shows, if it shows any."""
    columns = _columns_to_sum(rest, config)
    if not columns.size:
        return None
    if not (directions := learn_directions(rest, validation, columns, loss, fit.seed, fit.pool)):
        return None
    needs_values = config.tree_method != "hist"
    return with_binned_columns(train, directions, config.max_bins, needs_values, fit.pool)


def on_table_of(table: Dataset, train: Dataset, validation: Dataset) -> Split:
    """Move a split to the same rows with directions. Those held out get a table of their own."""
    assert table.encoder
    shared = {name: getattr(table, name) for name in ("matrix", "encoder", "binned")}
    own, directions = validation.by_column(), table.encoder.derived[-1]
    own = own.extended(directions, directions.encode(Source(None, own.matrix.unwrap())))
    return replace(train, matrix_as_new=None, **shared), replace(own, X=validation.features())
