"""train: one set of classes for many images, from their labels or from the pixels alone."""

from collections.abc import Sequence

from segtool.fitting.fit import Fit
from segtool.fitting.supervised.from_labels import labelled_classes, learn_from_labels
from segtool.fitting.unsupervised import find_artefacts, fit_unsupervised
from segtool.image.marks import Marks
from segtool.image.scene import Scene
from segtool.runtime.workers import Workers
from segtool.settings import Settings


def train(
    scenes: Sequence[Scene], marks: Sequence[Marks], settings: Settings, workers: Workers, ask: bool = False
) -> Fit:
    """`marks` is empty, or has one entry for each of `scenes`."""
    if marks:
        classes = labelled_classes(marks, settings, ask)
        return learn_from_labels(scenes, marks, classes, settings, workers)[0].reported()
    return fit_unsupervised(find_artefacts(scenes, workers), settings, workers).fit.reported()
