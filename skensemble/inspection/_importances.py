"""Importances as bars."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skensemble._estimator.parameters import NONE, whole
from skensemble._runtime.jit import Array
from skensemble.inspection._display import Display, fitted_model, label_rows


@dataclass(eq=False)
class ImportanceDisplay(Display):
    """The most important columns, with two standard errors either way where those are known.

    Parameters
    ----------
    names : list of str
        The columns, from the top down.
    importances : ndarray
        Their importances.
    errors : ndarray or None
        Their standard errors.
    xlabel : str
        What the importances measure.
    """

    names: list[str]
    importances: Array
    errors: Array | None
    xlabel: str

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, max_features: int | None = 20, ax: Any = None
    ) -> Self:
        """Plot `oob_importances_` if the model has them, and otherwise `feature_importances_`."""
        if not (whole(1) | NONE).allows(max_features):
            raise ValueError(f"max_features must be at least 1, or None. Got {max_features!r}.")
        model = fitted_model(
            estimator, ["oob_importances_", "feature_importances_"], "a model with importances"
        )
        is_oob = hasattr(model, "oob_importances_")
        values = model.oob_importances_ if is_oob else model.feature_importances_
        top = np.argsort(-values, kind="stable")[:max_features]
        errors = model.oob_importances_std_[top] / np.sqrt(model.n_estimators_) if is_oob else None
        names = getattr(model, "feature_names_in_", [f"x{j}" for j in range(values.size)])
        xlabel = "increase in out-of-bag error when permuted" if is_oob else "share of importance"
        return cls([names[j] for j in top], values[top], errors, xlabel).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 6.4, 1.2 + 0.26 * len(self.names)

    def _draw(self, ax: Any) -> None:
        errors = None if self.errors is None else 2 * self.errors
        ax.barh(range(len(self.names)), self.importances, xerr=errors)
        label_rows(ax, self.names)
        ax.set_xlabel(self.xlabel)
