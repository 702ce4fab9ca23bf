"""Our own threads, which live for one call of `fit` or `predict`.

Numba's parallel layers either abort under concurrent callers or do not survive a fork, so the
kernels are serial and release the GIL.
"""

import contextlib
import functools
import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from typing import Any, Self, TypeVar

import joblib
import numpy as np
from joblib.parallel import get_active_backend

from skensemble._runtime.executor import Executor
from skensemble._runtime.intrinsics import atomic_increment, atomic_load, yield_core
from skensemble._runtime.jit import Array, inline, step

T = TypeVar("T")

_ARRIVALS, _ABORTED = 0, 16  # Positions in `ThreadPool.signals`, a cache line apart.
_SPINS_BEFORE_YIELDING = 2000
FEW_CELLS = 10_000


class CoreBudget:
    """The cores that an ensemble gives each of its parallel fits, and its means to stop them.

    Leaving the ``with`` block stops the fits that still run in this process, and waits for them.
    Only our own can be stopped, so the wait is short.
    """

    def __init__(self, cores: int) -> None:
        self.cores, self.outer = cores, CORE_BUDGET.get()
        self._over, self._running, self._changed = False, 0, threading.Condition()

    def __reduce__(self) -> Any:
        return CoreBudget, (self.cores,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._over = True
            self._changed.wait_for(lambda: not self._running, timeout=1)

    def check(self) -> None:
        if self._over:
            raise CancelledError
        if self.outer:
            self.outer.check()

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Run a fit in this thread within the budget."""
        with self._changed:
            self.check()
            self._running += 1
        token = CORE_BUDGET.set(self)
        try:
            yield
        finally:
            CORE_BUDGET.reset(token)
            with self._changed:
                self._running -= 1
                self._changed.notify_all()


CORE_BUDGET: ContextVar[CoreBudget | None] = ContextVar("core budget", default=None)


def count_threads(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a number of threads, never more than the usable cores."""
    cores = _count_cores(os.getpid())
    if budget := CORE_BUDGET.get():
        cores = min(cores, budget.cores)
    if n_jobs is not None:
        return max(1, min(cores, n_jobs if n_jobs > 0 else cores + 1 + n_jobs))
    if share := os.environ.get("NUMBA_NUM_THREADS"):  # joblib's default backend sets it in workers.
        return min(cores, int(share))
    return 1 if not budget and _is_one_of_many_tasks() else cores


def _is_one_of_many_tasks() -> bool:
    """Other backends of joblib, and Dask, run a task per core and say nothing of a share."""
    if distributed := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError):
            return distributed.get_worker() is not None
    return bool(get_active_backend()[0].nesting_level)


@functools.cache
def _count_cores(process: int) -> int:
    """Ask once per process, as the answer costs more than predicting a row."""
    return joblib.cpu_count()


def even_slices(size: int, parts: int) -> list[slice]:
    """Cut ``range(size)`` into consecutive parts of nearly equal length."""
    return [slice(size * i // parts, size * (i + 1) // parts) for i in range(parts)]


class ThreadPool:
    """A number of threads. Leaving the ``with`` block stops them all, whatever they are doing."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.signals = np.zeros(2 * _ABORTED, np.int64)

    @functools.cached_property
    def _executor(self) -> Executor:
        return Executor(self.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.signals[_ABORTED] = 1
        if "_executor" in vars(self):
            self._executor.shutdown(cancel_futures=True)

    def together(self, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        """Run one call per thread, all at once so that they can `barrier`. The caller runs one."""
        self.signals[_ARRIVALS] = 0
        if len(items) == 1:
            return [function(items[0])]
        others = [self._executor.submit(self._or_abort, function, item) for item in items[1:]]
        try:
            return [function(items[0]), *(other.result() for other in others)]
        except CancelledError:  # If that is because another thread failed, its error says why.
            self.signals[_ABORTED] = 1
            errors = (other.exception() for other in others)
            raise next(
                (e for e in errors if e and not isinstance(e, CancelledError)), CancelledError()
            ) from None

    def each(self, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        """Share short calls among the threads, and return their results in order."""
        if self.size == 1 or len(items) <= 1:
            return [function(item) for item in items]
        results: list[Any] = [None] * len(items)
        tickets = itertools.count()

        def work(_: int) -> None:
            while (i := next(tickets)) < len(items) and not self.signals[_ABORTED]:
                results[i] = function(items[i])

        self.together(work, range(min(self.size, len(items))))
        return results

    def blocks(self, function: Callable[[slice], T], size: int, block: int) -> list[T]:
        """Call `function` on slices of ``range(size)``, which do not depend on the threads."""
        if 0 < size <= block:
            return [function(slice(0, size))]
        return self.each(function, even_slices(size, -(-size // max(1, block))))

    def stream(
        self, function: Callable[[Any], T], items: Iterable[Any], n_cells: int
    ) -> Iterator[T]:
        """Yield the results of long calls in order. The caller only waits, so Ctrl-C is heard.

        On a table of few cells the calls are mostly Python, and threads would queue for the GIL.
        """
        if n_cells < FEW_CELLS:
            yield from map(function, items)
            return
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(self._executor.submit(function, item))
            if len(running) > 2 * self.size:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def check(self) -> None:
        """Let a long call in Python find that nobody is waiting for it any more."""
        if self.signals[_ABORTED]:
            raise CancelledError

    def _or_abort(self, function: Callable[[Any], T], item: Any) -> T:
        try:
            return function(item)
        except BaseException:
            self.signals[_ABORTED] = 1
            raise


@inline
def aborted(signals: Array) -> bool:
    """Tell a kernel that nobody is waiting for its result any more."""
    return atomic_load(signals, _ABORTED) != 0


@inline
def count_barriers(signals: Array, size: int) -> int:
    """Return how many barriers `size` threads have passed. Between two, all get the same count."""
    return atomic_load(signals, _ARRIVALS) // size


@step
def barrier(signals: Array, size: int) -> bool:
    """Wait until `size` threads have arrived. Return False if the pool was aborted instead."""
    everyone = (atomic_increment(signals, _ARRIVALS) // size + 1) * size
    spins = 0
    while atomic_load(signals, _ARRIVALS) < everyone:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            if aborted(signals):
                return False
            yield_core()
    return True
