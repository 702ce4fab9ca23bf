"""Fits of users' estimators side by side, through joblib, with the cores shared out among them."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from skensemble._estimator.members import parts_of
from skensemble._runtime.native_threads import count_openmp_threads, lowered, one_blas_thread
from skensemble._runtime.threads import CORE_BUDGET, CoreBudget, count_threads

T = TypeVar("T")


def in_parallel(
    function: Callable[[Any], T], items: Sequence[Any], n_jobs: int | None
) -> Iterator[T]:
    """Yield results in order. Workers are threads, unless `joblib.parallel_config` says not."""
    cores = count_threads(n_jobs)
    workers = max(1, min(cores, len(items)))
    budget = CoreBudget(cores // workers)
    if cluster_threads(n_jobs):  # Each of its threads takes one member.
        workers, budget = -1, CoreBudget(1)
    # A limit on OpenMP holds only in the thread that set it, so the user's is passed on.
    n_openmp = count_openmp_threads(budget.cores)
    calls = (delayed(_within)(budget, n_openmp, function, item) for item in items)
    return_as = "generator" if get_active_backend()[0].supports_return_generator else "list"
    with one_blas_thread(), budget:
        results = Parallel(workers, prefer="threads", return_as=return_as)(calls)
        try:
            for result in results:  # noqa: UP028 - `yield from` would close it before we can.
                yield result
        finally:
            if inspect.isgenerator(results) and results.gi_suspended:
                with contextlib.suppress(
                    CancelledError
                ):  # Closed, it would warn of unused results.
                    results.throw(CancelledError())


def cluster_threads(n_jobs: int | None) -> int:
    """Count the threads of the Dask cluster that joblib is set to use, or return 0.

    A member that has its share of the cores already does not spread out again.
    """
    backend = get_active_backend()[0]
    if n_jobs == 1 or CORE_BUDGET.get() or not hasattr(backend, "client"):
        return 0
    return max(1, backend.effective_n_jobs(-1))


def _within(budget: CoreBudget, n_openmp: int, function: Callable[[Any], T], item: Any) -> T:
    with budget.claimed(), one_blas_thread(), lowered("openmp", n_openmp):
        return function(item)


@contextlib.contextmanager
def within_budget(member: Any) -> Iterator[None]:
    """Hold down, for a while, any `n_jobs` of a member that would exceed this thread's cores."""
    cores, changed = count_threads(None), []
    for part in parts_of(member) if CORE_BUDGET.get() else ():
        n_jobs = getattr(part, "n_jobs", 1)
        # Elsewhere None means one core, or what OpenMP allows.
        takes_all = n_jobs is None and type(part).__module__.startswith("lightgbm")
        if takes_all or (n_jobs is not None and not 0 < n_jobs <= cores):
            changed.append((part, n_jobs))
            part.set_params(n_jobs=cores)
    yield
    for part, n_jobs in changed:
        part.set_params(n_jobs=n_jobs)
