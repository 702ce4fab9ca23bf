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
TWICE = """
from skensemble._runtime.jit import kernel
@kernel
def twice(x):
    return 2 * x
"""
PATHS = """
from skensemble._runtime.jit import kernel, on_demand
@on_demand
def rare(x) -> int:
    return x + 10
@on_demand
def broken(x) -> int:
    return x.nothing
@kernel
def choose(x):
    return rare(x) if x > 0 else broken(x) if x < 0 else 0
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


def run(package, stderr=subprocess.PIPE, program=PROGRAM, **variables):
    env = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    env |= {"XDG_CACHE_HOME": str(package.parent / "user")} | variables
    command = [sys.executable, "-B", "-c", program]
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


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data[:-9] + b"123456789"],
    ids=["cut short", "empty", "changed"],
)
def test_a_damaged_file_is_compiled_again(package, damage):
    run(package)
    (path,) = package.rglob("*.kernel")
    path.write_bytes(damage(path.read_bytes()))
    assert [run(package).stdout for _ in range(2)] == ["1 0\n", "1 1\n"]


def test_a_cache_that_cannot_be_written_to_is_loaded(package):
    run(package)
    # Permissions would not stop root.
    refuse = "import os, pathlib; os.access = lambda *_: False; del pathlib.Path.write_bytes\n"
    assert run(package, program=refuse + PROGRAM).stdout == "1 1\n"
    (path,) = package.rglob("*.kernel")
    assert path.stat().st_mode == (package / "caller.py").stat().st_mode


def test_processes_that_compile_at_once_cannot_mix_signatures_up(package, tmp_path):
    """Each saves into what it finds to be an empty cache, and then their files are put together."""
    (package / "twice.py").write_text(TWICE)
    start = "from skensemble.twice import twice\n"
    for name, value in [("first", 1), ("second", 0.25)]:
        run(package, program=f"{start}twice({value})", NUMBA_CACHE_DIR=str(tmp_path / name))
        shutil.copytree(tmp_path / name, tmp_path / "both", dirs_exist_ok=True)
    program = f"{start}print(twice(3), twice(0.25), sum(twice.stats.cache_hits.values()))"
    assert (
        run(package, program=program, NUMBA_CACHE_DIR=str(tmp_path / "both")).stdout == "6 0.5 2\n"
    )


def test_a_cache_for_one_processor_is_not_used_for_another(package):
    generic = {"NUMBA_CPU_NAME": "generic"}
    found = [run(package, **variables).stdout for variables in ({}, generic, generic)]
    assert found == ["1 0\n", "1 0\n", "1 1\n"]


def test_a_rare_path_is_compiled_when_it_is_taken_and_may_fail_then(package):
    (package / "paths.py").write_text(PATHS)
    start = "from skensemble.paths import choose\n"
    assert run(package, program=start + "print(choose(0))").stdout == "0\n"
    assert len([*package.rglob("*.kernel")]) == 1
    assert run(package, program=start + "print(choose(1), choose(2))").stdout == "11 12\n"
    assert len([*package.rglob("*.kernel")]) == 2
    with pytest.raises(subprocess.CalledProcessError) as caught:
        run(package, program=start + "choose(-1)")
    assert "TypingError" in caught.value.stderr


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
