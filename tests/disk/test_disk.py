import errno
import itertools
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skensemble import NewtonBoost, NewtonBoostRegressor, disk
from skensemble._distributed.backend import Paged
from skensemble.disk._cache import Cache
from tests.common import numbers, raw_frame
from tests.distributed.common import assert_same_model, cut, plain


@pytest.fixture
def frame():
    X, y = raw_frame(NewtonBoost, 900)
    return X.assign(label=np.where(y, "yes", "no"), weight=np.linspace(0, 3, 900))


@pytest.fixture
def folders(tmp_path):
    """Two cache folders, which must be empty again at the end."""
    made = [tmp_path / "a", tmp_path / "b"]
    for folder in made:
        folder.mkdir()
    threads = set(threading.enumerate())
    yield made
    assert [path for folder in made for path in folder.iterdir()] == []
    assert set(threading.enumerate()) <= threads


def in_memory(table):
    X = table.drop(columns=["label", "weight"])
    return plain(NewtonBoost).fit(X, table["label"], table["weight"])


def from_parquet(source):
    return disk.fit(
        plain(NewtonBoost), source, "label", sample_weight="weight", memory_budget="1MB"
    )


def test_a_file_a_folder_and_a_list_give_the_model_in_memory(frame, tmp_path):
    frame.sample(frac=1, random_state=0).to_parquet(tmp_path / "all.pq", row_group_size=200)
    (tmp_path / "parts" / "more").mkdir(parents=True)
    parts = [tmp_path / "parts" / name for name in ("0.parquet", "1.parquet", "more/2.parquet")]
    frame[:0].to_parquet(parts[0])
    frame[:500].astype({"grade": "string"}).to_parquet(parts[1])
    frame[500:].astype({"count": float}).iloc[:, ::-1].to_parquet(parts[2])
    (tmp_path / "parts" / "_SUCCESS").touch()
    for source in (tmp_path / "all.pq", str(tmp_path / "parts"), parts):
        assert_same_model(from_parquet(source), in_memory(frame))


@pytest.mark.parametrize("columns", [["city"], ["label", "year"]])
def test_columns_that_are_folders_count(frame, tmp_path, columns):
    frame = frame.assign(year=2020 + (frame["size"].fillna(0) > 0)).dropna(subset="city")
    frame.to_parquet(tmp_path, partition_cols=columns)
    assert_same_model(from_parquet(tmp_path), in_memory(pd.read_parquet(tmp_path)))


@pytest.mark.parametrize(
    "write",
    [
        lambda frame, path: frame.drop(columns="size").to_parquet(path),
        lambda frame, path: frame.assign(more=1).to_parquet(path),
        lambda frame, path: frame.assign(size="large").to_parquet(path),
        lambda frame, path: frame.assign(label=None).to_parquet(path),
        lambda frame, path: frame.to_csv(path),
        lambda frame, path: path.write_bytes(
            (data := frame.to_parquet())[:4] + bytes(3000) + data[3004:]
        ),
    ],
    ids=["fewer columns", "more columns", "another type", "no target", "not Parquet", "damaged"],
)
def test_a_bad_file_is_named(frame, tmp_path, write):
    frame.to_parquet(tmp_path / "good.parquet")
    write(frame, tmp_path / "odd.parquet")
    with pytest.raises(ValueError, match=r"odd\.parquet"):
        from_parquet(tmp_path)


def test_bad_arguments_are_named(frame, tmp_path):
    frame.to_parquet(path := tmp_path / "all.parquet")
    for options, error, message in [
        ({"target": None}, ValueError, "target must name"),
        ({"target": "nope"}, ValueError, "no column 'nope'"),
        ({"memory_budget": "plenty"}, ValueError, "memory_budget"),
        ({"memory_budget": 500}, ValueError, "memory_budget"),
        ({"cache_dirs": tmp_path / "absent"}, FileNotFoundError, "absent"),
        ({"source": tmp_path / "absent"}, FileNotFoundError, "absent"),
        ({"source": frame, "target": None}, TypeError, "DataFrame"),
    ]:
        with pytest.raises(error, match=message):
            disk.fit(NewtonBoost(), **{"source": path, "target": "label"} | options)


def fit_with(monkeypatch, folders, meddle):
    """Fit a table that spills into the folders, and meddle with its pages before the third tree."""
    grow = Paged.grow_trees

    rounds = itertools.count()

    def meddling(self, keys):
        if next(rounds) == 2:
            meddle([sorted(folder.rglob("*.page")) for folder in folders])
        return grow(self, keys)

    monkeypatch.setattr(Paged, "grow_trees", meddling)
    X, y = numbers(NewtonBoostRegressor, 20_000)
    model = plain(NewtonBoostRegressor, n_jobs=2)
    return disk.fit(model, cut(X, y), memory_budget="1MB", cache_dirs=folders), X, y


def test_pages_are_spread_over_the_folders(monkeypatch, folders):
    seen = []
    model, X, y = fit_with(monkeypatch, folders, seen.extend)
    assert min(map(len, seen)) > 10
    assert_same_model(model, plain(NewtonBoostRegressor).fit(X, y))


