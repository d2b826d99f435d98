"""Streaming, volumes and clusters."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from distributed import Client
from helpers import SEGTOOL, blobs, error, known, listing, load, noisy, photo, save
from PIL import Image
from scipy import ndimage

import segtool

SCENE = np.kron(blobs((330, 400), size=12), np.ones((4, 4), np.uint8))
VOLUME = blobs((48, 64, 64), size=9)


@pytest.mark.parametrize("command", ["wavelet-em", "dp-mrf", "hdp"])
def test_streaming_changes_no_label_and_keeps_a_small_class_in_a_corner(cli, command):
    truth = SCENE.copy()
    truth[-50:, -50:] = 5
    save("a.tif", noisy(truth), tile=(256, 256), compression="zlib", compressionargs={"level": 1})
    cli(command, "a.tif -o whole --write labels")
    cli(command, "a.tif -o streamed --memory 32M")
    labels = load("streamed/a.labels.tif")
    np.testing.assert_array_equal(labels, load("whole/a.labels.png"))
    np.testing.assert_array_equal(load("streamed/a.probs.tif").argmax(axis=0) + 1, labels)
    assert error(labels, truth) < 0.006
    assert error(labels[-45:, -45:], 5) < 0.02
    with tifffile.TiffFile("streamed/a.labels.tif") as file:
        assert file.pages[0].is_tiled and file.pages[0].compression != 1


def test_block_edges_are_no_worse_than_elsewhere():
    image = noisy(SCENE, 1.0)
    here = segtool.wavelet_em(image, classes=known(1.0)).labels
    shifted = segtool.wavelet_em(image[192:, 192:], classes=known(1.0)).labels
    assert error(here[256:, 256:], shifted[64:, 64:]) == 0


def test_a_streamed_zarr_volume(cli):
    truth = np.tile(VOLUME, (2, 5, 1))
    zarr.create_array("v.zarr", data=noisy(truth, 0.7), chunks=(16, 64, 64), dimension_names=list("zyx"))
    cli("wavelet-em v.zarr -k 4 -o out --memory 16M")
    assert load("out/v.report.json")["input"]["streamed"]
    assert error(load("out/v.labels.tif"), truth) < 0.02
    np.testing.assert_array_equal(load("out/v.probs.tif").argmax(axis=0) + 1, load("out/v.labels.tif"))


def test_a_file_that_cannot_stream_and_will_not_fit_is_refused(cli):
    Image.new("L", (4000, 4000)).save("a.png")
    assert "tiled TIFF" in cli("wavelet-em a.png -o out --memory 16M", status=1)


def test_a_scene_too_large_for_superpixels_is_fitted_on_tiles(monkeypatch):
    monkeypatch.setattr("segtool.methods.superpixel_sites.LARGEST_PICTURE", 1000)
    result = segtool.dp_mrf(np.tile(photo(), (2, 3, 1)))
    assert result.report["fitted_on"] == "a spread of tiles"
    assert len(result.classes) > 1
    assert error(result.labels[:, 50:350], result.labels[:, 450:750]) < 0.05


@pytest.mark.parametrize(
    "method",
    [
        lambda image, axes: segtool.wavelet_em(image, axes=axes, classes=known(1.5)),
        lambda image, axes: segtool.wavelet_em(image, axes=axes, classes=4),
        lambda image, axes: segtool.dp_mrf(image, axes=axes),
        lambda image, axes: segtool.hdp([image], axes=axes)[0],
    ],
    ids=["known", "blind", "dp-mrf", "hdp"],
)
def test_a_volume_has_half_the_errors_of_its_planes(method):
    volume, planes = (error(method(noisy(VOLUME, 1.5), axes).labels, VOLUME) for axes in ("ZYX", "TYX"))
    assert volume < planes / 2


@pytest.mark.parametrize("method", [segtool.wavelet_em, segtool.dp_mrf])
def test_distant_planes_are_not_smoothed_together(method):
    truth = np.array([blobs((64, 64), 2, seed) for seed in range(8)])
    near, far = (error(method(noisy(truth), axes="ZYX", spacing=(z, 1, 1)).labels, truth) for z in (1, 20))
    assert far < near / 1.5


def test_thin_shaded_tissues_in_a_scan_survive():
    folds = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((48, 64, 64)), 3)
    truth = np.digitize(folds, np.quantile(folds, [0.2, 0.65])) + 1
    result = segtool.wavelet_em(ndimage.gaussian_filter(truth.astype(float), 0.7), classes=3, axes="ZYX")
    assert result.report["look"] == "natural"
    assert error(result.labels, truth) < 0.06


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
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_labels_and_survives_losing_a_worker(cli, cluster):
    address, workers = cluster
    for i in range(16):
        save(f"in/{i}.tif", noisy(blobs((128, 128), seed=i), 0.8, i))
    save("scene.tif", noisy(SCENE), tile=(256, 256))
    calls = {
        "tiles": "wavelet-em scene.tif -k 4 --memory 32M",
        "hdp": f"hdp {Path(__file__).parent.parent}/samples/collection",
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
