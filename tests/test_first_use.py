"""What is compiled when, in fresh processes that start from an empty cache."""

import os
import subprocess
import sys
from pathlib import Path

FITS = """
import numpy as np, skensemble as ske
from numba.core import event
from scipy import sparse
from sklearn.base import is_classifier
from tests.common import SUPERVISED, TREE_SUMS, UNSUPERVISED
from tests.common import many_categories, numbers, quick, raw_frame

with event.install_recorder("numba:compile") as record:
    for cls in SUPERVISED:
        X, y = numbers(cls, 2500, n_classes=3)
        tables = (X, y), (X.astype("f"), y), (sparse.csr_array(X), y), raw_frame(cls)
        for X, y in (*tables, many_categories(cls, 600)):
            model = quick(cls, **({"n_estimators": 3} if hasattr(cls(), "n_estimators") else {}))
            model.fit(X[:300], y[:300]).predict(X)
            if cls in TREE_SUMS:
                ske.inspection.shap_values(model, X[:2])
    for cls in UNSUPERVISED:
        for X, _ in tables:
            quick(cls).fit(X).predict(X)
    X, y = numbers(ske.NewtonBoost)
    ske.disk.fit(ske.NewtonBoost(n_estimators=3), [(X, y)])
    ske.NewtonBoostRanker(n_estimators=3, reg_alpha=1).fit(X, y, qid=np.arange(300) % 7)
print({entry.data["dispatcher"].py_func.__name__ for _, entry in record.buffer})
"""
BOOST = """
import skensemble as ske
from numba.core import event
from tests.common import raw_frame

with event.install_recorder("numba:compile") as record:
    ske.NewtonBoost(n_estimators=3, n_jobs=1).fit(*raw_frame(ske.NewtonBoost, 3000))
for function in {entry.data["dispatcher"].py_func for _, entry in record.buffer}:
    print(f"{function.__module__}.{function.__name__}".removeprefix("skensemble."))
"""
FIRST_FIT = """
import subprocess, sys, numpy as np, skensemble as ske
from skensemble._runtime import threads

class Finishing(subprocess.Popen):
    def kill(self):
        print(self.args[-1], self.wait())

subprocess.Popen, threads._count_cores = Finishing, lambda process: 2
X = np.random.default_rng(0).random((50, 2))
ske.AdaBoostStumps(n_estimators=1, n_jobs=int(sys.argv[1])).fit(X, X[:, 0] > 0.5)
"""


def python(cache, *arguments, check=True):
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    options = {"capture_output": True, "text": True, "cwd": Path(__file__).parents[1]}
    return subprocess.run([sys.executable, *arguments], env=env, check=check, **options)


def test_after_the_compile_command_no_estimator_compiles(tmp_path):
    assert str(tmp_path) in python(tmp_path, "-m", "skensemble", "compile").stdout
    assert python(tmp_path, "-c", FITS).stdout == "set()\n"


def test_what_is_compiled_ahead_has_the_types_that_a_fit_asks_for(tmp_path):
    python(tmp_path, "-m", "skensemble", "compile", "--only", "growth")
    ahead = {path.name.rsplit(".", 2)[0] for path in tmp_path.rglob("*.kernel")}
    compiled = python(tmp_path, "-c", BOOST).stdout.split()
    assert "_tree.histogram.shard.add_rows" in ahead
    assert "_tree.growers.histogram._grow_trees" in compiled
    assert not ahead.intersection(compiled)


def test_the_compile_command_fails_if_it_cannot_write(tmp_path):
    (tmp_path / "file").touch()
    done = python(tmp_path / "file", "-m", "skensemble", "compile", check=False)
    assert (done.returncode, "Cannot write to" in done.stderr) == (1, True)


def test_only_a_spare_core_compiles_ahead_and_only_on_first_use(tmp_path):
    assert python(tmp_path / "one", "-c", FIRST_FIT, "1").stdout == ""
    assert not [*(tmp_path / "one").rglob("*sweep*")]
    assert python(tmp_path / "two", "-c", FIRST_FIT, "2").stdout == "prediction 0\n"
    assert [*(tmp_path / "two").rglob("*sweep*")]
    assert python(tmp_path / "two", "-c", FIRST_FIT, "2").stdout == ""
