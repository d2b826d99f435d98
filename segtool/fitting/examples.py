"""The labelled pixels of one or many scenes, as examples to learn from."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from segtool.errors import SegtoolError
from segtool.features.extract import Features
from segtool.image.classes import Class
from segtool.image.marks import Marks
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.runtime.workers import Workers

EXAMPLES = 40_000


class Examples(NamedTuple):
    points: np.ndarray  # (D, N) features
    values: np.ndarray  # (bands, N)
    labels: np.ndarray


def _label_counts(scene: Scene, marks: Marks, classes: int) -> np.ndarray:
    counts = np.zeros(classes + 1, np.int64)
    for block in scene.blocks():
        if (pins := marks.read(block)).min() < classes:
            counts += np.bincount(pins[scene.read(block).valid], minlength=classes + 1)
    return counts[:classes]


def _block_examples(
    scene: Scene, marks: Marks, features: Features, rates: np.ndarray, seed: int, block: Window
) -> Examples | None:
    pins = marks.read(block)
    if pins.min() >= len(rates):
        return None
    outer = block.grown(features.halo, scene.extent)
    patch, inner = scene.read(outer), block.within(outer)
    chance = np.append(rates, 0)[pins] * patch.valid[inner.slices]
    at = np.nonzero(np.random.default_rng((seed, block.frame, *block.start)).random(pins.shape) < chance)
    z, y, x = (index + start for index, start in zip(at, inner.start, strict=True))
    planes = features.observe(patch).planes
    return Examples(planes[:, z, y // features.reduction, x // features.reduction], patch.values[:, z, y, x], pins[at])


def examples(
    scenes: Sequence[Scene],
    marks: Sequence[Marks],
    features: Features,
    classes: list[Class],
    seed: int,
    workers: Workers,
) -> tuple[Examples, np.ndarray]:
    """A sample of the labelled pixels that favours rare classes, and each class's full count."""

    def release(scene: Scene, labels: Marks) -> None:
        if len(scenes) > 1:
            scene.release()
            labels.scene.release()

    counts, parts = np.zeros(len(classes), np.int64), list[Examples]()
    for scene, labels in zip(scenes, marks, strict=True):
        counts += _label_counts(scene, labels, len(classes))
        release(scene, labels)
    if not counts.all():
        raise SegtoolError(
            f"{classes[counts.argmin()].name} is labelled only on pixels that are left out; label it elsewhere too"
        )
    rates = EXAMPLES * np.sqrt(counts) / np.sqrt(counts).sum() / counts
    for scene, labels in zip(scenes, marks, strict=True):
        parts += filter(
            None, workers.local.map(partial(_block_examples, scene, labels, features, rates, seed), scene.blocks())
        )
        release(scene, labels)
    return Examples(*(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))), counts
