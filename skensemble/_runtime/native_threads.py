"""Limits on the threads of BLAS and OpenMP. They only ever lower what the user has set."""

import contextlib
import threading
from collections.abc import Iterator

from threadpoolctl import get_cached_controller

from skensemble._runtime.executor import Executor


def count_openmp_threads(most: int) -> int:
    libraries = get_cached_controller().select(user_api="openmp").lib_controllers
    return min([most, *(library.num_threads for library in libraries)])


@contextlib.contextmanager
def lowered(api: str, n_threads: int) -> Iterator[None]:
    libraries = get_cached_controller().select(user_api=api)
    higher = [own.filepath for own in libraries.lib_controllers if own.num_threads > n_threads]
    with libraries.select(filepath=higher).limit(limits=n_threads):
        yield


class _SharedBlasLimit:
    """OpenBLAS has one limit for the whole process, and threadpoolctl lets one thread control it.

    Fits overlap, and the last to end may not be the first that began. So a thread of its own holds
    the limit for as long as any fit wants it.
    """

    def __init__(self) -> None:
        self._lock, self._n_users, self._held = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_users:
                keeper, limit = self._held.enter_context(Executor(1)), lowered("blas", 1)
                keeper.submit(limit.__enter__).result()
                self._held.callback(keeper.submit, limit.__exit__, None, None, None)
            self._n_users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_users -= 1
            if not self._n_users:
                self._held.close()


_SHARED = _SharedBlasLimit()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    with _SHARED, lowered("blas", 1):  # The second is for libraries with a limit per thread.
        yield
