"""train: one set of classes for many images, from their labels or from the pixels alone."""

from collections.abc import Sequence

from segtool.fitting.fit import Fit
from segtool.fitting.supervised.from_labels import labelled_classes, learn_from_labels
from segtool.fitting.unsupervised import find_artefacts, fit_unsupervised
from segtool.image.annotations import Annotations
from segtool.image.scene import Scene
from segtool.runtime.workers import Workers
from segtool.settings import Settings


def train(
    scenes: Sequence[Scene], annotations: Sequence[Annotations], settings: Settings, workers: Workers, ask: bool = False
) -> Fit:
    """`annotations` is empty, or has one entry for each of `scenes`."""
    if annotations:
        classes = labelled_classes(annotations, settings, ask)
        return learn_from_labels(scenes, annotations, classes, settings, workers)[0].reported()
    return fit_unsupervised(find_artefacts(scenes, workers), settings, workers).fit.reported()
