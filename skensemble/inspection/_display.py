"""What the displays share."""

from collections.abc import Sequence
from typing import Any, Self

from skensemble._data.pipelines import unwrap
from skensemble._estimator.base import BaseEnsemble, check_fitted
from skensemble._runtime.extras import require


class Display:
    """Holds what is to be drawn. `plot` draws it, and sets `ax_` and `figure_`."""

    def plot(self, ax: Any = None) -> Self:
        """Draw on the given matplotlib axes, or in a new figure, and return the display."""
        if ax is None:
            pyplot = require("matplotlib.pyplot", "plots")
            ax = pyplot.subplots(figsize=self._size(), layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        return self

    def _size(self) -> tuple[float, float]:
        return 6.4, 4.2

    def _draw(self, ax: Any) -> None:
        raise NotImplementedError


def fitted_model(estimator: Any, attributes: Sequence[str], kind: str) -> Any:
    """Return the model inside `estimator`, which must have one of the attributes."""
    model, _ = unwrap(estimator)
    if isinstance(model, BaseEnsemble):
        check_fitted(model)
    if not any(hasattr(model, name) for name in attributes):
        raise TypeError(f"This plot needs {kind}, which {type(model).__name__} is not.")
    return model


def label_rows(ax: Any, names: Sequence[str]) -> None:
    """Name the rows from the top down. A dollar sign in a name is not a formula."""
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
