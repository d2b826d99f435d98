"""The one way kernels are declared: serial, free of the GIL, and cached on disk.

numba's cache notices edits only in a kernel's own file. So a kernel calls only helpers of that file, unless both lie in
one `kernels` folder, all of which is stamped here.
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
from numba.core import caching
from numba.core.runtime import rtsys

# Everything that lets loops vectorise, less the two flags that would make NaN and infinity undetectable.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": FAST_MATH}

compile_listeners: list[Callable[[], None]] = []


@cache
def _stamp(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).hexdigest()


class SturdyCache(caching.FunctionCache):
    """A cache whose damage or full disk costs a compilation, never the run."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        if (folder := Path(function.__code__.co_filename).parent).name == "kernels":
            self._cache_file = caching.IndexDataCacheFile(self.cache_path, self._impl.filename_base, _stamp(folder))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Compiled code needs only numba's runtime. The base class loads the whole compiler, a third of start-up.
            rtsys.initialize(context)
            found = self._load_overload(signature, context)
        except Exception:  # unpickling a truncated file can raise nearly anything
            found = None
            with contextlib.suppress(OSError):
                self.flush()
        # Two processes that save at once can leave the index pointing at each other's signature.
        if found is not None and tuple(found.signature.args) == tuple(signature):
            return found
        for listener in compile_listeners:
            listener()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)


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


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for calls from Python."""
    dispatcher: Any = numba.njit(**OPTIONS)(function)
    try:
        dispatcher._cache = SturdyCache(function)
    except RuntimeError:  # neither the install nor the home folder is writable
        with contextlib.suppress(OSError, RuntimeError):
            numba.config.CACHE_DIR = _private_folder()  # type: ignore[attr-defined]
            dispatcher._cache = SturdyCache(function)
    return dispatcher


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` into the kernels that call it."""
    inlined: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(**inlined)(function)
