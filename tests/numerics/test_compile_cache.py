"""Compiled code is loaded from disk only while all the source behind it is unchanged."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import qpforms as qp
from qpforms.numerics import compile_cache, jit

# A package of the same name, whose one loop reaches a constant through a helper in another folder.
FILES = {
    "__init__.py": "",
    "plot.py": "COLOUR = 1",
    "numerics/__init__.py": "",
    "deep/__init__.py": "",
    "deep/constants.py": "STEP = 1.0",
    "deep/helper.py": """
from numba.extending import register_jitable
from .constants import STEP
@register_jitable
def step(x):
    return x + STEP
""",
    "loop.py": """
from qpforms.deep import (  # (a comment)
    helper,
)
from qpforms.numerics.jit import jit, larger
@jit
def loop(x):
    return larger(helper.step(x), 0.0)
""",
}
CALL = "from qpforms.loop import loop; print(loop(1.0), len(loop.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "qpforms"
    (folder / "deep").mkdir(parents=True)
    (folder / "numerics").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    for module in (jit, compile_cache):
        shutil.copy(module.__file__, folder / "numerics")
    return folder


def run(package, script=CALL):
    """The loop's value in a new process, and whether it came from the cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", script]
    value, hits = subprocess.check_output(command, cwd=package.parent, env=environment).split()
    return float(value), int(hits) > 0


def edit(path, old, new):
    """Keep the file's time, as an installer may."""
    status = path.stat()
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def cache_files(package):
    return set(package.rglob("*.nb[ci]"))


def test_a_constant_a_helper_or_an_intrinsic_compiles_again_but_a_plot_does_not(package):
    assert run(package) == (2, False)
    edit(package / "plot.py", "1", "2")
    assert run(package) == (2, True)
    edit(package / "deep/constants.py", "1.0", "5.0")
    assert run(package) == (6, False)
    edit(package / "deep/helper.py", "x + STEP", "x * STEP")
    assert run(package) == (5, False)
    edit(package / "numerics/jit.py", "llvm.maxnum", "llvm.minnum")
    assert run(package) == (0, False)


def test_another_versions_files_are_removed_unread(package):
    run(package)
    stale = cache_files(package)
    assert stale
    for path in stale:
        path.write_bytes(b"no longer a pickle")
    edit(package / "deep/constants.py", "1.0", "5.0")
    assert run(package) == (6, False)
    assert not stale & cache_files(package)


def test_an_upgrade_under_a_running_process_leaves_no_old_code_for_the_next(package):
    upgrade = "import pathlib, time, qpforms.numerics.jit, qpforms.deep.constants as old;"
    upgrade += "time.sleep(0.05);"
    upgrade += "pathlib.Path(old.__file__).write_text('STEP = 5.0');"
    assert run(package, upgrade + CALL) == (2, False)
    assert run(package) == (6, False)


def test_the_stamps_cover_every_module_that_the_real_loops_import():
    root = Path(qp.__file__).parent
    compiling = [path for path in root.rglob("*.py") if "\n@jit" in path.read_text("utf-8")]
    covered = {source for path in compiling for source in compile_cache._sources(str(path))}
    names = [".".join(path.relative_to(root.parent).with_suffix("").parts) for path in compiling]
    script = f"""
import sys, qpforms
before = set(sys.modules)
import {", ".join(names)}
for name, module in list(sys.modules.items()):
    if name.startswith("qpforms.") and name not in before and not hasattr(module, "__path__"):
        print(module.__file__)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=root.parent, text=True)
    assert set(printed.splitlines()) <= covered
    assert not any(Path(source).is_relative_to(root / "plot") for source in covered)
