"""Handing files to an executor so that trouble with one fails that one only."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from itertools import islice
from typing import Any

from segtool.errors import SegtoolError
from segtool.runtime.workers import Workers


class ClusterLost(SegtoolError):
    """No file is to blame, and no more can be done."""


class WorkerKilled(SegtoolError):
    """A task was under way on a cluster's workers each time that they died."""


def side_by_side[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    workers: Workers,
    failed: Callable[[Item, Exception], Result],
    in_order: bool = False,
) -> Iterator[Result]:
    """Results as they come, with only a few items in hand at a time."""
    if not workers.executor:
        yield from workers.map(work, items)
        return
    waiting, running, suspects = iter(items), dict[Future[Any], Item](), []
    while running := running | {
        workers.executor.submit(work, item): item for item in islice(waiting, 2 * workers.count - len(running))
    }:
        for future in [next(iter(running))] if in_order else wait(running, return_when=FIRST_COMPLETED).done:
            item = running.pop(future)
            try:
                result = future.result()
            except BrokenExecutor, ClusterLost:
                raise
            except Exception as error:
                if isinstance(error, WorkerKilled) and len(items) > 1:  # it may only have shared the killer's worker
                    suspects.append(item)
                    continue
                result = failed(item, error)
            yield result
    for item in suspects:
        yield from side_by_side(work, [item], workers, failed)
