"""A run stays within --memory and the stated overhead, or refuses before it starts."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import SEGTOOL, blobs, config, error, known, load, noisy, save
from hypothesis import given
from hypothesis import strategies as st

from segtool.image.tiles import plan_blocks
from segtool.runtime.machine import OVERHEAD

TRUTH = np.kron(blobs((128, 128)), np.ones((4, 4), np.uint8))
# A child's peak starts at its parent's, so a small process does the launching.
LAUNCHER = "import os, subprocess, sys; print(*(u := os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0))[1:2], u[2][2])"


def cube(bands, side=512):
    noise = np.random.default_rng(0).integers(0, 40, (side, side, bands), np.uint8)
    save("a.npy", noise + 20 * TRUTH[:side, :side, None])
    return [{"mean": [20 * k + 19.5] * bands, "std": 11.5} for k in range(1, 5)]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="others count the peak in other units")
@pytest.mark.parametrize("many", ["bands", "classes"])
def test_many_bands_or_classes_stay_within_the_budget(cli, many):
    if many == "classes":
        save("a.npy", noisy(TRUTH, 0.2))
    call = ["wavelet-em", "a.npy", "-o", "out", "--memory", "64M", "-j", "2", "-c"]
    call.append(config(classes=cube(200), axes="YXC") if many == "bands" else config(classes=known(0.2, 100)))
    cli(*call, "--write labels -o roomy --memory 4G")  # also compiles the kernels
    done = subprocess.run([sys.executable, "-c", LAUNCHER, *SEGTOOL, *call], capture_output=True, text=True)
    status, peak = map(int, done.stdout.split())
    assert status == 0, done.stderr
    assert 1024 * peak < 64 * 2**20 + OVERHEAD
    labels, roomy = (load(next(Path(folder).glob("a.labels.*"))) for folder in ("out", "roomy"))
    np.testing.assert_array_equal(labels, roomy)
    assert error(labels, TRUTH) < 0.01


@pytest.mark.parametrize("command", ["wavelet-em -k 4 -o out", "dp-mrf -o out", "hdp -o out", "train -k 4 -o m"])
def test_what_cannot_fit_is_refused_before_a_pixel_is_read(cli, command, monkeypatch):
    np.lib.format.open_memmap("a.npy", "w+", np.uint8, (256, 256, 2000))
    monkeypatch.delattr("segtool.image.scene.Scene.stored")
    assert "raise --memory" in cli(command, "a.npy --axes YXC --memory 32M", status=1)


@given(st.sampled_from([1, 5, 900]), st.integers(1, 2048), st.integers(1, 1000), st.sampled_from([0, 8, 64]))
def test_blocks_never_grow_with_bands_or_classes_and_stay_whole_tiff_tiles(depth, bands, classes, halo):
    few, many = (plan_blocks((depth, 5000, 5000), b, k, halo=halo).shape for b, k in ((1, 1), (bands, classes)))
    assert all(a % b == 0 for a, b in zip(few, many, strict=True))
    assert many[1] == many[2] and many[2] % 32 == 0


@given(st.integers(1, 1500), st.integers(1, 1500), st.sampled_from([0, 8, 64]))
def test_a_block_never_needs_more_memory_than_one_of_a_large_scene(height, width, halo):
    small, large = (plan_blocks(extent, 3, 4, halo=halo) for extent in ((1, height, width), (1, 5000, 5000)))
    assert small.working_bytes <= large.working_bytes
