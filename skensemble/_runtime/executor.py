"""A pool of threads that works for as long as its caller does.

The standard library's refuses work once the main script has ended, though other threads go on. Nor
does it promise that calls run at the same time, which those that wait at a barrier must.
"""

import contextvars
import functools
import queue
import threading
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future
from typing import Any

import sklearn


class Executor(futures.Executor):
    """Each of the first `size` calls starts a thread, so that many calls can run at once."""

    def __init__(self, size: int) -> None:
        self._size, self._is_cancelled = size, False
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._calls.put((future, functools.partial(function, *args, **kwargs)))
        if len(self._threads) < self._size:
            work = functools.partial(
                contextvars.copy_context().run, self._work, sklearn.get_config()
            )
            thread = threading.Thread(target=work, name="skensemble", daemon=True)
            thread.start()
            self._threads.append(thread)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_cancelled = cancel_futures
        self._calls.put(None)
        for thread in self._threads if wait else ():
            thread.join()

    def _work(self, config: dict[str, Any]) -> None:
        sklearn.set_config(**config)  # Each thread has its own.
        while self._run_next():
            pass
        self._calls.put(None)  # For the next thread.

    def _run_next(self) -> bool:
        """Apart from `_work`, so that an idle thread holds on to no arguments or results."""
        if (waiting := self._calls.get()) is None:
            return False
        future, call = waiting
        if self._is_cancelled:
            future.cancel()
            return True
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
        return True
