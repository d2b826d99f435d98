"""All that rests on numba's private classes. If they change, `jit` does without this file.

The public cache loads the whole compiler to read one kernel, which adds two fifths to a small run, and lets a truncated
file or a full disk end the run.
"""

import contextlib
from typing import Any

from numba.core import caching
from numba.core.runtime import rtsys


class _Detached:
    """The environment of a routine that was compiled into a kernel, saved without its module.

    Machine code reads no module's globals, and importing numba's array and string routines takes longer than the rest.
    """

    def __init__(self, environment: Any) -> None:
        self.environment = environment

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild, (_module, *rest) = self.environment.__reduce__()
        return rebuild, ("numba", *rest)


class _Lean(caching.CompileResultCacheImpl):
    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        *rest, environments = super().reduce(compiled)
        return *rest, tuple(map(_Detached, environments))


class SturdyCache(caching.FunctionCache):
    _impl_class = _Lean

    def load_overload(self, signature: Any, context: Any) -> Any:
        for load in (self._load_with_runtime_only, super().load_overload):
            with contextlib.suppress(Exception):  # unpickling a truncated file can raise nearly anything
                found = load(signature, context)
                # Two processes that save at once can leave the index pointing at each other's signature.
                return found if found is not None and tuple(found.signature.args) == tuple(signature) else None
        with contextlib.suppress(OSError):
            self.flush()
        return None

    def _load_with_runtime_only(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)


def attach(dispatcher: Any) -> None:
    assert isinstance(dispatcher._cache, caching.NullCache) and hasattr(caching.FunctionCache, "flush")
    dispatcher._cache = SturdyCache(dispatcher.py_func)