@pytest.mark.parametrize(
    "damage",
    [lambda p: p.write_bytes(p.read_bytes()[::-1]), lambda p: os.truncate(p, 5), Path.unlink],
    ids=["changed", "cut short", "gone"],
)
def test_a_damaged_page_is_named(monkeypatch, folders, damage):
    with pytest.raises(OSError, match=r"skensemble-.*\d+\.page"):
        fit_with(monkeypatch, folders, lambda pages: [*map(damage, pages[0])])


def test_a_full_disk_is_named(monkeypatch, folders):
    def fill(_):
        real = Path.open

        def opened(path, mode, **options):
            if mode != "rb":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(path, mode, **options)

        monkeypatch.setattr(Path, "open", opened)

    with pytest.raises(OSError, match=r"Cannot write .*No space left.*\.page") as caught:
        fit_with(monkeypatch, folders, fill)
    monkeypatch.undo()
    assert caught.value.errno == errno.ENOSPC


def test_ctrl_c_leaves_nothing_behind(monkeypatch, folders):
    with pytest.raises(KeyboardInterrupt):
        fit_with(monkeypatch, folders, lambda _: signal.default_int_handler(signal.SIGINT, None))


TERMINATED = """
import os, pathlib, signal, sys, numpy as np, skensemble as ske
from skensemble._distributed.backend import Paged

def terminate(*_):
    print(len([*pathlib.Path(sys.argv[1]).rglob("*.page")]), flush=True)
    os.kill(os.getpid(), signal.SIGTERM)

Paged.grow_trees = terminate
X = np.random.default_rng(0).random((30_000, 5))
ske.disk.fit(ske.NewtonBoost(), [(X, X[:, 0] > 0.5)], memory_budget="1MB", cache_dirs=sys.argv[1])
"""


def test_sigterm_leaves_nothing_behind_and_still_ends_the_process(tmp_path):
    done = subprocess.run([sys.executable, "-c", TERMINATED, tmp_path], capture_output=True)
    assert done.returncode == -signal.SIGTERM
    assert int(done.stdout) > 0
    assert not [*tmp_path.iterdir()]


def test_the_cache_keeps_to_its_room_and_packs_what_lasts(tmp_path):
    cache = Cache([tmp_path], 20_000, None)
    arrays = [np.arange(8000, dtype=np.uint8).reshape(-1, 4) % 3 + k for k in range(5)]
    for key, array in enumerate(arrays):
        cache.put(key, array)
    assert len(cache.arrays) == 2
    assert [path.stat().st_size < 2000 for path in tmp_path.iterdir()] == [True] * 3
    for key, array in enumerate(arrays):
        assert_array_equal(cache.get(key), array)


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xxhash", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[disk\]"'):
        disk.fit(NewtonBoost(), [numbers(NewtonBoost)])


@pytest.mark.parametrize("values", [[True, False], ["01", "02"], ["a/b", "c=d"], ["x", None]])
def test_a_column_of_folders_is_recognised_in_the_table_that_was_written(tmp_path, values):
    table = pd.DataFrame({"x": 0.0, "key": values * 50, "y": [True, False] * 50})
    table.to_parquet(tmp_path, partition_cols=["key", "y"])
    model = disk.fit(plain(NewtonBoost), tmp_path, "y")
    assert model.predict(table[["x", "key"]]).tolist() == [True, False] * 50


@pytest.mark.parametrize("budget", ["1MB", "1GB"])
def test_periods_are_dates(frame, tmp_path, budget):
    frame = frame.assign(when=frame["when"].dt.to_period("M")).drop(columns="weight")
    frame.to_parquet(tmp_path / "all.parquet")
    model = disk.fit(plain(NewtonBoost), tmp_path, "label", memory_budget=budget)
    assert_same_model(model, plain(NewtonBoost).fit(frame.drop(columns="label"), frame["label"]))


def test_linked_folders_are_read_and_no_file_twice(frame, tmp_path):
    for name, rows in (("here", frame[:400]), ("elsewhere", frame[400:])):
        (tmp_path / name).mkdir()
        rows.to_parquet(tmp_path / name / "0.parquet")
    for link in ("first", "again"):
        (tmp_path / "here" / link).symlink_to(tmp_path / "elsewhere")
    assert_same_model(from_parquet(tmp_path / "here"), in_memory(frame))


def test_columns_of_offsets_and_groups_are_no_features(tmp_path):
    X, y = numbers(NewtonBoostRegressor)
    X, base = pd.DataFrame(X, columns=list("abcd")), np.arange(300.0)
    X.assign(y=y + base, base=base, shop=base // 5).to_parquet(tmp_path / "all.pq")
    model = disk.fit(plain(NewtonBoostRegressor), tmp_path, "y", offset="base", groups="shop")
    assert model.predict(X) == pytest.approx(plain(NewtonBoostRegressor).fit(X, y).predict(X))
