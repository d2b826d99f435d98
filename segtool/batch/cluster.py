"""A dask.distributed cluster as Workers. The scheduler reruns the tasks of a worker that dies."""

import contextlib
import logging
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, InvalidStateError
from functools import partial
from pathlib import Path
from typing import Any

from segtool import __version__
from segtool.batch.dispatch import ClusterLost, WorkerKilled
from segtool.errors import UsageError, how_to_install
from segtool.runtime.workers import Workers

CONNECT_SECONDS = 5
WORKER_SECONDS = 20
SILENT_SECONDS = 30  # long enough for a nanny to restart a worker
POLL_SECONDS = 2


class Watched(Executor):
    """Dask's own executor waits for ever for a scheduler or workers that are gone. This one fails all its futures."""

    def __init__(self, client: Any, address: str) -> None:
        self.client, self.executor, self.address = client, client.get_executor(pure=False), address
        self.pending: set[Future[Any]] = set()
        self.lost, self.closed = "", threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self.pending.add(future)
        future.add_done_callback(self.pending.discard)
        try:
            self.executor.submit(function, *arguments, **options).add_done_callback(partial(self._relay, future))
        except Exception:
            if self.client.status == "running":
                raise
            self._lose("has gone")
        if self.lost:
            self._lose(self.lost)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self.closed.set()

    def _relay(self, future: Future[Any], remote: Future[Any]) -> None:
        from distributed import KilledWorker

        with contextlib.suppress(InvalidStateError):  # cancelled, or given up for lost
            if remote.cancelled():
                self._lose("has gone, or has dropped this run's work")
            elif isinstance(error := remote.exception(), KilledWorker):
                future.set_exception(WorkerKilled("its worker was killed, most likely for memory; lower --memory"))
            elif error:
                future.set_exception(error)
            else:
                future.set_result(remote.result())

    def _lose(self, cause: str) -> None:
        self.lost = self.lost or cause
        message = f"the Dask scheduler at {self.address} {self.lost}. Finished files are whole; --resume continues"
        for future in self.pending.copy():
            with contextlib.suppress(InvalidStateError):
                future.set_exception(ClusterLost(message))

    def _watch(self) -> None:
        """Goes by heartbeats, since a machine that loses power closes no connection."""
        latest, heard = None, time.monotonic()
        while not self.closed.wait(POLL_SECONDS) and not self.lost:
            try:
                state = self.client.sync(self.client.scheduler.identity, callback_timeout=CONNECT_SECONDS)
                cause, beat = (
                    "has lost all its workers",
                    max((w["last_seen"] for w in state["workers"].values()), default=None),
                )
                if beat not in (None, latest):
                    latest, heard = beat, time.monotonic()
            except Exception:  # a closed client fails in several ways
                cause = "has stopped answering"
            if time.monotonic() - heard > SILENT_SECONDS:
                self._lose(cause)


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
        raise UsageError(f"--scheduler needs Dask; {how_to_install('dask')}") from None
    for name in ("distributed", "distributed.client", "tornado.application"):  # Dask sets each one's level
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise UsageError(f"no Dask scheduler answers at {address}; check the address, and that it is running") from None
    try:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise UsageError(
                f"the scheduler at {address} has no workers; start some with `dask worker {address}`"
            ) from None
        _check_workers(client, files, folder)
        with Watched(client, address) as executor:
            yield Workers(max(sum(client.nthreads().values()), 1), executor)
    finally:
        with contextlib.suppress(Exception):  # the scheduler may be past hearing it
            client.close(timeout=CONNECT_SECONDS)
