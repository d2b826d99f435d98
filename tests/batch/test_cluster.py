"""Runs on a Dask cluster."""

import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from helpers import SAMPLES, SEGTOOL, blobs, listing, load, noisy, save

SCENE = np.kron(blobs((330, 400), size=12), np.ones((4, 4), np.uint8))

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, quiet = f"tcp://127.0.0.1:{port}", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    processes = [
        subprocess.Popen([sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", str(port), *local], **quiet)
    ]
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny", *local]
    processes += [subprocess.Popen(worker, cwd="/", **quiet) for _ in range(2)]
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes[1:], processes[0]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_labels_and_survives_losing_a_worker(cli, cluster):
    address, workers, _ = cluster
    for i in range(16):
        save(f"in/{i}.tif", noisy(blobs((128, 128), seed=i), 0.8, i))
    save("scene.tif", noisy(SCENE), tile=(256, 256))
    calls = {
        "tiles": "wavelet-em scene.tif -k 4 --memory 32M",
        "hdp": f"hdp {SAMPLES}/collection",
    }
    for name, call in (calls | {"files": "dp-mrf in"}).items():
        cli(call, f"-o local/{name}")
    for name, call in calls.items():
        cli(call, f"-o remote/{name} --scheduler", address)

    run = subprocess.Popen([*SEGTOOL, "dp-mrf", "in", "-o", "remote/files", "--scheduler", address])
    while run.poll() is None and not list(Path("remote/files").glob("*.json")):
        time.sleep(0.01)
    workers[0].kill()
    assert run.poll() is None
    assert run.wait(200) == 0
    assert [name for name in listing("remote") if "/." not in name] == listing("local")
    for name in listing("local"):
        if ".labels." in name:
            np.testing.assert_array_equal(load(f"remote/{name}"), load(f"local/{name}"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_worker_that_cannot_see_a_file_is_named(cli, cluster):
    save("a.png", SCENE[:50, :50])
    # This path leads into each process's own working folder, so the workers find nothing there.
    assert "cannot see" in cli("wavelet-em /proc/self/cwd/a.png -o out --scheduler", cluster[0], status=2)


def test_an_unreachable_scheduler_is_named(cli, monkeypatch):
    monkeypatch.setattr("segtool.batch.cluster.CONNECT_SECONDS", 0.5)
    save("a.png", SCENE[:50, :50])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "no Dask scheduler" in cli(f"wavelet-em a.png --scheduler 127.0.0.1:{closed.getsockname()[1]}", status=2)


IMPATIENT = """
from segtool.batch import cluster
from segtool.cli.main import run
cluster.SILENT_SECONDS, cluster.POLL_SECONDS, cluster.CONNECT_SECONDS = 3, 0.2, 2
run()
"""


@pytest.mark.parametrize(
    ("victims", "blow", "cause"),
    [
        ("scheduler", signal.SIGKILL, "has gone"),
        ("scheduler", signal.SIGSTOP, "stopped answering"),
        ("workers", signal.SIGKILL, "lost all its workers"),
    ],
)
def test_a_lost_cluster_ends_the_run_and_keeps_its_work(cli, cluster, victims, blow, cause):
    address, workers, scheduler = cluster
    for i in range(40):
        save(f"in/{i}.tif", noisy(SCENE[:64, :64], 0.3, i))
    call = ["wavelet-em", "in", "-k", "2", "-o", "out"]
    run = subprocess.Popen(
        [sys.executable, "-c", IMPATIENT, *call, "--scheduler", address], stderr=subprocess.PIPE, text=True
    )
    while run.poll() is None and not list(Path("out").glob("*.json")):
        time.sleep(0.005)
    for process in workers if victims == "workers" else [scheduler]:
        process.send_signal(blow)
    printed = run.communicate(timeout=60)[1]
    assert run.returncode == 1
    assert cause in printed and printed.count("\n") == 1
    assert not list(Path("out").glob("*.failed.json"))
    assert "skipped" in cli(*call, "--resume")
