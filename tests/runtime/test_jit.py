"""The cache and the compile notice, on a copy of the package in fresh processes."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import skensemble

PROGRAM = """
from skensemble.caller import caller
print(caller(), sum(caller.stats.cache_hits.values()))
"""
CALLER = """
from skensemble._runtime.jit import kernel
from skensemble.callee import callee
@kernel
def caller():
    return callee()
"""
CALLEE = """
from skensemble._runtime.jit import step
@step
def callee():
    return {}
"""


@pytest.fixture
def package(tmp_path):
    root = tmp_path / "skensemble"
    runtime = Path(skensemble.__file__).parent / "_runtime"
    shutil.copytree(runtime, root / "_runtime", ignore=shutil.ignore_patterns("__pycache__"))
    (root / "__init__.py").touch()
    (root / "caller.py").write_text(CALLER)
    (root / "callee.py").write_text(CALLEE.format(1))
    return root


def run(package, stderr=subprocess.PIPE, **variables):
    env = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
    command = [sys.executable, "-B", "-c", PROGRAM]
    options = {"stdout": subprocess.PIPE, "stderr": stderr, "text": True, "check": True}
    return subprocess.run(command, cwd=package.parent, env=env, **options)


def test_the_cache_is_used_until_a_callee_in_another_file_changes(package):
    first = run(package)
    assert (first.stdout, first.stderr) == ("1 0\n", "")
    assert run(package).stdout == "1 1\n"
    (package / "callee.py").write_text(CALLEE.format(2))
    assert run(package).stdout == "2 0\n"


def test_it_runs_with_no_writable_folder(package):
    # A file in the folder's place stops even root.
    blocked = package / "__pycache__"
    blocked.touch()
    for _ in range(2):
        assert run(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)).stdout == "1 0\n"


def test_a_terminal_is_told_of_compiling_once(package):
    reader, terminal = pty.openpty()
    run(package, stderr=terminal)
    run(package, stderr=terminal)
    os.write(terminal, b"end\n")
    text = b""
    while b"end" not in text:
        text += os.read(reader, 1000)
    notice, end = text.decode().splitlines()
    assert notice.startswith("skensemble: compiling")
    assert end == "end"


def test_importing_compiles_nothing():
    program = (
        "from numba.core import event\n"
        "with event.install_recorder('numba:compile') as record:\n"
        "    import skensemble\n"
        "assert not record.buffer"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
