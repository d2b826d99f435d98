"""How work is spread: over threads by default, or over any `concurrent.futures.Executor`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from segtool.runtime.machine import usable_cores

type Progress = Callable[[int, int], None]

compile_listeners: list[Callable[[], None]] = []  # called when a kernel starts to compile


@dataclass(frozen=True)
class Workers:
    count: int = 1
    executor: Executor | None = None
    progress: Progress | None = None

    @property
    def local(self) -> Workers:
        """Threads of this process, for work that shares memory or is too brief to send away."""
        return Workers(min(self.count, usable_cores()) if self.executor else self.count)

    def map[Outcome](self, function: Callable[[Any], Outcome], items: Iterable[Any]) -> Iterator[Outcome]:
        """Results in order, with only a few held at a time."""
        listed = list(items)
        for done, outcome in enumerate(self._outcomes(function, listed), 1):
            if self.progress:
                self.progress(done, len(listed))
            yield outcome

    def _outcomes[Outcome](self, function: Callable[[Any], Outcome], items: list[Any]) -> Iterator[Outcome]:
        if not self.executor and min(self.count, len(items)) <= 1:
            yield from map(function, items)
            return
        executor = self.executor or ThreadPoolExecutor(self.count)
        pending: deque[Future[Outcome]] = deque()
        try:
            for item in items:
                pending.append(executor.submit(function, item))
                if len(pending) > 2 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
            if not self.executor:
                executor.shutdown()
