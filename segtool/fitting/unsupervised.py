"""The fit without labels: take out each image's artefacts, and find the classes of what is left."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from segtool.fitting import normalisation
from segtool.fitting.artefacts import Artefacts, on_one_scale
from segtool.fitting.fit import Fit
from segtool.fitting.mixture.classes import find_classes
from segtool.fitting.mixture.objective import CLEAR, best_count
from segtool.fitting.sample import RARE_UNSUPERVISED, StandardSample, standard_sample
from segtool.image.sample import Sample
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.runtime.workers import Workers
from segtool.settings import Settings


class Unsupervised(NamedTuple):
    fit: Fit
    artefacts: list[Artefacts]
    data: StandardSample  # of the corrected scenes


def each_scene(
    work: Callable[[Artefacts], Artefacts], artefacts: Sequence[Artefacts], workers: Workers
) -> list[Artefacts]:
    """Of many scenes, none stays in memory."""
    return list(workers.local.map(lambda each: work(each).released() if len(artefacts) > 1 else work(each), artefacts))


def find_artefacts(scenes: Sequence[Scene], workers: Workers) -> list[Artefacts]:
    return each_scene(lambda each: Artefacts.of(each.scene), list(map(Artefacts, scenes)), workers)


def fit_unsupervised(
    artefacts: list[Artefacts],
    settings: Settings,
    workers: Workers,
    atlas: Callable[[Window], np.ndarray] | None = None,
    least_gain: float = 0,
    earlier: Sample | None = None,
) -> Unsupervised:
    """One set of classes for the scenes, and a bias field for each. See `find_classes` and `standard_sample`."""
    textured = {"texture", "pretrained"} & {*(settings.features or ())}  # texture does not go by brightness
    light = settings.light or ("none" if textured else "auto")

    def fit(artefacts: list[Artefacts], earlier: Sample | None = None) -> Unsupervised:
        artefacts = each_scene(lambda each: each.with_field(light, settings.classes), artefacts, workers)
        artefacts, profiles = on_one_scale(artefacts) if settings.normalise == "image" else (artefacts, [])
        data = standard_sample([each.corrected for each in artefacts], settings, workers, earlier, RARE_UNSUPERVISED)
        fitted = find_classes(data, settings, list(map(atlas, data.sample.windows)) if atlas else [], least_gain)
        fitted.model.light = light
        if profiles and (reference := fitted.model.reference):
            fitted.model.reference = normalisation.normalising(reference, profiles)
        return Unsupervised(fitted, artefacts, data)

    first = fit(artefacts, earlier)
    objectives, count = first.fit.objectives, len(first.fit.model.classes)
    levels = best_count(objectives) if objectives.min() < CLEAR else count
    spare = min(count, levels) < (settings.classes or 2)
    if spare and not atlas and any(each.outliers.specks or each.fill for each in artefacts):
        # A class is going spare, so the outliers are the subject, as stars are, or the padding is a ground.
        return fit(each_scene(Artefacts.as_picture, artefacts, workers))
    return first
