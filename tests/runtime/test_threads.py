import time

import joblib
import numpy as np
import pytest
import sklearn

from skensemble._runtime.jit import kernel
from skensemble._runtime.threads import (
    CoreBudget,
    ThreadPool,
    barrier,
    count_calls,
    count_threads,
    stand_by,
)


def test_n_jobs_never_exceeds_the_cores(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    cores = joblib.cpu_count()
    assert [count_threads(n) for n in (None, -1, 1, 4 * cores)] == [cores, cores, 1, cores]
    assert count_threads(-2) == max(1, cores - 1)


def test_a_joblib_worker_takes_only_its_share():
    cores = joblib.cpu_count()
    shares = joblib.Parallel(2)(joblib.delayed(count_threads)(None) for _ in range(2))
    assert shares == [max(1, cores // 2)] * 2


def test_an_ensemble_limits_the_threads_of_its_members():
    with CoreBudget(1).claimed():
        assert count_threads(None) == count_threads(-1) == 1


def test_results_keep_their_order():
    with ThreadPool(3) as pool:
        assert pool.each(abs, range(-50, 0)) == list(pool.stream(abs, range(-50, 0), 10**6))
        assert pool.blocks(lambda s: s.stop, 10, 4) == [3, 6, 10]


def test_a_failing_thread_releases_those_that_wait_for_it():
    wait = kernel(barrier)

    def work(me):
        if me == 2:
            raise ZeroDivisionError
        return wait(pool.signals, 3)

    with pytest.raises(ZeroDivisionError), ThreadPool(3) as pool:
        pool.together(work, range(3))
    assert not wait(pool.signals, np.int64(100))


def test_a_thread_that_is_called_off_does_not_hide_the_error_that_did_it():
    def work(me):
        while me < 2:
            pool.check()
        raise ZeroDivisionError

    with ThreadPool(3) as pool, pytest.raises(ZeroDivisionError):
        pool.together(work, range(3))


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.usefixtures("eight_cores")
def test_under_other_backends_each_task_takes_one_core(backend):
    tasks = [joblib.delayed(count_threads)(None)] * 2
    with joblib.parallel_config(backend=backend):
        assert joblib.Parallel(2)(tasks) == [1, 1]
        assert joblib.Parallel(1)(tasks) == [8, 8]


def test_more_threads_than_cores_all_reach_each_barrier():
    wait, size = kernel(barrier), 4 * joblib.cpu_count()
    for _ in range(20):
        with ThreadPool(size) as pool:
            pool.each(abs, range(3))  # Idle threads must not be counted on for two calls.
            for _ in range(5):
                assert all(pool.together(lambda _: wait(pool.signals, size), range(size)))


@kernel
def _count_turns(me, signals, turns):
    while True:
        n_calls, turns[me] = count_calls(signals), turns[me] + 1
        if not (barrier(signals, turns.size) and me > 0 and stand_by(signals, n_calls)):
            return


@pytest.mark.parametrize("size", [2, 5])
def test_each_call_of_the_leader_is_one_turn_for_all_whether_or_not_they_stood_by(size):
    turns, threads = np.zeros(size, np.int64), range(size)
    pauses = np.random.default_rng(0).choice([0, 0, 0, 3e-4, 1e-3, 1e-2], 300)
    with ThreadPool(size) as pool:
        for number, pause in enumerate(pauses, 1):
            pool.lead(lambda me: _count_turns(me, pool.signals, turns), threads)
            assert (turns == number).all()
            if pause:
                time.sleep(pause)
            if number % 7 == 0:
                assert pool.each(abs, [-1, -2]) == [1, 2]
    assert (turns == len(pauses)).all()


def test_threads_have_their_callers_settings():
    def settings(_):
        return sklearn.get_config()["transform_output"], np.geterr()["over"]

    with (
        sklearn.config_context(transform_output="pandas"),
        np.errstate(over="raise"),
        ThreadPool(3) as pool,
    ):
        assert set(pool.together(settings, range(3))) == {("pandas", "raise")}
