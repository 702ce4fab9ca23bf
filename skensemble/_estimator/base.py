"""The one base of all our estimators: how they are saved, and what their tags say."""

from collections.abc import Iterable
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skensemble._estimator.progress import CALLBACKS, DURING_FIT
from skensemble._model.serialisation import read_state, write_state
from skensemble._runtime.jit import Array
from skensemble._runtime.public_names import reduce_by_public_name
from skensemble._runtime.threads import ThreadPool, count_threads


class BaseEnsemble(CallbackSupportMixin, BaseEstimator):
    """An estimator holds its parameters, and after `fit` a model and what describes it."""

    n_jobs: int | None
    n_features_in_: int
    feature_names_in_: Array
    classes_: Any
    _model: Any
    # All that `AutoRequestMixin` is, which scikit-learn has only from 1.10 on.
    _auto_request_sample_weight = True

    @property
    def feature_types_(self) -> Array:
        """How our own trees read each column."""
        return self._model.encoder.types

    @property
    def n_classes_(self) -> Any:
        """The number of classes; or with several targets, a list of that of each."""
        classes = getattr(self, "_labels", self.classes_)
        return [*map(len, classes)] if isinstance(classes, list) else len(classes)

    def __bool__(self) -> bool:
        return True  # Also of those that have a length, before they are fitted.

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """What a model file holds: all but callbacks."""
        left_out = CALLBACKS + DURING_FIT
        return write_state({k: v for k, v in vars(self).items() if k not in left_out})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(read_state(state))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle has the callbacks too, as it is how estimators reach other processes."""
        state = self.__getstate__()
        state["other"] |= {k: v for k, v in vars(self).items() if k in CALLBACKS}
        return reduce_by_public_name(self, state)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin


def check_fitted(estimator: Any) -> None:
    if (
        not estimator.__sklearn_is_fitted__()
    ):  # scikit-learn's check takes longer than a prediction.
        check_is_fitted(estimator)


def thread_pool(estimator: BaseEnsemble) -> ThreadPool:
    return ThreadPool(count_threads(estimator.n_jobs))


def with_several_targets(tags: Any) -> Any:
    tags.target_tags.multi_output = True
    if tags.classifier_tags:
        tags.classifier_tags.multi_label = True
    return tags


def without_target(tags: Any) -> Any:
    tags.target_tags.required = False
    return tags


def narrowed_to(members: Iterable[Any], tags: Any) -> Any:
    """Members get X as it is, so the ensemble takes only what they all take."""
    for member in members:
        if member is not None:
            tags.input_tags.allow_nan &= get_tags(member).input_tags.allow_nan
            tags.input_tags.sparse &= get_tags(member).input_tags.sparse
    return tags
