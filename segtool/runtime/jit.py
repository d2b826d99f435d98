"""The one way kernels are declared: serial, free of the GIL, and cached on disk.

A kernel's stamp covers its own file. So it uses only that file's helpers and constants, unless both lie in one
`kernels` folder, all of which is stamped.
"""

import contextlib
import getpass
import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding as llvm
from numba.core import event

from segtool.runtime.workers import compile_listeners

# Everything that lets loops vectorise, less the two flags that would make NaN and infinity undetectable.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": FAST_MATH}


class _Compiling(event.Listener):
    def on_start(self, _: event.Event) -> None:
        for listener in compile_listeners:
            listener()

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Compiling())


@cache
def _target() -> bytes:
    """What shapes a kernel's machine code, besides its source: the CPU, the compiler, and this file's options."""
    cpu = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    asked = [getattr(numba.config, name) for name in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX")]
    return repr((cpu, asked, numba.__version__)).encode() + Path(__file__).read_bytes()


@cache
def _stamp(source: Path) -> str:
    files = sorted(source.glob("*.py")) if source.is_dir() else [source]
    return hashlib.sha256(b"".join([_target(), *map(Path.read_bytes, files)])).hexdigest()[:16]


def _private_folder() -> str:
    """A cache folder for installs with nowhere else to write. Caches hold code, so only its owner may touch it."""
    owner = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    folder = Path(tempfile.gettempdir(), f"segtool-kernels-{owner}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if hasattr(os, "getuid") and (status.st_uid != owner or status.st_mode & 0o077):
        raise PermissionError(folder)
    return str(folder)


def floats(array: np.ndarray) -> np.ndarray:
    """The one kind of array that kernels take, since each other kind would compile them again."""
    return np.require(array, np.float32, ["C", "W"])


def _cached(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        from segtool.runtime.kernel_cache import attach

        attach(dispatcher := numba.njit(**OPTIONS)(function))
    except ImportError, AttributeError, TypeError, AssertionError:  # numba's internals have changed
        return numba.njit(cache=True, **OPTIONS)(function)
    return dispatcher


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for calls from Python."""
    file = Path(function.__code__.co_filename)
    # Cache files are named after this. numba writes its index and its code apart, so under a name that two sources or
    # two CPUs shared, a failed or simultaneous write would leave the index pointing at the wrong code.
    function.__qualname__ += "_" + _stamp(file.parent if file.parent.name == "kernels" else file)
    with contextlib.suppress(RuntimeError):
        return _cached(function)
    with contextlib.suppress(OSError, RuntimeError):  # neither the install nor the home folder is writable
        numba.config.CACHE_DIR = _private_folder()  # type: ignore[attr-defined]
        return _cached(function)
    return numba.njit(**OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` into the kernels that call it."""
    inlined: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(**inlined)(function)
