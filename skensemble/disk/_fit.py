"""The fit from disk: one holder, in this process, whose store spills into files."""

import contextlib
import os
import re
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from skensemble._data.prepare import FitArgs
from skensemble._distributed.fit import check_supported, fit_in_parts
from skensemble._distributed.worker import Budget, LocalCluster, Worker
from skensemble._estimator.rules import real
from skensemble._runtime.executor import Executor
from skensemble._runtime.threads import count_threads
from skensemble.disk._cache import ITEMS_AHEAD, Cache
from skensemble.disk._sources import open_source

T = TypeVar("T")
Folder = str | os.PathLike[str]

_LEAST_BUDGET = 10**6


def fit(
    estimator: T,
    source: Any,
    target: str | None = None,
    *,
    sample_weight: str | None = None,
    offset: str | None = None,
    groups: str | None = None,
    memory_budget: int | str = "1GB",
    cache_dirs: Folder | Sequence[Folder] | None = None,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
    offset_val: Any = None,
) -> T:
    """Fit a booster to a table that is read a part at a time.

    Parameters
    ----------
    estimator : NewtonBoost or NewtonBoostRegressor
        The model, which is fitted in place.
    source : path, list of paths, or re-iterable
        A Parquet file or a folder of them; or anything that gives the same batches each time that
        it is iterated. A batch is ``(X, y)``, ``(X, y, sample_weight)``, or a dict with the keys
        "X" and "y" and any of "sample_weight", "offset" and "groups".
    target : str
        For Parquet, the column to predict.
    sample_weight, offset, groups : str, optional
        For Parquet, the columns that hold these arguments of `fit`. All others are features.
    memory_budget : int or str, default="1GB"
        How much memory the fit may take: bytes, or text such as "500MB" or "2GiB".
    cache_dirs : path or list of paths, optional
        Existing folders over which to spread the pages that do not fit. None is the system's
        temporary folder. Whatever the fit writes there is removed when it ends, also by an
        error, Ctrl-C or SIGTERM.
    X_val, y_val, sample_weight_val, offset_val : optional
        Validation rows, in memory, to use instead of holding some out.

    Returns
    -------
    estimator

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble import NewtonBoost, disk
    >>> X, y = load_iris(return_X_y=True)
    >>> batches = [(X[:70], y[:70]), (X[70:], y[70:])]
    >>> disk.fit(NewtonBoost(preset="plain"), batches).predict(X[::50])
    array([0, 1, 2])
    """
    validation = FitArgs(X_val, y_val, sample_weight_val, offset_val)
    check_supported(estimator, validation)
    budget = Budget(_count_bytes(memory_budget))
    n_threads = min(count_threads(estimator.n_jobs), budget.open_pages - ITEMS_AHEAD)  # type: ignore[attr-defined]
    parents = _existing_folders(cache_dirs)
    with _cleaning_up_on_sigterm(), contextlib.ExitStack() as stack:
        folders = [
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skensemble-", dir=parent)))
            for parent in parents
        ]
        reader = stack.enter_context(Executor(1))
        roles = {"y": target, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        batches = open_source(source, roles, budget, Cache(folders, 0, reader))
        worker = Worker(0, batches, Cache(folders, budget.stored_bytes, reader), budget, n_threads)
        fit_in_parts(estimator, LocalCluster(worker), validation)
    return estimator


@contextlib.contextmanager
def _cleaning_up_on_sigterm() -> Iterator[None]:
    """SIGTERM would end the process at once. Let it do so after the block's `finally` clauses."""

    def unwind(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A second one must not cut that short.
        raise SystemExit(128 + signal.SIGTERM)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) == signal.SIG_IGN:
            signal.raise_signal(signal.SIGTERM)


def _existing_folders(given: Folder | Sequence[Folder] | None) -> list[Path]:
    listed = [given] if isinstance(given, str | os.PathLike) else given or [tempfile.gettempdir()]
    folders = [Path(folder).expanduser() for folder in listed]
    for folder in folders:
        if not folder.is_dir():
            raise FileNotFoundError(f"cache_dirs names {folder}, which is not a folder.")
    return folders


def _count_bytes(budget: Any) -> int:
    count = budget
    if isinstance(budget, str) and (
        match := re.fullmatch(r"(\d+\.?\d*) ?([KMGT])(I?)B", budget.upper())
    ):
        count = float(match[1]) * (1024 if match[3] else 1000) ** ("KMGT".index(match[2]) + 1)
    if not (real(_LEAST_BUDGET).allows(count)):
        raise ValueError(
            f'memory_budget must be at least 1 MB, in bytes or as text like "2GB". Got {budget!r}.'
        )
    return int(count)
