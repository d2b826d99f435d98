"""Timing whole commands, and making the data that they run on."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

# A child's peak memory starts at its parent's, so a small process does the launching.
LAUNCHER = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss / 2**10, status)
"""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float  # the peak of the largest process


def cost(*command, repeats=1):
    runs = []
    for _ in range(repeats):
        done = subprocess.run([sys.executable, "-c", LAUNCHER, *map(str, command)], capture_output=True, text=True)
        seconds, peak, status = done.stdout.split()
        if status != "0":
            raise RuntimeError(f"{command} failed: {done.stderr[-600:]}")
        runs.append(Cost(float(seconds), float(peak)))
    return min(runs)


def segtool(line, repeats=1):
    """Writes labels to out/ unless the line says otherwise."""
    command, *words = line.split()
    usual = (
        []
        if command in ("evaluate", "report")
        else ["--overwrite"]
        if command == "train"
        else ["-o", "out", "--write", "labels", "--overwrite"]
    )
    return cost(sys.executable, "-m", "segtool", command, *usual, *words, repeats=repeats)


def peer(*arguments):
    return cost(
        os.environ.get("PEER_PYTHON", sys.executable) if arguments[0] == "atropos" else sys.executable,
        Path(__file__).with_name("peers.py"),
        *arguments,
    )


def seconds(function, repeats=1):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return min(times)


def regions(shape, classes=4, size=32, seed=0):
    """Smooth random regions, 1 to `classes`, about `size` pixels across."""
    rng, coarse = np.random.default_rng(seed), [max(n // size, 1) + 1 for n in shape]
    best, truth = np.full(shape, -np.inf, np.float32), np.zeros(shape, np.uint8)
    for k in range(1, classes + 1):
        field = rng.standard_normal(coarse).astype(np.float32)
        if len(shape) == 2:
            field = np.asarray(Image.fromarray(field).resize(shape[::-1], Image.Resampling.BICUBIC))
        else:
            field = ndimage.zoom(field, np.divide(shape, coarse), order=2)
        truth[field > best], best = k, np.maximum(best, field)
    return truth


def noisy(truth, sigma=0.5, seed=0):
    return truth + np.float32(sigma) * np.random.default_rng(seed).standard_normal(truth.shape, np.float32)


def picture(shape, classes=4, seed=0, size=120):
    """Coloured, grainy, shaded regions that segtool takes for a photograph, and their truth."""
    rng, truth = np.random.default_rng(seed), regions(shape, classes, size, seed)
    colours = np.random.default_rng(1).uniform(60, 190, (classes + 1, 3))
    grain = ndimage.gaussian_filter(rng.standard_normal((*shape, 3), np.float32), (1.3, 1.3, 0)) * (
        40 + 15 * truth[..., None].astype(np.float32)
    )
    shade = ndimage.gaussian_filter(regions(shape, 3, 90, seed + 1).astype(np.float32), 6)[..., None]
    return np.clip(colours[truth] * (0.8 + 0.1 * shade) + grain, 0, 255).astype(np.uint8), truth


def save(path, array, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, array, **options) if str(path).endswith(".tif") else Image.fromarray(array).save(
        path, **options
    )


def load(path):
    return tifffile.imread(path) if str(path).endswith(".tif") else np.asarray(Image.open(path))


def known(classes=4, sigma=0.5):
    Path("known.yaml").write_text(f"classes: {[{'mean': k, 'std': sigma} for k in range(1, classes + 1)]}")
    return "-c known.yaml"


def wrong(labels, truth):
    """Percent, under the best pairing of ids."""
    table = np.bincount(np.ravel(labels).astype(np.int32) * 256 + np.ravel(truth), minlength=2**16).reshape(256, 256)
    return 100 - 100 * table[linear_sum_assignment(-table)].sum() / table.sum()


def show(what, value, unit=""):
    print(f"  {what}: {value:.3g}{unit}" if value < 100 else f"  {what}: {value:.0f}{unit}", flush=True)
