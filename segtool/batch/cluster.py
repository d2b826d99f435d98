"""A dask.distributed cluster as Workers. The scheduler reruns the tasks of a worker that dies."""

import contextlib
import logging
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from segtool import __version__
from segtool.errors import UsageError
from segtool.runtime.workers import Workers

CONNECT_SECONDS = 5
WORKER_SECONDS = 20


def _inspect_worker(paths: list[str]) -> tuple[str, str]:
    """The worker's segtool version, and the first path that it cannot read."""
    import segtool

    return segtool.__version__, next((path for path in paths if not os.access(path, os.R_OK)), "")


def _check_workers(client: Any, files: Sequence[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    probe = folder / f".segtool-probe-{secrets.token_hex(6)}"
    probe.touch()
    try:
        answers = client.run(
            _inspect_worker, [str(path) for path in (*files, probe) if path.exists()], on_error="return"
        )
    finally:
        probe.unlink()
    for worker, answer in answers.items():
        if isinstance(answer, OSError):  # it died meanwhile, and will get no work
            continue
        if isinstance(answer, Exception) or answer[0] != __version__:
            raise UsageError(
                f"worker {worker} does not run segtool {__version__}; install that version on every worker"
            )
        if answer[1]:
            unseen = folder if answer[1] == str(probe) else answer[1]
            raise UsageError(
                f"worker {worker} cannot see {unseen}; use storage that all workers mount at the same path"
            )


@contextlib.contextmanager
def cluster(address: str, files: Sequence[Path], folder: Path) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError('--scheduler needs Dask; in the segtool source folder, run: pip install ".[dask]"') from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise UsageError(f"no Dask scheduler answers at {address}; check the address, and that it is running") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise UsageError(
                f"the scheduler at {address} has no workers; start some with `dask worker {address}`"
            ) from None
        _check_workers(client, files, folder)
        executor = client.get_executor(pure=False)
        try:
            yield Workers(max(sum(client.nthreads().values()), 1), executor)
        finally:
            executor.shutdown(wait=False)
