"""Time each estimator's first fit and prediction in a new process, with and without a cache."""

import os
import subprocess
import sys
import tempfile

from common import print_row

PROGRAM = """
import time, numpy as np, skensemble
X = np.random.default_rng(0).random((200, 4))
began = time.perf_counter()
skensemble.{}().fit(X, X[:, 0] > 0.5).predict(X)
print(time.perf_counter() - began)
"""
NAMES = ["AdaBoostStumps", "GradientBoostingTree", "NewtonBoost", "RandomForestOOB", "KFoldStacker"]

if __name__ == "__main__":
    print_row("seconds", "compiling", "from cache", first=22)
    for name in sys.argv[1:] or NAMES:
        with tempfile.TemporaryDirectory() as cache:
            command, env = (
                [sys.executable, "-c", PROGRAM.format(name)],
                os.environ | {"NUMBA_CACHE_DIR": cache},
            )
            print_row(
                name,
                *(float(subprocess.check_output(command, env=env)) for _ in range(2)),
                first=22,
            )
