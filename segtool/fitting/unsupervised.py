"""Classes and flaws together, with no labels: each is found with the other taken out."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from segtool.fitting import drift
from segtool.fitting.explanation import Explanation
from segtool.fitting.flaws import Flaws, on_one_scale
from segtool.fitting.learning import find_classes
from segtool.fitting.light_search import with_light
from segtool.fitting.survey import Survey, survey
from segtool.image.sample import Sample
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.runtime.workers import Workers
from segtool.settings import Settings


def first_flaws(scenes: Sequence[Scene]) -> list[Flaws]:
    return [Flaws.of(scene).released() if len(scenes) > 1 else Flaws.of(scene) for scene in scenes]


def explain_scenes(
    flaws: list[Flaws],
    settings: Settings,
    workers: Workers,
    atlas: Callable[[Window], np.ndarray] | None = None,
    found: Survey | None = None,
) -> Explanation:
    """`found` is the survey under these `flaws`, if there is one already."""

    def explain(flaws: list[Flaws], found: Survey | None = None, earlier: Sample | None = None) -> Explanation:
        found = found or survey([each.corrected for each in flaws], settings, workers, earlier)
        priors = list(map(atlas, found.sample.windows)) if atlas else []
        return Explanation(find_classes(found, settings, priors), flaws, found)

    if settings.normalise == "image":
        flaws, profiles = on_one_scale(flaws)
        state = explain(flaws)
        if profiles and (reference := state.fit.model.reference):
            state.fit.model.reference = drift.normalising(reference, profiles)
        return state
    state = explain(flaws, found)
    if any(each.outliers.specks or each.fill for each in flaws) and state.fit.supported < (settings.classes or 2):
        # Without them there are too few classes: the specks are the subject, as stars are, or the fill is a ground.
        state = explain([each.dismissed() for each in flaws])
    return with_light(state, partial(explain, earlier=state.found.sample), settings.light or "auto", workers.local)
