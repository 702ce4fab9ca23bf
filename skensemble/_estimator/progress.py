"""The progress of a fit: its bar, and the place where it can be called off."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

from skensemble._runtime.threads import CORE_BUDGET

T = TypeVar("T")


@contextlib.contextmanager
def progress(model: Any, total: int | None) -> Iterator[Callable[[], None]]:
    """Give a function to call, from any thread, after each step. It raises if a host gave up."""
    budget = CORE_BUDGET.get()
    bar = _Bar(desc=type(model).__name__, total=total) if model.verbose else None

    def tick() -> None:
        if budget:
            budget.check()
        if bar is not None:
            bar.update()

    with contextlib.nullcontext() if bar is None else bar:
        yield tick


def with_progress(items: Iterable[T], model: Any, total: int | None) -> Iterator[T]:
    with progress(model, total) as tick:
        for item in items:
            tick()
            yield item


def warn_of_idle_warm_start(model: Any, n_fitted: int) -> None:
    why = "n_estimators was not raised" if model.n_estimators == n_fitted else "more did not help"
    warnings.warn(
        f"The warm start added nothing to {type(model).__name__}, which stays at {n_fitted} "
        f"estimators: {why}.",
        stacklevel=2,
    )


class _Bar(tqdm):
    monitor_interval = 0  # No thread may outlive the fit.
