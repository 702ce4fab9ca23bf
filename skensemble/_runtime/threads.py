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
from skensemble._runtime.intrinsics import atomic_increment, atomic_load, atomic_replace, yield_core
from skensemble._runtime.jit import Array, inline, kernel, step

T = TypeVar("T")

_ARRIVALS, _CALLS, _ABORTED = 0, 16, 32  # Positions in `ThreadPool.signals`, cache lines apart.
_SPINS_BEFORE_YIELDING, _YIELDS_BEFORE_LEAVING = 2000, 2000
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
        self._helpers: list[Future[Any]] = []  # The calls of `lead` that may be standing by,
        self._items: Sequence[Any] = ()  # and what they were given.

    @functools.cached_property
    def _executor(self) -> Executor:
        return Executor(self.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.signals[_ABORTED] = 1
        self.signals[_CALLS] |= 1
        if "_executor" in vars(self):
            self._executor.shutdown(cancel_futures=True)

    def together(self, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        """Run one call per thread, all at once so that they can `barrier`. The caller runs one."""
        first = self.lead(function, items)
        return [first, *self._dismiss()]

    def lead(self, function: Callable[[Any], T], items: Sequence[Any]) -> T:
        """As `together`, but the other threads may then `stand_by` for these very `items` again.

        Waking a thread, and passing it the GIL, can take as long as growing a small tree.
        """
        if not (items is self._items and self._helpers and _call_again(self.signals)):
            self._dismiss()
            self._items, self.signals[_ARRIVALS], self.signals[_CALLS] = items, 0, 0
            self._helpers = [self._executor.submit(self._or_abort, function, i) for i in items[1:]]
        try:
            result = function(items[0])
        except CancelledError:  # If that is because another thread failed, its error says why.
            self.signals[_ABORTED] = 1
            self._dismiss()
            raise
        if self.signals[_ABORTED]:
            self._dismiss()
        return result

    def _dismiss(self) -> list[Any]:
        """Wait for the other threads' results, or raise the error that is at the root of theirs."""
        helpers, self._helpers = self._helpers, []
        self.signals[_CALLS] |= 1
        for helper in helpers:
            if (error := helper.exception()) and not isinstance(error, CancelledError):
                raise error from None
        return [helper.result() for helper in helpers]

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


@step
def stand_by(signals: Array, n_calls: int) -> bool:
    """Wait briefly for the leader to call again, after `n_calls` times. Return whether it did.

    The signal is twice the number of calls, and odd once anyone has given up on the next.
    """
    for spins in range(_SPINS_BEFORE_YIELDING + _YIELDS_BEFORE_LEAVING):
        if atomic_load(signals, _CALLS) != 2 * n_calls:
            break
        if spins > _SPINS_BEFORE_YIELDING:
            yield_core()
    atomic_replace(signals, _CALLS, 2 * n_calls, 2 * n_calls + 1)
    return atomic_load(signals, _CALLS) > 2 * n_calls + 1


@inline
def count_calls(signals: Array) -> int:
    """Return how often the leader has called again. Ask before the last barrier of a call."""
    return atomic_load(signals, _CALLS) // 2


@kernel
def _call_again(signals: Array) -> bool:
    n_calls = count_calls(signals)
    return atomic_replace(signals, _CALLS, 2 * n_calls, 2 * n_calls + 2)
