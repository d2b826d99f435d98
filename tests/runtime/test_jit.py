"""Kernels are cached, and never stale, with numba's private classes or without them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

KERNEL = """
from segtool.runtime.jit import kernel
from kernels.part import offset
@kernel
def shifted(x):
    return x + offset()
"""
PART = "from segtool.runtime.jit import helper\n@helper\ndef offset():\n    return {}\n"
CALL = """
import numba
from numba.core import caching
{}
from segtool.runtime import jit
compiled = []
jit.compile_listeners.append(lambda: compiled.append(1))
from kernels.main import shifted
print(shifted(1), bool(compiled))
"""
CHANGES = {
    "as it is": "",
    "a class is gone": "import sys; sys.modules['segtool.runtime.kernel_cache'] = None",
    "a method is renamed": "C = caching.Cache; load = C._load_overload; del C._load_overload\n"
    "C.load_overload = lambda self, signature, context: context.refresh() or load(self, signature, context)",
}
FULL_DISK = """
import errno, os
def replace(old, new, real=os.replace):
    if str(new).endswith(".nbc"):  # the small index still fits
        raise OSError(errno.ENOSPC, "No space left on device")
    real(old, new)
os.replace = replace
"""


@pytest.fixture(autouse=True)
def _kernels(_in_a_scratch_folder):
    Path("kernels").mkdir()
    Path("kernels/main.py").write_text(KERNEL)
    Path("kernels/part.py").write_text(PART.format(10))


def call(change="", **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"} | variables
    environment.pop("NUMBA_CACHE_DIR", None)
    done = subprocess.run([sys.executable, "-c", CALL.format(change)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("change", CHANGES)
def test_a_kernel_is_compiled_once_and_again_when_its_helper_changes(change):
    assert [call(CHANGES[change]) for _ in range(2)] == ["11 True", "11 False"]
    Path("kernels/part.py").write_text(PART.format(20))
    assert call(CHANGES[change]) == "21 True"


@pytest.mark.slow
@pytest.mark.parametrize("edited", ["kernels/part.py", "kernels/main.py", "alone.py"])
def test_a_write_that_fails_after_an_edit_does_not_bring_the_old_kernel_back(edited):
    if edited == "alone.py":
        Path(edited).write_text(KERNEL.replace("from kernels.part import offset", PART.format(10)))
        Path("kernels/main.py").write_text("from alone import shifted")
    assert call() == "11 True"
    source = Path(edited).read_text()
    Path(edited).write_text(source.replace("return 10", "return 20").replace("x + offset()", "x + 20"))
    assert [call(FULL_DISK), call(), call()] == ["21 True", "21 True", "21 False"]


@pytest.mark.slow
@pytest.mark.parametrize("change", ["as it is", "a class is gone"])
@pytest.mark.parametrize("other", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_CPU_FEATURES": ""}], ids=["name", "features"])
def test_unlike_cpus_that_compile_at_once_write_no_file_in_common(change, other):
    def written(**cpu):
        assert call(CHANGES[change], **cpu) == "11 True"
        files = set(Path("kernels/__pycache__").iterdir())
        shutil.rmtree("kernels/__pycache__")  # neither has seen what the other wrote
        return files

    one, two = written(), written(**other)
    assert one and two and not one & two


def test_an_install_with_nowhere_to_write_still_caches(tmp_path):
    for blocked in ("kernels/__pycache__", "home"):  # a file in the folder's place stops even root
        Path(blocked).touch()
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    assert [call(**home) for _ in range(2)] == ["11 True", "11 False"]
    assert list(tmp_path.glob("segtool-kernels-*/*/*.nbc"))
