"""The `segtool` command. No numerical library is loaded until there is work to do."""

import atexit
import contextlib
import io
import os
import platform
import signal
import sys
from collections.abc import Sequence

import click

from segtool import __version__
from segtool.cli import reviewing, segmenting
from segtool.cli.console import say
from segtool.errors import SegtoolError, UsageError

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@click.group(
    commands=[*segmenting.commands(), reviewing.evaluate, reviewing.report],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="segtool")
def segtool() -> None:
    """Segment images in batches with Bayesian spatial models."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # CSV brings its own line ends, which Windows would double
        sys.stdout.reconfigure(errors="backslashreplace", newline="\n")
    try:
        return segtool.main(arguments, "segtool", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        say("Interrupted. Every finished file is whole; --resume continues from there.")
        return 130
    except BrokenPipeError:
        return 1
    except (SegtoolError, OSError, MemoryError) as error:
        say(f"Error: {str(error) or 'out of memory; lower --jobs or --memory'}")
        return 2 if isinstance(error, UsageError) else 1


def _keep_freed_memory() -> None:
    """glibc hands each large array back to the system, and faulting it in again takes a tenth of a batch's time."""
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        for option, size in ((TRIM_THRESHOLD, 2**27), (MMAP_THRESHOLD, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)


def _leave(statuses: list[int]) -> None:
    """As the last exit handler: taking apart all that numba loaded would add a twentieth to a small run."""
    for status in statuses:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with contextlib.suppress(BrokenPipeError):
                stream.flush()
        os._exit(status)


def run() -> None:
    # --jobs is the whole budget, and sums come out the same only if BLAS splits them the same way.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    _keep_freed_memory()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    atexit.register(_leave, statuses := list[int]())
    statuses.append(status := main())
    sys.exit(status)
