"""The progress of a fit: its bar, and the place where it can be called off."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any, TypeVar

from tqdm import tqdm

from skensemble._runtime.threads import SHARE

T = TypeVar("T")


def with_progress(items: Iterable[T], model: Any, total: int | None) -> Iterator[T]:
    """Yield the items, under a bar if the model is verbose, until a host gives up on the fit."""
    share = SHARE.get()
    # Even a disabled bar has a cost, so there is none.
    with _Bar(items, type(model).__name__, total) if model.verbose else nullcontext(items) as shown:
        for item in shown:
            if share:
                share.check()
            yield item


class _Bar(tqdm):
    monitor_interval = 0  # No thread may outlive the fit.
