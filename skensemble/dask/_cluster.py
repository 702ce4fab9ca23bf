"""A `Worker` on each of the cluster's workers that has rows, as one of Dask's actors.

An actor's state follows from its partitions and from the calls that it has had. So when one is
lost, another is made from the same partitions, and given the calls since the last checkpoint.
"""

import contextlib
import functools
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, TypeVar

import joblib
import numpy as np

from skensemble._distributed.batches import Batch
from skensemble._distributed.worker import Budget, Store, Worker
from skensemble._runtime.extras import require
from skensemble._runtime.threads import count_threads

T = TypeVar("T")

_BUDGET = Budget(2**32)  # It only sizes chunks, pages and histograms: a worker keeps all its pages.
_POLL = 0.5  # Seconds between checks that the workers are alive.
_PATIENCE = 60  # Seconds to wait for a cluster without workers to start one.
_MAX_LOSSES = 3  # Of the same rows, which are then likely what kills their workers.


class _Actor:
    """Calls and results travel in namespaces, which Dask does not take apart."""

    def __init__(self, number: int, parts: list[dict[str, Any]], n_threads: int) -> None:
        batches = [Batch(**part) for part in parts]
        self.local = Worker(number, batches, Store(), _BUDGET, count_threads(n_threads))
        self.n_calls = 0

    def call(self, message: SimpleNamespace) -> SimpleNamespace:
        if message.number != self.n_calls:  # Dask has made a new actor in a dead one's place.
            return SimpleNamespace(error=_LostError("it has been restarted"))
        self.n_calls += 1
        try:
            return SimpleNamespace(value=message.function(self.local), error=None)
        except Exception as error:
            return SimpleNamespace(error=error)


class _LostError(Exception):
    """An actor cannot be reached, or made."""


@dataclass
class _Share:
    """Some partitions, and the actor that has them at present."""

    number: int
    parts: list[Any]
    address: str
    future: Any = None
    actor: Any = None
    n_calls: int = 0
    fingerprint: str | None = None
    lost_on: list[str] = field(default_factory=list)


class DaskCluster:
    def __init__(self, client: Any, homes: dict[str, list[Any]], n_jobs: int | None) -> None:
        self.client, self.n_jobs = client, n_jobs
        self.shares = [_Share(k, parts, home) for k, (home, parts) in enumerate(homes.items())]
        self.budget, self.n_results = _BUDGET, len(homes) + 1
        self.calls: list[Callable[[Worker], Any]] = []

    def start(self) -> None:
        for share in self.shares:
            self._make_actor(share)
        for share, fingerprint in zip(self.shares, self.map(_fingerprint)):
            share.fingerprint = fingerprint

    def map(self, function: Callable[[Worker], T]) -> list[T]:
        replies = [self._send(share, function) for share in self.shares]
        results = [self._result(*pair, function) for pair in zip(self.shares, replies)]
        self.calls.append(function)
        return results

    def checkpoint(self, calls: Sequence[Callable[[Worker], Any]]) -> None:
        self.calls = list(calls)

    def _result(self, share: _Share, reply: Any, function: Callable[[Worker], T]) -> T:
        while True:
            try:
                return self._receive(share, reply)
            except _LostError as error:
                self._recover(share, error)
                reply = self._send(share, function)

    def _recover(self, share: _Share, error: _LostError) -> None:
        """Have Dask compute the partitions again, on the least busy worker, and catch up there."""
        share.lost_on.append(share.address)
        lost = f"The Dask worker {share.lost_on[0]} was lost during the fit ({error})"
        if any(part.status in ("cancelled", "error") for part in share.parts):
            raise RuntimeError(f"{lost}, with rows that Dask cannot compute again.") from error
        if len(share.lost_on) > _MAX_LOSSES:
            raise RuntimeError(
                f"{lost}, and so was each worker that took over its rows. Their logs say why: "
                "look for a lack of memory first."
            ) from error
        load = Counter(other.address for other in self.shares)
        alive = _wait_for_workers(self.client)
        share.address = min(alive, key=lambda address: (address in share.lost_on, load[address]))
        self._make_actor(share)
        try:
            replay = functools.partial(_replay, self.calls, share.fingerprint)
            self._receive(share, self._send(share, replay))
        except _LostError as again:
            self._recover(share, again)

    def _make_actor(self, share: _Share) -> None:
        n_threads = self.n_jobs or self.client.nthreads().get(share.address, 1)
        options = {"workers": [share.address], "actor": True, "pure": False}
        share.future = self.client.submit(_Actor, share.number, share.parts, n_threads, **options)
        share.actor, share.n_calls = None, 0

    def _send(self, share: _Share, function: Callable[[Worker], Any]) -> Any:
        """Return a future. A failure is returned too, so that the other actors get their calls."""
        message = SimpleNamespace(function=function, number=share.n_calls)
        share.n_calls += 1
        try:
            with _lost_if_failing():
                if share.actor is None:
                    share.actor = self._wait(share, share.future)
                return share.actor.call(message)
        except _LostError as error:
            return error

    def _receive(self, share: _Share, future: Any) -> Any:
        if isinstance(future, _LostError):
            raise future
        reply = self._wait(share, future)
        if reply.error:
            raise reply.error
        return reply.value

    def _wait(self, share: _Share, future: Any) -> Any:
        """Dask would wait for ever for a worker that has gone."""
        while True:
            with _lost_if_failing(), contextlib.suppress(TimeoutError):
                return future.result(timeout=_POLL)
            if share.address not in self.client.nthreads() or share.future.status == "cancelled":
                raise _LostError("it has left the cluster")


