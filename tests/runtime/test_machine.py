"""Quotas and limits, read from trees of files laid out as the kernel's documentation gives them."""

import os
from pathlib import Path

import pytest

from segtool.runtime import machine

GIB = 2**30
V2 = "30 23 0:26 {root} {top} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "35 25 0:30 {root} {top}/cpuset rw shared:13 - cgroup cgroup rw,cpuset\n"
    "36 25 0:31 {root} {top}/cpu,cpuacct rw shared:14 - cgroup cgroup rw,cpu,cpuacct\n"
    "37 25 0:32 {root} {top}/memory rw - cgroup cgroup rw,memory\n"
)
LAYOUTS = {
    "no limit": (V2, "/", "0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 100),
    "no cgroups": ("", "/", "", {}, 64, 100),
    "a container": (V2, "/", "0::/\n", {"cpu.max": "250000 100000", "memory.max": 2 * GIB}, 3, 2),
    "a fraction of a core": (V2, "/", "0::/\n", {"cpu.max": "10000 100000", "memory.high": GIB}, 1, 1),
    "a Slurm task": (
        V2,
        "/",
        "0::/slurm/job_7/step_0/task_0\n",
        {
            "slurm/cpu.max": "3200000 100000",
            "slurm/job_7/cpu.max": "400000 100000",
            "slurm/job_7/memory.max": 8 * GIB,
            "slurm/job_7/step_0/task_0/cpu.max": "max 100000",
            "slurm/job_7/step_0/task_0/memory.max": "max",
            "slurm/job_8/memory.max": GIB,
        },
        4,
        8,
    ),
    "a Slurm task, version 1": (
        V1,
        "/",
        "5:cpuset:/other\n4:cpu,cpuacct:/job_7/step_0\n3:memory:/uid_1/job_7/step_0\n0::/\n",
        {
            "cpu,cpuacct/job_7/cpu.cfs_quota_us": 100000,
            "cpu,cpuacct/job_7/cpu.cfs_period_us": 50000,
            "cpu,cpuacct/job_7/step_0/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/job_7/step_0/cpu.cfs_period_us": 100000,
            "memory/uid_1/job_7/memory.limit_in_bytes": 4 * GIB,
            "memory/uid_1/job_7/step_0/memory.limit_in_bytes": 9223372036854771712,
        },
        2,
        4,
    ),
    "a container that sees its own branch as the root": (
        V1,
        "/docker/abc",
        "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc/inner\n",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 600000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 9 * GIB,
            "memory/inner/memory.limit_in_bytes": 3 * GIB,
        },
        6,
        3,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_limit_on_the_way_to_the_root_counts(layout, tmp_path, monkeypatch):
    mounts, root, groups, limits, cores, gibibytes = LAYOUTS[layout]
    files = {f"cgroup/{name}": f"{value}\n" for name, value in limits.items()} | {
        "proc/self/mountinfo": mounts.format(root=root, top=tmp_path / "cgroup"),
        "proc/self/cgroup": groups,
        "proc/meminfo": f"MemTotal: {2**27} kB\nMemAvailable: {100 * 2**20} kB\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(machine, "PROC", tmp_path / "proc")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert machine.usable_cores.__wrapped__() == cores
    assert machine.usable_memory.__wrapped__() == gibibytes * GIB
