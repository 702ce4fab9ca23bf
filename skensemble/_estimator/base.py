"""The base of all estimators, and what makes one a classifier or a regressor."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skensemble._data.target import encode_classes, learn_classes, read_targets
from skensemble._estimator.parameters import (
    DICT,
    NONE,
    Rule,
    check_parameters,
    estimator,
    fitted,
    instance,
    one_of,
    whole,
)
from skensemble._estimator.state import read_state, write_state
from skensemble._runtime.jit import Array
from skensemble._runtime.threads import ThreadPool, count_threads


@estimator
class Ensemble(BaseEstimator):
    random_state: Annotated[
        Any,
        whole(0, 2**32 - 1) | instance("RandomState", np.random.RandomState) | NONE,
        "The seed of all random draws. It gives the same model whatever `n_jobs` is.",
    ] = None
    n_jobs: Annotated[
        int | None,
        Rule("non-zero int", lambda v: whole(-(2**16), 2**16).allows(v) and v != 0) | NONE,
        "How many cores to use. None takes all that the process may use, or its share of them "
        "in a joblib worker; -2 takes all but one.",
    ] = None

    n_features_in_: int = fitted("int", "The number of columns seen at `fit`.")
    feature_names_in_: Array = fitted("ndarray of str", "Their names, if all are strings.")

    @contextlib.contextmanager
    def _fitting(self, resume: bool = False) -> Iterator[ThreadPool]:
        """Check the parameters and forget the last fit, which comes back if this one fails."""
        check_parameters(self)
        before = dict(vars(self))
        try:
            if not resume:
                for name in before:
                    if name.endswith("_") and not name.startswith("__"):
                        delattr(self, name)
                self._seed_ = int(check_random_state(self.random_state).randint(2**31))
            with self._team() as pool:
                yield pool
        except BaseException:
            self.__dict__ = before
            raise

    def __getstate__(self) -> dict[str, Any]:
        return write_state(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(read_state(state))
        if self.__sklearn_is_fitted__():
            self._restore()

    def _restore(self) -> None:
        """Check and complete a fitted state that has just been loaded."""

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def _team(self) -> ThreadPool:
        return ThreadPool(count_threads(self.n_jobs))

    def __sklearn_is_fitted__(self) -> bool:
        return "_seed_" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check takes longer than a prediction.
            check_is_fitted(self)

    def _learn_target(self, y: Any, n_rows: int, rows: Array) -> Array:
        """Learn what there is to know about y from the rows that count, then `_encode_target`."""
        return self._encode_target(y, "y", n_rows, rows)

    def _encode_target(self, y: Any, name: str, n_rows: int, rows: Array) -> Array:
        """Return y as numbers."""
        return read_targets(y, name, n_rows)

    def _decode_target(self, y: Array) -> Array:
        return y

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@estimator
class Regressor(RegressorMixin, Ensemble):
    pass


@estimator
class Classifier(ClassifierMixin, Ensemble):
    class_weight: Annotated[
        Any,
        DICT | one_of("balanced") | NONE,
        'A weight for each label, which multiplies `sample_weight`. "balanced" gives all classes '
        "the same total.",
    ] = None

    classes_: Array = fitted("ndarray of shape (n_classes,)", "The labels, sorted.")

    def _learn_target(self, y: Any, n_rows: int, rows: Array) -> Array:
        self.classes_, codes = learn_classes(y, n_rows, rows)
        return codes

    def _encode_target(self, y: Any, name: str, n_rows: int, rows: Array) -> Array:
        return encode_classes(y, name, n_rows, rows, self.classes_)

    def _decode_target(self, y: Array) -> Array:
        return self.classes_[y]

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
