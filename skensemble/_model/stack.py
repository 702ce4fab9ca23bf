"""Fitted stacks and blends."""

from dataclasses import dataclass
from typing import Any, ClassVar

import narwhals as nw
import numpy as np
from scipy import sparse

from skensemble._data.table import is_frame
from skensemble._model.estimators import Fitted
from skensemble._runtime.jit import Array


@dataclass(frozen=True, eq=False)
class FoldAverage:
    """A member's fold models, which respond together in place of a model refitted on all rows."""

    models: list[Fitted]

    @property
    def estimators_(self) -> list[Any]:
        return [model.estimator for model in self.models]

    @property
    def estimator(self) -> "FoldAverage":
        return self

    def response(self, method: str, X: Any) -> Array:
        # Labels have no mean, unless there are only two.
        if method == "predict" and getattr(self.models[0], "seen", None) is not None:
            return self.response("vote", X).argmax(axis=1)[:, None].astype(float)
        return np.mean([model.response(method, X) for model in self.models], axis=0)


@dataclass(frozen=True)
class Member:
    name: str
    method: str  # See `FittedEstimator.response`.
    model: Fitted | FoldAverage

    def response(self, X: Any) -> Array:
        return self.model.response(self.method, X)


@dataclass(frozen=True)
class Stack:
    """A first level of members. A blend has no more; a stacker also has a meta-learner."""

    members: list[Member]
    names: list[str]  # Also of the members that were dropped.
    final: Fitted | None = None
    columns: list[str] | None = None  # The names of the members' columns.
    passthrough: bool = False
    n_targets: int = 1
    encoder: ClassVar = None

    def transform(self, X: Any) -> Any:
        return self.features([member.response(X) for member in self.members], X)

    def features(self, responses: list[Array], X: Any) -> Any:
        """Return what the meta-learner sees."""
        stacked = np.hstack([informative_columns(own, self.n_targets) for own in responses])
        if not self.passthrough:
            return stacked
        if sparse.issparse(X):
            return sparse.hstack([stacked, X], "csr")
        if not is_frame(X):
            table = np.asarray(X)
            if table.dtype.kind in "US":
                table = np.array(X, object)
            return np.column_stack([stacked, table])
        frame = nw.from_native(X, eager_only=True)
        frame = frame.rename({name: str(name) for name in frame.columns})
        names = list(self.columns or ())
        while set(names) & set(frame.columns):  # A level below has used them.
            names = [f"{name}_" for name in names]
        backend = frame.implementation
        added = [nw.new_series(n, column, backend=backend) for n, column in zip(names, stacked.T)]
        return frame.with_columns(*added).select(*names, *frame.columns).to_native()


def informative_columns(response: Array, n_targets: int) -> Array:
    """With two classes, the second column says it all."""
    return response[:, 1:] if response.shape[1] == 2 and n_targets == 1 else response
