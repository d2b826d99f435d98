"""Messages and progress bars, all on stderr."""

import functools
import sys
from typing import Any


def say(message: str) -> None:
    if "tqdm" in sys.modules:
        sys.modules["tqdm"].tqdm.write(message, sys.stderr)
    else:
        print(message, file=sys.stderr, flush=True)


@functools.cache
def announce_compiling() -> None:
    say("Compiling kernels; this happens once for each install and method.")


class Bar:
    """A progress callback that draws only on a terminal."""

    def __init__(self, unit: str, quiet: bool) -> None:
        self.unit, self.shown = unit, not quiet and sys.stderr.isatty()
        self.bar: Any = None

    def __call__(self, done: int, total: int) -> None:
        if not self.shown or total < 2:
            return
        if self.bar is None:
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # no thread of its own, since workers are forked
            self.bar = tqdm(total=total, unit=self.unit, leave=False)
        self.bar.update(done - self.bar.n)
        if done == total:
            self.close()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
        self.bar = None
