"""Images with known truth, and ways to save and read them that share no code with segtool."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "samples"
SEGTOOL = [sys.executable, "-m", "segtool"]


def blobs(shape=(96, 96), classes=4, seed=0, size=9):
    """Smooth random regions, 1 to `classes`, each on a fair share of the pixels."""
    rng = np.random.default_rng(seed)
    while True:
        fields = [ndimage.gaussian_filter(rng.standard_normal(shape), size, mode="wrap") for _ in range(classes)]
        truth = np.argmax([field - field.mean() for field in fields], axis=0) + 1
        if np.bincount(truth.ravel(), minlength=classes + 1)[1:].min() >= 0.3 * truth.size / classes:
            return truth.astype(np.uint8)


def noisy(truth, sigma=0.5, seed=0):
    return (truth + sigma * np.random.default_rng(seed + 1000).standard_normal(truth.shape)).astype(np.float32)


def halves(height=40, width=60):
    return np.broadcast_to(np.where(np.arange(width) < width // 3, 1, 2), (height, width)).astype(np.uint8)


def sparse(truth, each, seed=0):
    rng, labels = np.random.default_rng(seed), np.zeros(truth.shape, np.uint16)
    for k in np.unique(truth):
        labels.flat[
            rng.choice(np.flatnonzero(ndimage.binary_erosion(truth == k, iterations=4)), each, replace=False)
        ] = k
    return labels


def grey(truth, seed=0):
    return np.clip(noisy(truth, 0.1, seed) * 50, 0, 255).astype(np.uint8)


def known(sigma=0.5, classes=4):
    return [{"mean": k, "std": sigma} for k in range(1, classes + 1)]


def error(labels, truth):
    return np.mean(np.asarray(labels) != truth)


def matched_error(labels, truth):
    table = np.zeros((int(np.max(labels)) + 1, int(np.max(truth)) + 1))
    np.add.at(table, (np.ravel(labels), np.ravel(truth)), 1)
    return 1 - table[linear_sum_assignment(-table)].sum() / table.sum()


def brier_over_hard(result, truth):
    one_hot = truth == np.arange(1, len(result.probabilities) + 1)[:, None, None]
    return ((result.probabilities - one_hot) ** 2).sum(axis=0).mean() / (2 * error(result.labels, truth))


def save(path, array, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, array, **options)
    elif path.suffix == ".npy":
        np.save(path, array)
    else:
        Image.fromarray(array).save(path, **options)
    return path


def load(path):
    if str(path).endswith(".json"):
        return json.loads(Path(path).read_text())
    return tifffile.imread(path) if str(path).endswith(".tif") else np.asarray(Image.open(path))


def photo(name="coffee.png"):
    return load(SAMPLES / name)


def config(path="config.yaml", **settings):
    Path(path).write_text(json.dumps(settings))
    return Path(path)


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def shell(*arguments, status=0, **options):
    done = subprocess.run([*SEGTOOL, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == status, done.stderr
    return done


def cells(seed=0):
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:200, :200]
    image = np.zeros((200, 200))
    for row, column in np.ndindex(4, 4):
        image[np.hypot(y - 50 * row - rng.uniform(15, 35), x - 50 * column - rng.uniform(15, 35)) < 8] = rng.uniform(
            0.3, 1
        )
    return ndimage.gaussian_filter(image, 1.5) + 0.01 * rng.standard_normal(image.shape), image > 0
