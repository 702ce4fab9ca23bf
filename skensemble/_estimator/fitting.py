"""What surrounds every fit: checks, a seed, threads, progress, and undoing it if it fails."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from sklearn.utils import check_random_state

from skensemble._data.prepare import FitArgs
from skensemble._estimator.base import thread_pool
from skensemble._estimator.parameters import check_parameters
from skensemble._estimator.progress import Progress
from skensemble._model.checkpoint import Checkpoint
from skensemble._model.serialisation import PARTS
from skensemble._runtime.compile_ahead import compiling_ahead
from skensemble._runtime.threads import ThreadPool

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class FitContext:
    seed: int
    pool: ThreadPool
    progress: Progress
    earlier: Any = None  # The model that a warm start adds to,
    checkpoint: Checkpoint | None = None  # and what else it needs.

    @property
    def n_earlier(self) -> int:
        return self.earlier.n_stages if self.earlier else 0

    def earlier_stages(self) -> list[Any]:
        return list(self.earlier.stages()) if self.earlier else []

    def count_new(self, n_estimators: int) -> int:
        """Return how many stages are still to be fitted."""
        if n_estimators < self.n_earlier:
            raise ValueError(
                f"With warm_start, n_estimators={n_estimators} may not be less than the "
                f"{self.n_earlier} already fitted."
            )
        return n_estimators - self.n_earlier


@contextlib.contextmanager
def fitting(
    estimator: Any, args: FitArgs, val: FitArgs | None = None, needs_later: Sequence[str] = ()
) -> Iterator[FitContext]:
    """Forget the last fit, unless this is a warm start. It comes back if this one fails.

    `needs_later` names parts of `_precompile.py` that spare cores may compile in the meantime.
    """
    check_parameters(estimator)
    before = _take_fitted(estimator)
    try:
        warm_start: tuple[Any, ...] = ()
        if vars(estimator).get("warm_start") and "_checkpoint" in before:
            vars(estimator).update(before)
            seed, warm_start = before["_checkpoint"].seed, (before["_model"], before["_checkpoint"])
        else:
            seed = int(check_random_state(estimator.random_state).randint(2**31))
        with (
            thread_pool(estimator) as pool,
            compiling_ahead([*needs_later, "prediction"], pool.size - 1),
            Progress(estimator, args, val) as progress,
        ):
            yield (fit := FitContext(seed, pool, progress, *warm_start))
        if fit.earlier and fit.n_earlier == estimator._model.n_stages:
            _warn_of_idle_warm_start(estimator, fit.n_earlier)
    except BaseException:
        _take_fitted(estimator)
        vars(estimator).update(before)
        raise


def _take_fitted(estimator: Any) -> dict[str, Any]:
    own = vars(estimator)
    names = [n for n in own if n in PARTS.values() or (n.endswith("_") and not n.startswith("__"))]
    return {name: own.pop(name) for name in names}


def _warn_of_idle_warm_start(estimator: Any, n_fitted: int) -> None:
    is_unchanged = estimator.n_estimators == n_fitted
    warnings.warn(
        f"The warm start added nothing to {type(estimator).__name__}, which stays at {n_fitted} "
        f"estimators: {'n_estimators was not raised' if is_unchanged else 'more did not help'}.",
        stacklevel=2,
    )


def config_from(cls: type[T], estimator: Any, /, **more: Any) -> T:
    """Fill a dataclass with the parameters of the same names. The others keep their defaults."""
    parameters = vars(estimator)
    names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
    return cls(**{name: parameters[name] for name in names if name in parameters} | more)
