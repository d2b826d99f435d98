"""Worker processes on this machine, which end when their parent does."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from segtool.io.atomic import discard_unfinished
from segtool.runtime.workers import compile_listeners

MOST_PROCESSES = 61 if sys.platform == "win32" else sys.maxsize  # Windows cannot wait on more


def _end(*_: Any) -> None:
    discard_unfinished()
    os._exit(1)


def _start_worker(announced: Any, listeners: list[Callable[[], None]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _end)

    def announce_once() -> None:
        if announced.acquire(False):
            for listener in listeners:
                listener()

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        _end()

    compile_listeners[:] = [announce_once]
    threading.Thread(target=follow_parent, daemon=True).start()


@contextlib.contextmanager
def processes(count: int) -> Iterator[ProcessPoolExecutor]:
    # A forked worker starts with the libraries and any network loaded; under Python's default, forkserver, a small
    # batch takes a third longer. Any thread by now is idle: zarr's, which it renews in the child, or a download's bar.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(count, context, _start_worker, (context.Lock(), list(compile_listeners)))
    try:
        pool.submit(int).result()  # fork now, before there are threads or large arrays
        yield pool
    except BaseException:
        for child in multiprocessing.active_children():
            child.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
