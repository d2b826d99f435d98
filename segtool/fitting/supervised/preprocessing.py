"""How labelled images are best read: as they are, with their light evened out, or each on its own scale."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from segtool.fitting import normalisation
from segtool.fitting.artefacts import Artefacts, on_one_scale
from segtool.fitting.supervised.examples import Examples
from segtool.fitting.supervised.folds import Folds, by_image, by_stroke
from segtool.settings import Settings

TIE, MARGIN = 0.95, 0.005


def _clearly_below(score: float, plainer: float) -> bool:
    return score < TIE * plainer - MARGIN


class Preprocessing(NamedTuple):
    artefacts: list[Artefacts]
    examples: Examples
    profiles: Sequence[normalisation.Profile] = ()  # of the images, where each is read on its own scale


def best_preprocessing(
    artefacts: list[Artefacts],
    gather: Callable[[list[Artefacts]], Examples],
    score: Callable[[Examples, Folds], float],
    classes: int,
    settings: Settings,
) -> Preprocessing:
    """`artefacts` hold a first guess at each image's light."""
    best = Preprocessing(artefacts, gather(artefacts))
    if settings.light is None and any(each.light for each in artefacts):
        unlit, folds = [replace(each, light=None) for each in artefacts], by_stroke(best.examples, classes)
        plain = Preprocessing(unlit, gather(unlit))
        lit, even = (score(each.examples, folds) if folds.usable else 1 for each in (best, plain))
        best = best if _clearly_below(lit, even) else plain
    folds = by_image(best.examples, classes)
    if settings.normalise == "none" or not (settings.normalise or folds.usable):
        return best
    scaled, profiles = on_one_scale(best.artefacts)
    own = Preprocessing(scaled, gather(scaled), profiles)
    return (
        own if settings.normalise or _clearly_below(score(own.examples, folds), score(best.examples, folds)) else best
    )
