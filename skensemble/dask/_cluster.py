"""A `Worker` on each of the cluster's workers that has rows, as one of Dask's actors."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from skensemble._distributed.batches import Batch
from skensemble._distributed.worker import Budget, Store, Worker
from skensemble._runtime.extras import require
from skensemble._runtime.threads import count_threads

T = TypeVar("T")

_BUDGET = Budget(2**32)  # It only sizes chunks, pages and histograms: a worker keeps all its pages.
_PATIENCE = 0.5  # Seconds between checks that the workers are alive.


class _Actor:
    """The actor. Calls and results travel in namespaces, which Dask does not take apart."""

    def __init__(self, number: int, batches: list[Batch], n_threads: int) -> None:
        self.local = Worker(number, batches, Store(), _BUDGET, count_threads(n_threads))
        self.n_calls = 0

    def call(self, message: SimpleNamespace) -> SimpleNamespace:
        if message.number != self.n_calls:  # Dask has made a new actor in a dead one's place.
            return SimpleNamespace(error=OSError("it has been restarted"), is_lost=True)
        self.n_calls += 1
        try:
            return SimpleNamespace(value=message.function(self.local), error=None)
        except Exception as error:
            return SimpleNamespace(error=error, is_lost=False)


class DaskCluster:
    def __init__(self, client: Any, futures: dict[str, Any]) -> None:
        self.client, self.futures, self.n_calls = client, futures, 0
        self.budget, self.n_results = _BUDGET, len(futures) + 1
        self.actors = {worker: self._wait(future, worker) for worker, future in futures.items()}

    def map(self, function: Callable[[Worker], T]) -> list[T]:
        message, pending = SimpleNamespace(function=function, number=self.n_calls), {}
        self.n_calls += 1
        for worker, actor in self.actors.items():
            with _lost_if_failing(worker):
                pending[worker] = actor.call(message)
        replies = []
        for worker, future in pending.items():
            reply = self._wait(future, worker)
            if reply.error:
                raise _lost(worker, reply.error) if reply.is_lost else reply.error
            replies.append(reply.value)
        return replies

    def _wait(self, future: Any, worker: str) -> Any:
        """Dask would wait for ever for a worker that has gone."""
        while True:
            with _lost_if_failing(worker), contextlib.suppress(TimeoutError):
                return future.result(timeout=_PATIENCE)
            alive = self.client.nthreads()
            for address, actor in self.futures.items():
                if address not in alive or actor.status not in ("pending", "finished"):
                    raise _lost(address, "it has left the cluster")


def _lost(worker: str, reason: Any) -> RuntimeError:
    return RuntimeError(
        f"The Dask worker {worker} was lost during the fit, with the rows that it held ({reason}). "
        "The estimator is unchanged; fit it again. If the worker ran out of memory, add workers."
    )


@contextlib.contextmanager
def _lost_if_failing(worker: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, CancelledError) as error:
        raise _lost(worker, error) from error


@contextlib.contextmanager
def cluster_of(
    partitions: list[tuple[Any, ...]], names: list[str], n_jobs: int | None
) -> Iterator[DaskCluster]:
    """Have the partitions computed, and put each in the care of the worker that then has it."""
    distributed, delayed = require("distributed", "dask"), require("dask", "dask").delayed
    try:
        client = distributed.get_client()
    except ValueError:
        raise ValueError("There is no Dask client. Create a distributed.Client first.") from None
    batches = client.compute(
        [delayed(_as_batch)(k, tuple(names), *parts) for k, parts in enumerate(partitions)]
    )
    futures: dict[str, Any] = {}
    try:
        homes, threads = _find_homes(distributed, client, batches)
        for number, (worker, own) in enumerate(homes.items()):
            options = {"workers": [worker], "actor": True, "pure": False}
            futures[worker] = client.submit(
                _Actor, number, own, n_jobs or threads[worker], **options
            )
        yield DaskCluster(client, futures)
    finally:
        client.cancel([*futures.values(), *batches])


def _as_batch(number: int, names: tuple[str, ...], X: Any, *others: Any) -> Batch:
    if hasattr(X, "iloc") and any(
        hasattr(o, "iloc") and not X.index.equals(o.index) for o in others
    ):
        raise ValueError(
            f"In partition {number}, X and y, or another argument, have different rows."
        )
    return Batch(f"partition {number}", X, **dict(zip(names, others)))


def _find_homes(
    distributed: Any, client: Any, batches: list[Any]
) -> tuple[dict[str, list[Any]], Any]:
    """Until the actors are made, Dask itself makes up for a lost worker."""
    while True:
        with contextlib.suppress(TimeoutError):
            distributed.wait(batches, timeout=_PATIENCE)
        for batch in batches:
            if batch.status in ("error", "cancelled"):
                batch.result()  # Raises what went wrong.
        places, threads = client.who_has(batches), client.nthreads()
        if not threads:
            raise RuntimeError(
                "The Dask cluster has no workers: they have died, or have yet to start. Call "
                "client.wait_for_workers, and fit again."
            )
        owners = [sorted(set(places.get(batch.key, ())) & set(threads)) for batch in batches]
        if all(owners):
            homes: dict[str, list[Any]] = defaultdict(list)
            for batch, workers in zip(batches, owners):
                homes[workers[np.argmin([len(homes.get(w, ())) for w in workers])]].append(batch)
            return homes, threads
