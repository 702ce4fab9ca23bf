"""The running record of what members say about the rows that they left out."""

from dataclasses import dataclass, replace

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._data.target_sizes import target_sizes
from skensemble._runtime.jit import Array, U, inline, kernel

_MIN_MEMBERS = 50
# The curve is flat when doubling the members gained less than this share of the loss, or than a
# hundredth of that of the target's variance.
_FLAT = 0.01


@dataclass(frozen=True)
class MemberReport:
    """One member's responses for the rows that it left out, which are given by position."""

    left_out: Array
    responses: Array
    targets: Array | None  # Those in the nodes of a new regression tree.
    importances: Array | None = None  # The increase in error, by class and permuted feature.


def count_responses(rows: Dataset) -> int:
    """A member gives a probability for each class of one target, or a value for each target."""
    return max(rows.n_classes, 1) if rows.n_targets == 1 else rows.n_targets


def by_class(rows: Dataset, amounts: Array) -> Array:
    """Sum the rows' amounts by class. Numbers, and several labels, count as one class."""
    if rows.n_classes and rows.n_targets == 1:
        return np.bincount(rows.y, amounts, rows.n_classes)
    return np.bincount(np.zeros(len(rows), np.intp), amounts)


class OOBAccumulator:
    """Reports are added in the members' order, so threads do not change any sum."""

    def __init__(self, dataset: Dataset) -> None:
        weight = (
            dataset.weight_or_ones() if dataset.sample_weight is None else dataset.sample_weight
        )
        self.rows = rows = replace(
            dataset.as_half_new(), weight=None if (weight == 1).all() else weight, binned=None
        )
        self.weight, self.sizes = weight, target_sizes(dataset)
        self.y = np.ascontiguousarray(rows.y.reshape(len(rows), -1), float)
        self.sums, self.squares = (
            np.zeros((len(rows), count_responses(rows))),
            np.zeros(self.y.shape),
        )
        self.counts, self.errors, self.losses = np.zeros((3, len(rows)))
        self.error_curve: list[float] = []
        self.loss_curve: list[float] = []
        self.node_targets: list[Array] = []
        self.importances: list[Array] = []
        self.class_importances: list[Array] = []

    def add(self, report: MemberReport) -> None:
        running = self.sums, self.counts, self.squares, self.errors, self.losses
        targets = self.y, self.rows.n_classes > 0, 1 / self.sizes, self.weight
        error, loss = _add(report.left_out, report.responses, *targets, *running)
        self.error_curve.append(error)
        self.loss_curve.append(loss)
        if report.targets is not None:
            self.node_targets.append(report.targets)
        if report.importances is not None:
            totals = by_class(self.rows.take(report.left_out), self.weight[report.left_out])
            self.importances.append(report.importances.sum(axis=0) / totals.sum())
            self.class_importances.append(
                report.importances / np.where(totals, totals, np.nan)[:, None]
            )

    def means(self) -> Array:
        """Return each row's out-of-bag prediction, or NaN if no member left it out."""
        return self.sums / np.where(self.counts, self.counts, np.nan)[:, None]

    def variances(self) -> Array:
        """Return the variance of the members' predictions, for each row and target."""
        mean_square = self.squares / np.where(self.counts, self.counts, np.nan)[:, None]
        return np.maximum(mean_square - np.square(self.means() - self.y), 0)

    def is_flat(self) -> bool:
        """Go by squared error, which unlike the error rate falls smoothly, as 1 / members."""
        size = len(self.loss_curve)
        if size < _MIN_MEMBERS or size % 10:
            return False
        then, now = (
            np.mean(self.loss_curve[size // 2 - 5 : size // 2]),
            np.mean(self.loss_curve[-5:]),
        )
        spread = 0.5 if self.rows.n_classes else (self.y / self.sizes).var(axis=0).mean()
        return not then - now > _FLAT * np.maximum(now, _FLAT * spread)


@kernel
def _add(
    left_out: Array,
    responses: Array,
    y: Array,
    has_classes: bool,
    scales: Array,
    weight: Array,
    sums: Array,
    counts: Array,
    squares: Array,
    errors: Array,
    losses: Array,
) -> tuple[float, float]:
    """Add a member's responses. Return the mean error and the mean squared error so far."""
    for k in range(left_out.size):
        row = U(left_out[k])
        counts[row] += 1
        for column in range(sums.shape[1]):
            sums[row, column] += responses[k, column]
        for column in range(y.shape[1]):
            squares[row, column] += (responses[k, column] - y[row, column]) ** 2
        if has_classes and y.shape[1] == 1:
            errors[row], losses[row] = _against_class(sums[row], counts[row], y[row, 0])
        else:
            wrong, losses[row] = _against_targets(sums[row], counts[row], y[row], scales)
            errors[row] = wrong if has_classes else losses[row]
    error = loss = total = 0.0
    for i in range(len(y)):
        error, loss = error + weight[i] * errors[i], loss + weight[i] * losses[i]
        total += weight[i] * (counts[i] > 0)
    return error / total, loss / total


@inline
def _against_class(sums: Array, count: float, label: float) -> tuple[float, float]:
    loss, best = 0.0, 0
    for column in range(sums.size):
        loss += (sums[column] / count - (column == label)) ** 2
        best = column if sums[column] > sums[U(best)] else best
    return 1.0 * (best != label), loss


@inline
def _against_targets(sums: Array, count: float, y: Array, scales: Array) -> tuple[float, float]:
    """Return the share that are wrong if they are labels, and their mean squared error."""
    wrong = loss = 0.0
    for column in range(y.size):
        mean = sums[column] / count
        wrong += (mean > 0.5) != y[column]
        loss += ((mean - y[column]) * scales[column]) ** 2
    return wrong / y.size, loss / y.size