@contextlib.contextmanager
def _lost_if_failing() -> Iterator[None]:
    killed = require("distributed", "dask").KilledWorker
    try:
        yield
    except (OSError, RuntimeError, CancelledError, killed) as error:
        raise _LostError(error) from error


def _fingerprint(worker: Worker) -> str:
    return joblib.hash([np.array(batch.y) for batch in worker.source])


def _replay(calls: list[Callable[[Worker], Any]], fingerprint: str | None, worker: Worker) -> None:
    if fingerprint not in (None, _fingerprint(worker)):
        raise RuntimeError(
            "A Dask worker was lost during the fit, and its partitions came out differently when "
            "they were computed again. Seed any random step, or write the table to files first."
        )
    for call in calls:
        call(worker)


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
    parts = client.compute(
        [delayed(_as_part)(k, tuple(names), *own) for k, own in enumerate(partitions)]
    )
    with contextlib.ExitStack() as stack:
        stack.callback(client.cancel, parts)
        stack.enter_context(_actors_kept(distributed, client))
        cluster = DaskCluster(client, _find_homes(distributed, client, parts), n_jobs)
        stack.callback(lambda: client.cancel([s.future for s in cluster.shares if s.future]))
        cluster.start()
        yield cluster


@contextlib.contextmanager
def _actors_kept(distributed: Any, client: Any) -> Iterator[None]:
    """An adaptive cluster takes a worker that runs only actors for idle, and would retire it."""

    # Defined here, it travels as code, and the scheduler need not have skensemble.
    class KeepActors(distributed.SchedulerPlugin):
        def valid_workers_downscaling(self, scheduler: Any, workers: list[Any]) -> list[Any]:
            return [worker for worker in workers if not worker.actors]

    client.register_plugin(KeepActors(), name=(name := f"skensemble-{uuid.uuid4()}"))
    try:
        yield
    finally:
        client.unregister_scheduler_plugin(name)


def _as_part(number: int, names: tuple[str, ...], X: Any, *others: Any) -> dict[str, Any]:
    """Return the arguments of a `Batch`. Dask can tell their size, but not that of our objects."""
    if hasattr(X, "iloc") and any(
        hasattr(o, "iloc") and not X.index.equals(o.index) for o in others
    ):
        raise ValueError(
            f"In partition {number}, X and y, or another argument, have different rows."
        )
    return {"name": f"partition {number}", "X": X, **dict(zip(names, others))}


def _wait_for_workers(client: Any) -> dict[str, int]:
    deadline = time.monotonic() + _PATIENCE
    while not (threads := client.nthreads()):
        if time.monotonic() > deadline:
            raise RuntimeError(
                f"The Dask cluster has had no workers for {_PATIENCE} seconds: they have died, or "
                "have yet to start. Call client.wait_for_workers, and fit again."
            )
        time.sleep(_POLL)
    return threads


def _find_homes(distributed: Any, client: Any, parts: list[Any]) -> dict[str, list[Any]]:
    """Until the actors are made, Dask itself makes up for a lost worker."""
    while True:
        with contextlib.suppress(TimeoutError):
            distributed.wait(parts, timeout=_POLL)
        for part in parts:
            if part.status in ("error", "cancelled"):
                part.result()  # Raises what went wrong.
        alive, places = _wait_for_workers(client), client.who_has(parts)
        owners = [sorted(set(places.get(part.key, ())) & set(alive)) for part in parts]
        if all(owners):
            homes: dict[str, list[Any]] = defaultdict(list)
            for part, workers in zip(parts, owners):
                homes[workers[np.argmin([len(homes.get(w, ())) for w in workers])]].append(part)
            return homes
