"""The training rows' side of a round: their derivatives before the trees, their scores after."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skensemble._data.dataset import Dataset
from skensemble._runtime.jit import Array, U, kernel
from skensemble._runtime.seeds import uniform
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees
from skensemble.losses._base import Loss

#: Turns a loss's Hessians into what the trees are to take for them.
Curvature = Callable[[Array, Loss], Array]

_CELLS_PER_TASK = 2**15
# Too little to split rows of equal gradients, whose gain then stays under the engine's noise.
_JITTER = 1e-7


@dataclass
class Descent:
    """Some rows during a round. Arrays but `raw` have a row per output."""

    dataset: Dataset
    pool: ThreadPool
    loss: Loss
    raw: Array
    derivatives: Array  # Each row's weighted gradient and Hessian.
    leaves: Array
    active: Array | None = None

    def drawn(self, *arrays: Array) -> list[Array]:
        """Select this round's rows."""
        return [array if self.active is None else array[self.active] for array in arrays]

    def differentiate(self, curvature: Curvature, jitters: bool) -> None:
        dataset = self.dataset

        def work(rows: slice) -> None:
            weight = None if dataset.weight is None else dataset.weight[rows]
            found = derivatives_of(self.loss, curvature, dataset.y[rows], self.raw[rows], weight)
            interleave(*found, self.derivatives, rows.start)
            if jitters:
                _jitter(self.derivatives, rows.start, rows.stop)

        self.pool.blocks(work, len(dataset), _CELLS_PER_TASK // len(self.leaves))

    def add(self, stage: Trees) -> None:
        """Add the round's trees to the scores."""
        arrays = stage.values, stage.starts, self.leaves, self.raw
        self.pool.blocks(
            lambda rows: _add_leaves(*arrays, rows.start, rows.stop),
            len(self.dataset),
            4 * _CELLS_PER_TASK // len(stage),
        )


def squeezed(raw: Array) -> Array:
    """Return scores as a vector, or with a column per output if there are several."""
    return raw[:, 0] if raw.shape[1] == 1 else raw


def derivatives_of(
    loss: Loss, curvature: Curvature, y: Array, raw: Array, weight: Array | None
) -> tuple[Array, Array, Array]:
    """Return the gradients, Hessians and weights, in the form that `interleave` takes."""
    gradient, hessian = loss.derivatives(y, squeezed(raw))
    hessian = curvature(hessian if np.ndim(hessian) else np.full(len(y), hessian), loss)
    arrays = gradient, hessian, () if weight is None else weight
    gradient, hessian, weight = (np.ascontiguousarray(array, float) for array in arrays)
    return gradient.reshape(raw.shape), hessian.reshape(raw.shape), weight


@kernel
def interleave(gradient: Array, hessian: Array, weight: Array, out: Array, first: int) -> None:
    """Write each output's weighted pairs into ``out[output, first:]``."""
    for output in range(len(out)):
        for row in range(len(gradient)):
            factor = weight[row] if weight.size else 1.0
            out[output, U(first + row), 0] = gradient[row, output] * factor
            out[output, U(first + row), 1] = hessian[row, output] * factor


@kernel
def _jitter(derivatives: Array, first: int, last: int) -> None:
    """Nudge each gradient. In a balanced design such as XOR, no first split would gain at all."""
    for output in range(len(derivatives)):
        for row in range(U(first), U(last)):
            derivatives[output, row, 0] *= 1 + _JITTER * (uniform(0, row) - 0.5)


@kernel
def _add_leaves(
    values: Array, starts: Array, leaves: Array, raw: Array, first: int, last: int
) -> None:
    for output in range(len(leaves)):
        root = U(starts[output])
        for row in range(U(first), U(last)):
            raw[row, output] += values[root + leaves[output, row], 0]
