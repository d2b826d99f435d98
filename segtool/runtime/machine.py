"""The cores and memory that this process may use: the machine's, less what a container or a Slurm job withholds.

joblib and Dask read only the outermost or the innermost cgroup, and Slurm sets its limits in between.
"""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

PROC = Path("/proc")
MOUNT = r"(?m)^(?:\S+ ){3}(\S+) (\S+) .* - cgroup(2?) \S+ (\S+)"  # a line of mountinfo; see proc(5)
OVERHEAD = 300 * 2**20  # what a process takes for its libraries and kernels, and for a block of an ordinary image
SMALLEST_BUDGET = 64 * 2**20


def _words(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).split()
    except OSError:
        return []


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of every visible one above it, in version 1 or 2."""
    with contextlib.suppress(OSError):
        groups, mounts = (os.fsdecode((PROC / "self" / name).read_bytes()) for name in ("cgroup", "mountinfo"))
        for root, place, version, options in re.findall(MOUNT, mounts):
            if not version and controller not in options.split(","):
                continue
            listed = "" if version else rf"(?:[^:]*,)?{controller}(?:,[^:]*)?"
            for own in map(PurePosixPath, re.findall(rf"(?m)^\d+:{listed}:(.*)", groups)):
                # A container may see only its own part of the tree, mounted as the root.
                inner = own.relative_to(root) if own.is_relative_to(root) and ".." not in own.parts else PurePosixPath()
                yield from (Path(place, level) for level in (inner, *inner.parents))


@cache
def usable_cores() -> int:
    counts = [os.process_cpu_count() or 1]
    for folder in _cgroups("cpu"):
        share = _words(folder / "cpu.max") or _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        if len(share) == 2 and share[0].isdigit():
            counts.append(math.ceil(int(share[0]) / int(share[1])))
    return max(min(counts), 1)


def _available() -> int:
    words = _words(PROC / "meminfo")
    if "MemAvailable:" in words:
        return 1024 * int(words[words.index("MemAvailable:") + 1])
    import psutil

    return psutil.virtual_memory().available


@cache
def usable_memory() -> int:
    files = ("memory.max", "memory.high", "memory.limit_in_bytes")
    limits = (word for folder in _cgroups("memory") for name in files for word in _words(folder / name))
    return min([_available(), *(int(limit) for limit in limits if limit.isdigit())])


def memory_budget(asked: int | None) -> int:
    """Bytes for the work itself: --memory, or else what the machine has left."""
    return asked or max(usable_memory() - OVERHEAD, SMALLEST_BUDGET)
