"""train: one set of classes for many images, from their labels or from the pixels alone."""

from collections.abc import Sequence

from segtool.errors import SegtoolError
from segtool.fitting.fit import Fit
from segtool.fitting.from_labels import learn_from_labels
from segtool.fitting.learning import find_classes
from segtool.fitting.survey import survey
from segtool.image.classes import Class
from segtool.image.marks import Marks, learn_classes
from segtool.image.scene import Scene
from segtool.runtime.workers import Workers
from segtool.settings import Settings


def train(
    scenes: Sequence[Scene], marks: Sequence[Marks], settings: Settings, workers: Workers, ask: bool = False
) -> Fit:
    """One set of classes for all of `scenes`. `marks` is empty, or has one entry for each."""
    if not marks:
        return find_classes(survey(scenes, settings, workers), settings)
    classes = labelled_classes(marks, settings, ask)
    return learn_from_labels(scenes, marks, classes, survey(scenes, settings, workers), settings, workers)


def labelled_classes(marks: Sequence[Marks], settings: Settings, ask: bool = False) -> list[Class]:
    classes = learn_classes(marks, settings.unlabelled, ask)
    if settings.classes not in (None, len(classes)):
        raise SegtoolError(f"the labels mark {len(classes)} classes but -k asks for {settings.classes}; drop -k")
    return classes
